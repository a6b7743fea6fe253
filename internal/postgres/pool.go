package postgres

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// A connection that has been idle for pingAfterIdle must answer a ping before it is used.
	pingAfterIdle      = time.Second
	defaultPingTimeout = time.Second
	// minReadTimeout is the shortest timeout of Pool.Send. Reads hold no lock, so a short LOCK_TTL need not end them.
	minReadTimeout = 5 * time.Second
)

// A Pool is a set of connections to the primary. All SQL on these connections goes through Pool.Send or Conn.Send, so
// the pool sees every error and decides every session setting.
type Pool struct {
	database Database
	conns    *pgxpool.Pool
	// timeout limits each round trip.
	timeout time.Duration
	// sessionSQL applies the pool's settings to a new session. Behind a pooler, transactionSQL applies them to each
	// transaction instead.
	sessionSQL, transactionSQL string
	behindPooler               atomic.Bool
}

// WritePool opens the pool for critical sections. Its size is the URL's pool_max_conns.
// Here and for the other pools, ttl is the timeout of a round trip and of an idle transaction.
func (d Database) WritePool(ttl time.Duration) (*Pool, error) {
	return d.newPool(d.config.MaxConns, ttl, indexPlanSettings...)
}

// LeasePool opens the pool for pg-lease, whose renewals must not queue behind critical sections.
func (d Database) LeasePool(ttl time.Duration) (*Pool, error) {
	return d.newPool(min(d.config.MaxConns, 4), ttl, indexPlanSettings...)
}

// DedicatedPool opens a pool for work that must take no connection from sales, such as lookups, the feed and imports.
// The pool has at most size connections, and no more than the URL's pool_max_conns.
func (d Database) DedicatedPool(size int32, ttl time.Duration) (*Pool, error) {
	return d.newPool(min(d.config.MaxConns, size), ttl, indexPlanSettings...)
}

// BackgroundPool opens a pool for health checks and housekeeping. That work runs outside critical sections, so it can
// continue while a sale is using every connection of the write pool.
func (d Database) BackgroundPool(ttl time.Duration) (*Pool, error) {
	return d.newPool(min(d.config.MaxConns, 3), ttl, customPlanSetting)
}

// ListPool opens a pool for reads that can be slow, so that they delay only each other. The server cancels each read
// after timeout.
func (d Database) ListPool(timeout time.Duration) (*Pool, error) {
	// The client's timeout is longer than the server's, so that a slow list is not mistaken for a dead server.
	return d.newPool(min(d.config.MaxConns, 2), timeout+2*time.Second, customPlanSetting,
		setting{"statement_timeout", milliseconds(timeout)},
		setting{"max_parallel_workers_per_gather", "'0'"}) // A list may use only one of the server's cores.
}

// newPool returns a pool that connects on demand. ttl is the timeout of a round trip and of an idle transaction.
func (d Database) newPool(size int32, ttl time.Duration, extraSettings ...setting) (*Pool, error) {
	settings := append(poolSettings(ttl), extraSettings...)
	p := &Pool{
		database:   d,
		timeout:    ttl,
		sessionSQL: `SELECT ` + setConfigSQL(forSession, settings),
		transactionSQL: `SELECT pg_postmaster_start_time()::text, current_setting('transaction_read_only')::boolean, ` +
			setConfigSQL(forTransaction, settings),
	}
	config := d.config.Copy()
	config.MaxConns = size
	config.MinConns = min(config.MinConns, size)
	config.BeforeConnect = p.beforeConnect
	config.AfterConnect = scanTimesInUTC
	// Acquire pings connections itself. If pgxpool did it, an unresponsive connection would keep its slot for 15 s.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	conns, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	p.conns = conns
	return p, nil
}

// scanTimesInUTC keeps pgx from giving times in the machine's zone.
func scanTimesInUTC(_ context.Context, conn *pgx.Conn) error {
	conn.TypeMap().RegisterType(&pgtype.Type{
		Name:  "timestamptz",
		OID:   pgtype.TimestamptzOID,
		Codec: &pgtype.TimestamptzCodec{ScanLocation: time.UTC},
	})
	return nil
}

func (p *Pool) beforeConnect(ctx context.Context, config *pgx.ConnConfig) error {
	found, err := p.database.pointAtPrimary(ctx, config, p.sessionSQL)
	if err != nil {
		return err
	}
	p.behindPooler.Store(found.behindPooler)
	state := &connState{generation: found.generation, behindPooler: found.behindPooler}
	config.OnNotice = state.onNotice
	config.AfterConnect = func(_ context.Context, conn *pgconn.PgConn) error {
		state.lastUsed = time.Now()
		conn.CustomData()[connStateName] = state
		return nil
	}
	return nil
}

// Acquire waits for a connection, which the caller must Release.
func (p *Pool) Acquire(ctx context.Context) (*Conn, error) {
	for {
		conn, err := p.conns.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		state, _ := conn.Conn().PgConn().CustomData()[connStateName].(*connState)
		c := &Conn{pool: p, conn: conn, state: state}
		wasUsedRecently := time.Since(state.lastUsed) < pingAfterIdle
		if !c.isRetired() && (wasUsedRecently || c.ping(ctx) == nil) {
			return c, nil
		}
		c.discard()
	}
}

// Send runs b on any connection. It fails when ctx ends, or after the pool's timeout or minReadTimeout, whichever is
// longer. Use it for reads, and for writes whose whole transaction is in b. A transaction that b leaves open is rolled
// back.
func (p *Pool) Send(ctx context.Context, b *pgx.Batch) error {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.send(ctx, max(p.timeout, minReadTimeout), b)
}

// Ping checks that the primary answers. It writes nothing, and so does not wait for a standby.
func (p *Pool) Ping(ctx context.Context) error {
	// A read-only server rejects an UPDATE even if it matches no row.
	return Exec(ctx, p, `UPDATE products SET version = version WHERE false`)
}

// CheckCommit checks that an order could be committed now: the primary responds, the synchronous standby acknowledges
// commits, and the disk has room.
func (p *Pool) CheckCommit(ctx context.Context) error {
	if err := p.Ping(ctx); err != nil {
		return err
	}
	if err := Exec(ctx, p, emptyCommitSQL); err != nil {
		advice := errors.New("the primary answers but does not commit; is its synchronous standby down?")
		return errors.Join(advice, err)
	}
	return p.checkSpace(ctx)
}

// Size returns the maximum number of connections in the pool.
func (p *Pool) Size() int { return int(p.conns.Stat().MaxConns()) }

// IsBehindPooler reports whether the connections go through a pooler such as PgBouncer. Each transaction of one Conn
// may then run in a different session. The result is valid once Acquire or Connect has succeeded.
func (p *Pool) IsBehindPooler() bool { return p.behindPooler.Load() }

// Connect opens a connection to the primary outside the pool, for example for LISTEN. It also updates the result of
// IsBehindPooler.
func (p *Pool) Connect(ctx context.Context) (*pgx.Conn, error) {
	conn, behindPooler, err := p.database.connect(ctx)
	if err != nil {
		return nil, err
	}
	p.behindPooler.Store(behindPooler)
	return conn, nil
}

// Close waits until every connection is released, and closes them.
func (p *Pool) Close() { p.conns.Close() }

func (p *Pool) pingTimeout() time.Duration {
	return cmp.Or(p.database.config.PingTimeout, defaultPingTimeout)
}
