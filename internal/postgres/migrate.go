package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	migratepgx "github.com/golang-migrate/migrate/v4/database/pgx/v5"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/stdlib"

	"shop/migrations"
)

const versionTable = "shop_migrations"

// Migrate brings the schema up to date and returns its version. Instances may call it at once.
func (d Database) Migrate() (version uint, err error) {
	source, err := iofs.New(migrations.Files, ".")
	if err != nil {
		return 0, err
	}
	// Handing over a connection keeps migrate from parsing the URL in its own way.
	db := stdlib.OpenDB(*d.config.ConnConfig)
	defer db.Close()
	var schema string
	if err := db.QueryRowContext(context.Background(), `SELECT coalesce(current_schema(), '')`).Scan(&schema); err != nil {
		return 0, fmt.Errorf("PostgreSQL: %w", err)
	}
	if schema == "" {
		return 0, errors.New("DATABASE_URL: its search_path names no schema that exists and that this role may use; create one with CREATE SCHEMA")
	}
	driver, err := migratepgx.WithInstance(db, &migratepgx.Config{MigrationsTable: versionTable, SchemaName: schema})
	if err != nil {
		return 0, fmt.Errorf("PostgreSQL: %w", err)
	}
	m, err := migrate.NewWithInstance("iofs", source, "pgx5", &wholeOrNothing{Driver: driver})
	if err != nil {
		return 0, err
	}
	defer m.Close()
	switch err := m.Up(); {
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("the database was migrated by a newer shop: %w", err)
	case code(err) == pgerrcode.DuplicateTable || code(err) == pgerrcode.DuplicateObject:
		return 0, fmt.Errorf("migrating: %w; give shop a database of its own, or a schema by search_path in DATABASE_URL", err)
	case err != nil && !errors.Is(err, migrate.ErrNoChange):
		return 0, fmt.Errorf("migrating: %w", err)
	}
	version, _, err = m.Version()
	return version, err
}

// wholeOrNothing commits a migration and its version as one query, and so as one transaction.
// migrate itself marks the database dirty first, which after a failure or a kill needs a repair by hand.
type wholeOrNothing struct {
	database.Driver
	next int
}

func (w *wholeOrNothing) SetVersion(version int, _ bool) error {
	w.next = version
	return nil
}

func (w *wholeOrNothing) Run(migration io.Reader) error {
	record := fmt.Sprintf("\n; DELETE FROM %[1]s; INSERT INTO %[1]s (version, dirty) VALUES (%d, false)", versionTable, w.next)
	err := w.Driver.Run(io.MultiReader(migration, strings.NewReader(record)))
	if e, ok := errors.AsType[database.Error](err); ok {
		return e.OrigErr // without the whole of the SQL
	}
	return err
}
