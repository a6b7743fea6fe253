package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/golang-migrate/migrate/v4/database"
	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
)

// A migrationDriver is shop's database driver for golang-migrate. Everything from Lock to Unlock is one transaction,
// which holds the lock, runs the migration and stores the version. So a killed process leaves neither a lock nor the
// dirty flag.
//
// golang-migrate's own driver commits the dirty flag first. That driver also waits without a timeout for a
// session-level advisory lock, and such locks do not work behind a pooler.
type migrationDriver struct {
	ctx             context.Context // The methods of database.Driver take no context.
	database        Database
	conn            *pgx.Conn
	log             *slog.Logger
	responseTimeout time.Duration
}

// beginMigrationSQL begins a migration's transaction. Its idle timeout ends the session of an instance that freezes
// while it holds the migration lock.
var beginMigrationSQL = `BEGIN ISOLATION LEVEL READ COMMITTED; SELECT ` + setConfigSQL(forTransaction, []setting{
	{"idle_in_transaction_session_timeout", "'5s'"},
	{"lock_timeout", "'3s'"},
})

// Lock begins a transaction and tries to acquire the migration lock, without waiting. If another session holds the
// lock, Lock rolls back and returns database.ErrLocked, so that the driver occupies none of a pooler's sessions between
// attempts.
func (d *migrationDriver) Lock() error {
	if err := d.exec(beginMigrationSQL); err != nil {
		return err
	}

	const tryLockSQL = `SELECT pg_try_advisory_xact_lock(hashtextextended(current_schema() || '.shop_migrations', 0))`
	var acquired bool
	err := d.queryRow(tryLockSQL, &acquired)
	if err != nil || acquired {
		return err
	}
	if err := d.exec(`ROLLBACK`); err != nil {
		return err
	}
	return database.ErrLocked
}

// Unlock commits, which releases the lock. After a failed statement, PostgreSQL treats the COMMIT as a ROLLBACK.
func (d *migrationDriver) Unlock() error {
	if d.conn.IsClosed() { // The call that lost the connection has already reported the error.
		return nil
	}
	return d.exec(`COMMIT`)
}

func (d *migrationDriver) Version() (version int, dirty bool, err error) {
	var firstSchema *string // the first usable schema in search_path
	var shopSchema *string  // the first schema in search_path that has shop's tables
	var hasRowSecurity bool
	err = d.queryRow(`SELECT current_schema(), nspname, coalesce(row_security_active(t.oid), false)
		FROM (SELECT) AS one_row
		LEFT JOIN pg_class t ON relname = 'shop_migrations' AND pg_table_is_visible(t.oid)
		LEFT JOIN pg_namespace n ON n.oid = relnamespace`, &firstSchema, &shopSchema, &hasRowSecurity)
	switch {
	case err != nil:
	case firstSchema == nil:
		err = errors.New("DATABASE_URL: its search_path names no schema that exists and that this role may use; " +
			"create one with CREATE SCHEMA")
	case shopSchema != nil && *shopSchema != *firstSchema:
		// With the default search_path, this happens when someone creates a schema that is named after the role.
		err = fmt.Errorf("shop's tables are in the schema %q, but search_path has %q before it, "+
			"so shop would create empty tables there; set search_path to the schema that shop should use",
			*shopSchema, *firstSchema)
	case hasRowSecurity:
		err = errors.New("row security could hide the schema's version in shop_migrations; " +
			"disable it there, or give shop's role BYPASSRLS")
	}
	if err != nil || shopSchema == nil {
		return database.NilVersion, false, err
	}

	err = d.queryRow(`SELECT version, dirty FROM shop_migrations`, &version, &dirty)
	if errors.Is(err, pgx.ErrNoRows) {
		return database.NilVersion, false, nil
	}
	return version, dirty, err
}

// SetVersion is called with dirty true before a migration, and with dirty false after it.
// It uses DELETE, because TRUNCATE would block the sessions that only read the version.
func (d *migrationDriver) SetVersion(version int, dirty bool) error {
	if dirty {
		d.log.Info("migrating", "to", version)
	}
	return d.exec(fmt.Sprintf(`
		CREATE TABLE IF NOT EXISTS shop_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL);
		DELETE FROM shop_migrations;
		INSERT INTO shop_migrations (version, dirty) VALUES (%d, %t)`, version, dirty))
}

func (d *migrationDriver) Run(migration io.Reader) error {
	sql, err := io.ReadAll(migration)
	if err != nil {
		return err
	}
	return d.exec(string(sql))
}

func (d *migrationDriver) Close() error                         { return d.conn.Close(d.ctx) }
func (d *migrationDriver) Open(string) (database.Driver, error) { return nil, errors.ErrUnsupported }
func (d *migrationDriver) Drop() error                          { return errors.ErrUnsupported }

// queryRow reads one row with a query that should be quick.
func (d *migrationDriver) queryRow(sql string, into ...any) error {
	ctx, cancel := context.WithTimeout(d.ctx, d.responseTimeout)
	defer cancel()
	if err := d.conn.QueryRow(ctx, sql).Scan(into...); err != nil {
		return fmt.Errorf("PostgreSQL: %w", WithDetail(err))
	}
	return nil
}

// exec runs sql without a timeout, as long as the server keeps accepting new connections. A migration can legitimately
// take an hour, so a timeout could not distinguish it from an unresponsive server.
func (d *migrationDriver) exec(sql string) error {
	ctx, stop := context.WithCancelCause(d.ctx)
	defer stop(nil)
	go d.watchServer(ctx, stop)

	_, err := d.conn.Exec(ctx, sql)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return WithDetail(err)
}

// watchServer calls stop if no primary has answered for d.responseTimeout. It returns when ctx ends.
func (d *migrationDriver) watchServer(ctx context.Context, stop context.CancelCauseFunc) {
	lastResponseAt := time.Now()
	for clock.Sleep(ctx, time.Second) {
		bounded, cancel := context.WithDeadline(ctx, lastResponseAt.Add(d.responseTimeout))
		// If another server has become the primary, this search also closes the migration's connection.
		found := d.database.locator.find(bounded, d.database.hosts)
		if found.err == nil {
			lastResponseAt = time.Now()
		} else if bounded.Err() != nil {
			stop(fmt.Errorf("lost touch with PostgreSQL: no answer for %s", d.responseTimeout))
		}
		cancel()
	}
}
