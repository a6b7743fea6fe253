package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// minServerVersion is the first major version that supports WITH ... AS MATERIALIZED. shop's statements rely on that to
// lock rows in a fixed order.
const minServerVersion = 12

var errNotPrimary = errors.New("the server is a standby or is set read-only, and shop needs the primary")

const searchPathAdvice = "behind a pooler, choose the schema with ALTER ROLE … SET search_path, " +
	"and take it out of DATABASE_URL"

// A sessionInfo describes the session and the server behind a new connection.
type sessionInfo struct {
	behindPooler, readOnly bool
	serverStartTime        string
}

// probe connects to one host, and fails unless the host is a primary that shop can use. probe reads the timeline only
// if there are several hosts to choose from.
func probe(ctx context.Context, host *pgconn.Config, severalHosts bool) (found primary, err error) {
	config := host.Copy()
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		s, err := inspect(ctx, conn, config)
		if err != nil {
			return err
		}
		if s.readOnly {
			return errNotPrimary
		}
		found = primary{behindPooler: s.behindPooler, serverStartTime: s.serverStartTime}
		if s.behindPooler {
			// A pooler in statement mode refuses a transaction.
			err = errors.Join(conn.Exec(ctx, `BEGIN`).Close(), conn.Exec(ctx, `ROLLBACK`).Close())
			if err != nil {
				return fmt.Errorf("the pooler must be in transaction or session mode: %w", err)
			}
		}
		if severalHosts {
			found.timeline, err = readTimeline(ctx, conn)
		}
		return err
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	e, ok := errors.AsType[*pgconn.PgError](err)
	if ok && strings.HasPrefix(e.Message, "unsupported startup parameter") && requestedSearchPath(config) != "" {
		return found, fmt.Errorf("%w; %s", err, searchPathAdvice)
	}
	if err != nil {
		return found, WithDetail(err)
	}
	_ = conn.Close(ctx)
	return found, nil
}

// readTimeline returns the server's timeline, which is the first 8 hex digits of the current WAL file's name. Any role
// may read that name, and it changes as soon as a standby is promoted. readTimeline returns 0 on a server that exposes
// no WAL files, such as Aurora, whose storage allows only one writer anyway.
func readTimeline(ctx context.Context, conn *pgconn.PgConn) (int64, error) {
	results, err := conn.Exec(ctx, `SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)`).ReadAll()
	switch SQLState(err) {
	case pgerrcode.ObjectNotInPrerequisiteState, pgerrcode.FeatureNotSupported, pgerrcode.UndefinedFunction:
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(results[0].Rows[0][0]), 16, 64)
}

const inspectSQL = `
	SELECT current_setting('server_version_num'), pg_backend_pid(),
	       current_setting('transaction_read_only'), current_setting('search_path'),
	       extract(epoch FROM pg_postmaster_start_time()),
	       current_setting('server_encoding'), current_setting('client_encoding')`

// inspect describes a new connection's session. It refuses a server that is too old or would garble text,
// and a pooler that has dropped the URL's search_path.
func inspect(ctx context.Context, conn *pgconn.PgConn, config *pgconn.Config) (sessionInfo, error) {
	results, err := conn.Exec(ctx, inspectSQL).ReadAll()
	if err != nil {
		return sessionInfo{}, err
	}
	row := results[0].Rows[0]
	var (
		version        = string(row[0])
		pid            = string(row[1])
		readOnly       = string(row[2])
		searchPath     = string(row[3])
		started        = string(row[4])
		serverEncoding = string(row[5])
		clientEncoding = string(row[6])
	)

	// A pooler reports a made-up process id when a client connects, since no single server process serves that client.
	behindPooler := pid != strconv.FormatUint(uint64(conn.PID()), 10)
	s := sessionInfo{behindPooler: behindPooler, readOnly: readOnly == "on", serverStartTime: started}

	versionNumber, _ := strconv.Atoi(version)
	majorVersion := versionNumber / 10000
	if majorVersion < minServerVersion {
		return s, fmt.Errorf("PostgreSQL %s is too old; shop needs %d or later",
			conn.ParameterStatus("server_version"), minServerVersion)
	}
	wanted := requestedSearchPath(config)
	if behindPooler && wanted != "" && normalizeSearchPath(wanted) != normalizeSearchPath(searchPath) {
		return s, fmt.Errorf("the pooler dropped search_path=%s, and its sessions have %s; %s",
			wanted, searchPath, searchPathAdvice)
	}
	return s, checkEncoding(serverEncoding, clientEncoding)
}

// checkEncoding requires both the server's and the client's encoding to be UTF8.
//
// shop cannot simply set client_encoding to UTF8. Earlier releases sent UTF-8 whatever client_encoding was, and the
// server interpreted the bytes in that encoding. Text that was stored in this way reads back correctly only under the
// same setting, so the data has to be converted first.
func checkEncoding(server, client string) error {
	advice := fmt.Sprintf(`copy its data with ENCODING=%s (see "Moving to UTF8" in docs/3-operate/3-postgresql.md), `+
		`since a plain dump can garble the text`, client)
	switch {
	case server != "UTF8":
		return fmt.Errorf("the database's encoding is %s, and shop needs UTF8: "+
			"create a database with TEMPLATE template0 ENCODING 'UTF8'. If shop has used this one, %s", server, advice)
	case client != "UTF8":
		return fmt.Errorf("client_encoding is %s, and shop needs UTF8. "+
			"If shop has stored text under that setting, %s. If not, add client_encoding=UTF8 to DATABASE_URL",
			client, advice)
	}
	return nil
}

// requestedSearchPath returns the search_path that the URL asks for, or "". The URL may give it as a parameter, or
// inside the "options" parameter, which is the only form that libpq accepts.
func requestedSearchPath(config *pgconn.Config) string {
	if path := config.RuntimeParams["search_path"]; path != "" {
		return path
	}
	options := strings.NewReplacer(`\ `, "", "search-path", "search_path").Replace(config.RuntimeParams["options"])
	_, rest, _ := strings.Cut(options, "search_path=")
	path, _, _ := strings.Cut(rest, " ")
	return path
}

// normalizeSearchPath drops the spaces and quotes that PostgreSQL adds when it stores a search_path.
func normalizeSearchPath(searchPath string) string {
	return strings.NewReplacer(" ", "", `"`, "").Replace(searchPath)
}
