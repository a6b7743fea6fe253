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

// migrationLimits bound the waits of a migration. Its own work has no bound, since that grows with the data.
type migrationLimits struct {
	// wait is how long other sessions may keep the schema from reaching its next version.
	wait time.Duration
	// silence is how long the server may leave a simple question unanswered.
	silence time.Duration
}

// Migrate brings the schema up to date and returns its version. Several instances may call Migrate concurrently.
// If the schema is up to date, Migrate only reads, and so waits for no other instance.
func (d Database) Migrate(ctx context.Context, log *slog.Logger) (version uint, err error) {
	return d.migrate(ctx, log, migrations.Files, migrationLimits{wait: 10 * time.Minute, silence: 15 * time.Second})
}

func (d Database) migrate(
	ctx context.Context, log *slog.Logger, files fs.FS, limits migrationLimits,
) (version uint, err error) {
	// Behind a pooler nothing may be prepared.
	d.config = d.config.Copy()
	d.config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn, err := d.Connect(ctx)
	if err != nil {
		return 0, fmt.Errorf("PostgreSQL: %w", err)
	}
	driver := &migrationDriver{ctx: ctx, database: d, conn: conn, log: log, silence: limits.silence}
	defer driver.Close()
	steps, err := iofs.New(files, ".")
	if err != nil {
		return 0, err
	}
	m, err := migrate.NewWithInstance("iofs", steps, "shop", driver)
	if err != nil {
		return 0, err
	}
	// The driver's Lock has its own bound. This timeout would leave Lock running on the connection.
	m.LockTimeout = math.MaxInt64
	return stepToLatest(ctx, log, m, latestVersion(steps), limits)
}

// stepToLatest applies one migration at a time, and retries while another session is in the way.
func stepToLatest(
	ctx context.Context, log *slog.Logger, m *migrate.Migrate, latest uint, limits migrationLimits,
) (version uint, err error) {
	reachedAt := time.Now()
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
			return 0, dirtySchema(current)
		case current == latest:
			return current, nil
		case current > version:
			version = current
			reachedAt = time.Now()
		}

		// One step at a time makes each file a transaction, so that it can use the enum values of the one before.
		var retryAfter time.Duration
		err = m.Steps(1)
		switch {
		case err == nil:
			continue
		case errors.Is(err, fs.ErrNotExist): // another instance has just taken the last step
			continue
		case errors.Is(err, database.ErrLocked):
			log.Info("waiting for another instance, which is migrating the schema", "version", version)
			err = errors.New("another session holds the migration lock")
			retryAfter = 25 * time.Millisecond
		case IsLockTimeout(err), IsDeadlock(err):
			log.Warn("a migration is waiting for a table that another transaction uses",
				"version", version, "error", err)
			retryAfter = time.Second // lets the statements that queued behind the migration run
		case Code(err) == pgerrcode.DuplicateTable, Code(err) == pgerrcode.DuplicateObject:
			return 0, fmt.Errorf("migrating: %w; "+
				"give shop a database of its own, or a schema by search_path in DATABASE_URL", err)
		default:
			return 0, fmt.Errorf("migrating from version %d: %w", version, err)
		}
		if time.Since(reachedAt) > limits.wait {
			return 0, fmt.Errorf("gave up after %s at version %d: %w; "+
				"let the other session finish or end it (see pg_locks), and start again", limits.wait, version, err)
		}
		if !clock.Sleep(ctx, retryAfter) {
			return 0, fmt.Errorf("stopped while migrating: %w", ctx.Err())
		}
	}
}

// RequireCurrentSchema is for a command that writes, but does not migrate.
func RequireCurrentSchema(ctx context.Context, pool *Pool) error {
	steps, err := iofs.New(migrations.Files, ".")
	if err != nil {
		return err
	}
	version, err := One(ctx, pool, pgx.RowTo[uint], `SELECT version FROM shop_migrations WHERE NOT dirty`)
	latest := latestVersion(steps)
	switch {
	case Code(err) == pgerrcode.UndefinedTable, errors.Is(err, pgx.ErrNoRows):
		return errors.New("this database has no finished schema of shop's; check DATABASE_URL, or run shop migrate")
	case err != nil:
		return fmt.Errorf("PostgreSQL: %w", err)
	case version != latest:
		return fmt.Errorf("the schema is at version %d, and this release needs %d; "+
			"use the release that the instances run, or upgrade them first", version, latest)
	}
	return nil
}

func latestVersion(steps source.Driver) (latest uint) {
	for next, err := steps.First(); err == nil; next, err = steps.Next(next) {
		latest = next
	}
	return latest
}

// dirtySchema explains the dirty flag, which golang-migrate's CLI can leave set. shop never does.
func dirtySchema(version uint) error {
	before := fmt.Sprint(version - 1)
	if version == 1 {
		before = fmt.Sprint("-- ", database.NilVersion) // without the dashes, the CLI takes -1 for a flag
	}
	return fmt.Errorf("the schema is dirty: golang-migrate's CLI began migration %[1]d and has not finished it. "+
		"Once the CLI has ended, that file is applied whole or not at all: run the CLI with `force %[1]d` "+
		"if its changes are there, or `force %[2]s` if not, and start again", version, before)
}
