// Package postgres finds the primary, opens pools on it, migrates the schema and classifies PostgreSQL's errors.
//
// The package expects servers to stop responding and to change roles, so every round trip through a pool has a timeout.
// A migration's statement has none, and may run for as long as the server responds. When a connection turns out to be
// dead or read-only, all the other connections are retired: each is closed instead of being used again. New connections
// go only to a primary.
//
// In this package a batch is a pgx.Batch, that is, the statements that are sent in one round trip.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Database is a parsed DATABASE_URL.
type Database struct {
	config  *pgxpool.Config
	hosts   []*pgconn.Config
	locator *primaryLocator
	// spaceFailures counts the statements that have run out of disk space since checkSpace last succeeded.
	spaceFailures *atomic.Uint64
}

// Parse accepts any connection string that pgx accepts. Its errors are worded to follow the name of the setting, as in
// "DATABASE_URL must be ...".
func Parse(url string) (Database, error) {
	config, err := pgxpool.ParseConfig(url)
	pathErr, unreadable := errors.AsType[*fs.PathError](err)
	if unreadable {
		// The error omits the path, because in a mistyped connection string the path can include the password.
		return Database{}, fmt.Errorf("has an unreadable sslcert, sslkey, sslrootcert or servicefile: %w", pathErr.Err)
	}
	if err != nil {
		// pgx's error is not wrapped, because it quotes the connection string and cannot always redact the password.
		return Database{}, errors.New("must be a PostgreSQL connection string that pgx accepts, " +
			"such as postgres://user:password@host:5432/shop")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 8
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	// EndStalledSessions recognizes this service's sessions by the first word of application_name.
	params := config.ConnConfig.RuntimeParams
	params["application_name"] = strings.TrimSpace("shop " + params["application_name"])
	overrideStartupParams(params)

	return Database{
		config:        config,
		hosts:         splitHosts(&config.ConnConfig.Config),
		locator:       newPrimaryLocator(),
		spaceFailures: new(atomic.Uint64),
	}, nil
}

// Target is the URL's first host, with its port and database.
func (d Database) Target() string {
	c := d.config.ConnConfig
	return fmt.Sprintf("%s:%d/%s", c.Host, c.Port, c.Database)
}

// Connect opens one connection to the primary, outside any pool.
func (d Database) Connect(ctx context.Context) (*pgx.Conn, error) {
	conn, _, err := d.connect(ctx)
	return conn, err
}

func (d Database) connect(ctx context.Context) (conn *pgx.Conn, behindPooler bool, err error) {
	config := d.config.ConnConfig.Copy()
	found, err := d.pointAtPrimary(ctx, config, `SELECT `+setConfigSQL(forSession, nil))
	if err != nil {
		return nil, false, err
	}
	conn, err = pgx.ConnectConfig(ctx, config)
	return conn, found.behindPooler, err
}

// ConnectToRead opens one connection to any server that the URL allows, a standby included.
// The connection is left in a read-only transaction, so that shop's settings apply behind a pooler too.
func (d Database) ConnectToRead(ctx context.Context) (*pgx.Conn, error) {
	config := d.config.ConnConfig.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // works with or without a pooler
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
		defer cancel()
		if _, err := inspect(ctx, conn, &config.Config); err != nil {
			return err
		}
		beginSQL := `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SELECT ` + setConfigSQL(forTransaction, nil)
		return conn.Exec(ctx, beginSQL).Close()
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	return conn, WithDetail(err)
}

// pointAtPrimary changes config to connect only to the primary, with a query mode that works there. sessionSQL applies
// the settings of a new session. It is not run behind a pooler, whose sessions serve other clients too.
func (d Database) pointAtPrimary(ctx context.Context, config *pgx.ConnConfig, sessionSQL string) (searchResult, error) {
	found := d.locator.find(ctx, d.hosts)
	if found.err != nil {
		return found, found.err
	}
	host := d.hosts[found.host]
	// The whole configuration is copied, because pgx keeps the client certificate outside TLSConfig.
	config.Config = *host.Copy()
	config.DialFunc = dialUntil(found.primaryCtx, config.DialFunc)
	// The new connection is checked again, because the address may lead to a different server than during the search.
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		s, err := inspect(ctx, conn, host)
		switch {
		case err != nil:
			return err
		case s.readOnly:
			return errNotPrimary
		case found.behindPooler:
			return nil
		case s.behindPooler:
			return errors.New("the address led directly to PostgreSQL a moment ago, but now leads to a pooler")
		}
		return conn.Exec(ctx, sessionSQL).Close()
	}

	mode := config.DefaultQueryExecMode
	preparesStatements := mode == pgx.QueryExecModeCacheStatement || mode == pgx.QueryExecModeDescribeExec
	if found.behindPooler && preparesStatements {
		// A prepared statement would stay behind in one of the pooler's sessions.
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return found, nil
}
