// Package postgres opens pools, migrates the schema and reads PostgreSQL's errors.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Database is a parsed DATABASE_URL.
type Database struct{ config *pgxpool.Config }

// Parse takes whatever pgx takes.
func Parse(url string) (Database, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx quotes the string, and cannot always find the password in it.
		return Database{}, errors.New("must be a PostgreSQL connection string that pgx accepts, such as postgres://user:password@host:5432/shop")
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 8
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	// EndStalledSessions knows this service's sessions by the first word.
	params := config.ConnConfig.RuntimeParams
	params["application_name"] = strings.TrimSpace("shop " + params["application_name"])
	return Database{config}, nil
}

// Target is the host, port and database that it leads to.
func (d Database) Target() string {
	c := d.config.ConnConfig
	return fmt.Sprintf("%s:%d/%s", c.Host, c.Port, c.Database)
}

// Connect opens one connection outside any pool.
func (d Database) Connect(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, d.config.ConnConfig.Copy())
}
