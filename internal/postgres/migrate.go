package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"shop/migrations"
)

const (
	// pollTurn is how often a starter looks whether another has finished migrating.
	pollTurn = 100 * time.Millisecond
	// letSalesThrough is the pause after a migration gave up on a table, while sales queued behind it.
	letSalesThrough = time.Second
	// shortQuery bounds the queries that take no lock, so that a silent server is reported.
	shortQuery = 15 * time.Second
)

// Migrate brings the schema up to date and returns its version. Instances may call it
// at once. With nothing to do it only reads, and so waits for nobody.
func (d Database) Migrate(ctx context.Context, log *slog.Logger) (version uint, err error) {
	all, err := migrations.All()
	if err != nil {
		return 0, err
	}
	// Behind a pooler nothing may be prepared. The simple protocol would refuse a database that is not in UTF8.
	d.config = d.config.Copy()
	d.config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn, err := d.Connect(ctx)
	if err != nil {
		return 0, fmt.Errorf("PostgreSQL: %w", err)
	}
	defer conn.Close(ctx)

	m := migrator{database: d, conn: conn, log: log}
	for {
		at, err := m.readSchema(ctx)
		if err != nil {
			return 0, err
		}
		next := slices.IndexFunc(all, func(migration migrations.Migration) bool { return migration.Version > at.version })
		if next < 0 {
			return at.version, m.checkCompatible(ctx, at.version, all[len(all)-1].Version)
		}

		var pause time.Duration
		switch err := m.step(ctx, at, all[next:]); {
		case err == nil:
		case errors.Is(err, errTurnTaken):
			log.Info("waiting for another starter, which is migrating the schema", "version", at.version)
			pause = pollTurn
		case LockTimeout(err) || code(err) == pgerrcode.DeadlockDetected:
			log.Warn("a migration is waiting for a table that another transaction uses", "migration", all[next].Name, "error", err)
			pause = letSalesThrough
		case code(err) == pgerrcode.DuplicateTable || code(err) == pgerrcode.DuplicateObject:
			return 0, fmt.Errorf("migrating: %w; give shop a database of its own, or a schema by search_path in DATABASE_URL", err)
		default:
			return 0, fmt.Errorf("migrating from version %d: %w", at.version, err)
		}
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("stopped while migrating: %w", ctx.Err())
		case <-time.After(pause):
		}
	}
}

type migrator struct {
	database Database
	conn     *pgx.Conn
	log      *slog.Logger
}

// A schemaState says which schema is migrated, and how far it has come. An empty one is at version 0.
type schemaState struct {
	database, name string
	version        uint
}

func (m migrator) readSchema(ctx context.Context) (s schemaState, err error) {
	ctx, cancel := context.WithTimeout(ctx, shortQuery)
	defer cancel()
	var versioned bool
	err = m.conn.QueryRow(ctx, `
		SELECT current_database(), coalesce(current_schema(), ''),
		       EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'shop_migrations')`).
		Scan(&s.database, &s.name, &versioned)
	if err == nil && versioned {
		err = m.conn.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM shop_migrations`).Scan(&s.version)
	}
	if err != nil {
		return s, fmt.Errorf("PostgreSQL: %w", err)
	}
	if s.name == "" {
		return s, errors.New("DATABASE_URL: its search_path names no schema that exists and that this role may use; create one with CREATE SCHEMA")
	}
	return s, nil
}

// checkCompatible refuses a version past the last that this release knows, unless the schema says that it may start.
func (m migrator) checkCompatible(ctx context.Context, version, known uint) error {
	if version == known {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, shortQuery)
	defer cancel()
	var compatible bool
	err := m.conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM shop_compatibility WHERE version = @version AND oldest <= @known)`,
		pgx.NamedArgs{"version": version, "known": known}).Scan(&compatible)
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	if !compatible {
		return fmt.Errorf("the database was migrated by a newer shop, to version %d, which is not compatible with this release's version %d", version, known)
	}
	m.log.Info("the schema is newer than this release, and compatible with it", "version", version, "known", known)
	return nil
}
