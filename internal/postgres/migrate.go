package postgres

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/golang-migrate/migrate/v4"
	migratepgx "github.com/golang-migrate/migrate/v4/database/pgx/v5"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgx/v5/stdlib"

	"shop/migrations"
)

// Migrate brings the schema up to date and returns its version. Instances may call it at once.
func (d Database) Migrate() (version uint, err error) {
	source, err := iofs.New(migrations.Files, ".")
	if err != nil {
		return 0, err
	}
	// Handing over a connection keeps migrate from parsing the URL in its own way.
	db := stdlib.OpenDB(*d.config.ConnConfig)
	defer db.Close()
	driver, err := migratepgx.WithInstance(db, &migratepgx.Config{MigrationsTable: "shop_migrations"})
	if err != nil {
		return 0, fmt.Errorf("PostgreSQL: %w", err)
	}
	m, err := migrate.NewWithInstance("iofs", source, "pgx5", driver)
	if err != nil {
		return 0, err
	}
	defer m.Close()
	switch err := m.Up(); {
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("the database was migrated by a newer shop: %w", err)
	case err != nil && !errors.Is(err, migrate.ErrNoChange):
		return 0, fmt.Errorf("migrating: %w", err)
	}
	version, _, err = m.Version()
	return version, err
}
