package postgres

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Pool is a set of connections to the primary. All of the service's SQL goes
// through Send, so the pool sees every error and decides every session setting.
type Pool struct {
	conns  *pgxpool.Pool
	ttl    time.Duration
	pooled atomic.Bool
}

// Every statement on the path of a sale is an index look-up. Planned once while
// the tables were empty, it would scan them whole just as they fill.
const fixedPlans = `SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;`

// WritePool is for holds. Its size is the URL's pool_max_conns.
func (d Database) WritePool(ttl time.Duration) (*Pool, error) {
	return d.pool(d.config.MaxConns, ttl, fixedPlans)
}

// LeasePool is for pg-lease, whose renewals must not queue behind holds.
func (d Database) LeasePool(ttl time.Duration) (*Pool, error) {
	return d.pool(min(d.config.MaxConns, 4), ttl, fixedPlans)
}

// ReadPool is for look-ups and probes, which take no locks and so answer during a sale.
func (d Database) ReadPool(ttl time.Duration) (*Pool, error) {
	return d.pool(min(d.config.MaxConns, 4), ttl, `SET plan_cache_mode = force_custom_plan;`)
}

// ListPool is for reads that can be slow, so that they delay only each other. timeout ends each of them.
func (d Database) ListPool(timeout time.Duration) (*Pool, error) {
	return d.pool(min(d.config.MaxConns, 2), timeout, fmt.Sprintf(`SET plan_cache_mode = force_custom_plan; SET statement_timeout = %d;`, timeout.Milliseconds()))
}

func (d Database) pool(size int32, ttl time.Duration, settings string) (*Pool, error) {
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
	conns, err := pgxpool.NewWithConfig(context.Background(), config)
	return &Pool{conns: conns, ttl: ttl}, err
}

// Acquire waits for a connection, which the caller must Release.
func (p *Pool) Acquire(ctx context.Context) (*Conn, error) {
	conn, err := p.conns.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &Conn{pool: p, conn: conn}, nil
}

// Send runs b on any connection, and gives up when ctx ends. It is for reads, and for writes that are whole in one batch.
func (p *Pool) Send(ctx context.Context, b *pgx.Batch) error {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.send(ctx, b)
}

// Ping reports whether the server answers.
func (p *Pool) Ping(ctx context.Context) error { return p.conns.Ping(ctx) }

// Size is the most connections that the pool opens.
func (p *Pool) Size() int { return int(p.conns.Stat().MaxConns()) }

// Pooled reports whether a pooler such as PgBouncer stands before the server, so that each
// transaction of one Conn may run in another session. It is known once Acquire has succeeded.
func (p *Pool) Pooled() bool { return p.pooled.Load() }

// Connect opens a connection of the caller's own to the pool's server, as LISTEN needs.
func (p *Pool) Connect(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, p.conns.Config().ConnConfig)
}

// Close waits until every connection is released, and closes them.
func (p *Pool) Close() { p.conns.Close() }
