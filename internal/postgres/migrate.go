package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
	"shop/migrations"
)

// migrationLimits are the timeouts of a migration. Its statements have no timeout, since their duration grows with the
// data.
type migrationLimits struct {
	// lockWait is how long other sessions' locks may keep the schema from reaching its next version.
	lockWait time.Duration
	// responseTimeout is how long the server may take to answer a trivial query or a new connection.
	responseTimeout time.Duration
}

// Migrate brings the schema up to date and returns its version. Several instances may call Migrate concurrently.
// If the schema is up to date, Migrate only reads, and so waits for no other instance.
func (d Database) Migrate(ctx context.Context, log *slog.Logger) (version uint, err error) {
	limits := migrationLimits{lockWait: 10 * time.Minute, responseTimeout: 15 * time.Second}
	return d.migrate(ctx, log, migrations.Files, limits)
}

func (d Database) migrate(
	ctx context.Context, log *slog.Logger, files fs.FS, limits migrationLimits,
) (version uint, err error) {
	// This mode uses no prepared statements, which would not work behind a pooler.
	d.config = d.config.Copy()
	d.config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn, err := d.Connect(ctx)
	if err != nil {
		return 0, fmt.Errorf("PostgreSQL: %w", err)
	}
	driver := &migrationDriver{ctx: ctx, database: d, conn: conn, log: log, responseTimeout: limits.responseTimeout}
	defer driver.Close()
	migrationSource, err := iofs.New(files, ".")
	if err != nil {
		return 0, err
	}
	m, err := migrate.NewWithInstance("iofs", migrationSource, "shop", driver)
	if err != nil {
		return 0, err
	}
	// golang-migrate's lock timeout is disabled, because the driver's Lock has its own. When golang-migrate's timeout
	// fires, it leaves Lock running on the connection.
	m.LockTimeout = math.MaxInt64
	return stepToLatest(ctx, log, m, latestVersion(migrationSource), limits)
}

// stepToLatest applies one migration at a time, and retries while another session holds a lock that the migration
// needs.
func stepToLatest(
	ctx context.Context, log *slog.Logger, m *migrate.Migrate, latest uint, limits migrationLimits,
) (version uint, err error) {
	lastProgressAt := time.Now()
	for {
		current, dirty, err := m.Version()
		switch {
		case err != nil && !errors.Is(err, migrate.ErrNilVersion):
			return 0, err
		case current > latest:
			return 0, fmt.Errorf("the database was migrated by a newer shop, to version %d, "+
				"and this release knows only %d; "+
				"run the newer release, or restore a backup from before the upgrade", current, latest)
		case dirty:
			return 0, dirtySchemaError(current)
		case current == latest:
			return current, nil
		case current > version:
			version = current
			lastProgressAt = time.Now()
		}

		// Applying one file at a time gives each file its own transaction. A file can use a new enum value only after
		// the file that adds it has committed.
		var retryAfter time.Duration
		err = m.Steps(1)
		switch {
		case err == nil:
			continue
		case errors.Is(err, fs.ErrNotExist): // Another instance has just applied the last migration.
			continue
		case errors.Is(err, database.ErrLocked):
			log.Info("waiting for another instance, which is migrating the schema", "version", version)
			err = errors.New("another session holds the migration lock")
			retryAfter = 25 * time.Millisecond
		case IsLockTimeout(err), IsDeadlock(err):
			log.Warn("a migration is waiting for a table that another transaction uses",
				"version", version, "error", err)
			retryAfter = time.Second // The pause lets the statements that queued behind the migration run.
		case SQLState(err) == pgerrcode.DuplicateTable, SQLState(err) == pgerrcode.DuplicateObject:
			return 0, fmt.Errorf("migrating: %w; "+
				"give shop a database of its own, or name an empty schema with search_path in DATABASE_URL", err)
		default:
			return 0, fmt.Errorf("migrating from version %d: %w", version, err)
		}
		if time.Since(lastProgressAt) > limits.lockWait {
			return 0, fmt.Errorf("gave up after %s at version %d: %w; "+
				"let the other session finish or end it (see pg_locks), and start again", limits.lockWait, version, err)
		}
		if !clock.Sleep(ctx, retryAfter) {
			return 0, fmt.Errorf("stopped while migrating: %w", ctx.Err())
		}
	}
}

// RequireCurrentSchema fails unless the schema is at exactly the version that this release needs. Commands that write
// but do not migrate call it first.
func RequireCurrentSchema(ctx context.Context, pool *Pool) error {
	migrationSource, err := iofs.New(migrations.Files, ".")
	if err != nil {
		return err
	}
	version, err := QueryOne(ctx, pool, pgx.RowTo[uint], `SELECT version FROM shop_migrations WHERE NOT dirty`)
	latest := latestVersion(migrationSource)
	switch {
	case SQLState(err) == pgerrcode.UndefinedTable, errors.Is(err, pgx.ErrNoRows):
		return errors.New("shop's schema is missing or incomplete; check DATABASE_URL, or run shop migrate")
	case err != nil:
		return fmt.Errorf("PostgreSQL: %w", err)
	case version != latest:
		return fmt.Errorf("the schema is at version %d, and this release needs %d; "+
			"use the release that the instances run, or upgrade them first", version, latest)
	}
	return nil
}

func latestVersion(migrationSource source.Driver) (latest uint) {
	for next, err := migrationSource.First(); err == nil; next, err = migrationSource.Next(next) {
		latest = next
	}
	return latest
}

// dirtySchemaError explains the dirty flag, which golang-migrate's CLI can leave set. shop never leaves it set.
func dirtySchemaError(version uint) error {
	previous := fmt.Sprint(version - 1)
	if version == 1 {
		previous = fmt.Sprint("-- ", database.NilVersion) // Without "--", the CLI would parse -1 as a flag.
	}
	return fmt.Errorf("the schema is dirty: golang-migrate's CLI began migration %[1]d and has not finished it. "+
		"Wait for the CLI to exit, and check whether that migration was applied. Then run the CLI with `force %[1]d` "+
		"if its changes are there, or `force %[2]s` if not, and start again", version, previous)
}
