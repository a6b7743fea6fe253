// Package postgres finds the primary, opens pools on it, migrates the schema and reads PostgreSQL's errors.
//
// The package expects servers to go silent and to change roles. Every wait has a bound. A connection that proves dead
// or read-only retires all the other connections. New connections go only to a primary.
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
	locator *locator
	// spaceFailures counts the statements that have run out of disk space since checkSpace last succeeded.
	spaceFailures *atomic.Uint64
}

// Parse accepts any connection string that pgx accepts.
func Parse(url string) (Database, error) {
	config, err := pgxpool.ParseConfig(url)
	file, unreadable := errors.AsType[*fs.PathError](err)
	if unreadable {
		// The path is left out, since in a mistyped string it can take in the password.
		return Database{}, fmt.Errorf("has an unreadable sslcert, sslkey, sslrootcert or servicefile: %w", file.Err)
	}
	if err != nil {
		// pgx quotes the string, and cannot always find the password in it.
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
	pinAtStartup(params)

	return Database{
		config:        config,
		hosts:         splitHosts(&config.ConnConfig.Config),
		locator:       newLocator(),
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

func (d Database) connect(ctx context.Context) (conn *pgx.Conn, pooled bool, err error) {
	config := d.config.ConnConfig.Copy()
	found, err := d.pointAtPrimary(ctx, config, `SELECT `+setConfig(nil, false))
	if err != nil {
		return nil, false, err
	}
	conn, err = pgx.ConnectConfig(ctx, config)
	return conn, found.pooled, err
}

// ConnectToRead opens one connection to any server that the URL allows, a standby included.
// It is in a read-only transaction, so that its settings apply behind a pooler too.
func (d Database) ConnectToRead(ctx context.Context) (*pgx.Conn, error) {
	config := d.config.ConnConfig.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // works with or without a pooler
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
		defer cancel()
		if _, err := inspect(ctx, conn, &config.Config); err != nil {
			return err
		}
		return conn.Exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SELECT `+setConfig(nil, true)).Close()
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	return conn, WithDetail(err)
}

// pointAtPrimary makes config connect only to the primary, in a query mode that works there.
// sessionSQL applies the session's settings. It is not run behind a pooler, whose sessions serve other clients too.
func (d Database) pointAtPrimary(ctx context.Context, config *pgx.ConnConfig, sessionSQL string) (searchResult, error) {
	found := d.locator.find(ctx, d.hosts)
	if found.err != nil {
		return found, found.err
	}
	host := d.hosts[found.host]
	config.Config = *host.Copy() // whole, since a TLS configuration alone lacks the client certificate
	config.DialFunc = dialUntil(found.whilePrimary, config.DialFunc)
	// The address may lead to another server than it did during the search.
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		s, err := inspect(ctx, conn, host)
		switch {
		case err != nil:
			return err
		case s.readOnly:
			return errNotPrimary
		case found.pooled:
			return nil
		case s.pooled:
			return errors.New("a pooler has just been put before the server")
		}
		return conn.Exec(ctx, sessionSQL).Close()
	}

	mode := config.DefaultQueryExecMode
	prepares := mode == pgx.QueryExecModeCacheStatement || mode == pgx.QueryExecModeDescribeExec
	if found.pooled && prepares {
		// A prepared statement would stay behind in one of the pooler's sessions.
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return found, nil
}
