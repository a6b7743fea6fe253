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

// Every statement on the path of a sale is an index look-up. Planned once while
// the tables were empty, it would scan them whole just as they fill.
const fixedPlans = `SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;`

// WritePool is for holds. Its size is the URL's pool_max_conns.
func (d Database) WritePool(ttl time.Duration) (*pgxpool.Pool, error) {
	return d.pool(d.config.MaxConns, ttl, fixedPlans)
}

// LeasePool is for pg-lease, whose renewals must not queue behind holds.
func (d Database) LeasePool(ttl time.Duration) (*pgxpool.Pool, error) {
	return d.pool(min(d.config.MaxConns, 4), ttl, fixedPlans)
}

// ReadPool is for reads and probes, which take no locks and so answer during a sale.
func (d Database) ReadPool(ttl time.Duration) (*pgxpool.Pool, error) {
	return d.pool(min(d.config.MaxConns, 4), ttl, `SET plan_cache_mode = force_custom_plan;`)
}

func (d Database) pool(size int32, ttl time.Duration, settings string) (*pgxpool.Pool, error) {
	config := d.config.Copy()
	config.MaxConns, config.MinConns = size, min(config.MinConns, size)
	// The idle timeout ends a frozen holder. Waits end by lock_timeout, because
	// cancelling a query destroys its connection. The fence needs a new snapshot for each statement.
	settings += fmt.Sprintf(`SET idle_in_transaction_session_timeout = %d; SET lock_timeout = %d; SET jit = off;
		SET default_transaction_isolation = 'read committed'`, ttl.Milliseconds(), min(ttl/4, time.Second).Milliseconds())
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, settings)
		return err
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

// EndStalledSessions ends this service's sessions that hold its tables and have
// waited on their client for ttl. A client cut off in the middle of a pipeline
// keeps its row locks past both the idle and the statement timeout.
func EndStalledSessions(ctx context.Context, pool *pgxpool.Pool, ttl time.Duration) (ended int, err error) {
	err = pool.QueryRow(ctx, `
		WITH stalled AS MATERIALIZED (
			SELECT pid FROM pg_stat_activity
			WHERE datname = current_database() AND usename = current_user AND application_name ~ '^shop( |$)'
			  AND wait_event_type = 'Client' AND state_change < clock_timestamp() - $1::interval
			  AND pid IN (SELECT pid FROM pg_locks WHERE granted AND relation IN ('products'::regclass, 'leases'::regclass)))
		SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM stalled`, ttl).Scan(&ended)
	return ended, err
}
