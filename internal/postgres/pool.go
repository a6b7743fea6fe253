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
	// A connection that has been idle for pingAfter must answer a ping before it is used.
	pingAfter   = time.Second
	pingTimeout = time.Second
	// minReadTimeout keeps a short LOCK_TTL from cutting off reads, which hold nothing.
	minReadTimeout = 5 * time.Second
)

// A Pool is a set of connections to the primary. All of the service's SQL goes
// through Send, so the pool sees every error and decides every session setting.
type Pool struct {
	database Database
	conns    *pgxpool.Pool
	// timeout is how long a batch may go unanswered.
	timeout time.Duration
	// The pool's settings: for a new session, or behind a pooler for each transaction.
	sessionSQL, transactionSQL string
	pooled                     atomic.Bool
}

// WritePool is for critical sections. Its size is the URL's pool_max_conns.
func (d Database) WritePool(ttl time.Duration) (*Pool, error) {
	return d.pool(d.config.MaxConns, ttl, fixedPlans...)
}

// LeasePool is for pg-lease, whose renewals must not queue behind critical sections.
func (d Database) LeasePool(ttl time.Duration) (*Pool, error) {
	return d.pool(min(d.config.MaxConns, 4), ttl, fixedPlans...)
}

// SidePool is for work that must take no connection from sales, such as look-ups, the feed and imports.
func (d Database) SidePool(size int32, ttl time.Duration) (*Pool, error) {
	return d.pool(min(d.config.MaxConns, size), ttl, fixedPlans...)
}

// ReadPool is for probes and housekeeping, which take no lock keys and so go on during a sale.
func (d Database) ReadPool(ttl time.Duration) (*Pool, error) {
	return d.pool(min(d.config.MaxConns, 3), ttl, freshPlans)
}

// ListPool is for reads that can be slow, so that they delay only each other.
// The server ends each read after timeout.
func (d Database) ListPool(timeout time.Duration) (*Pool, error) {
	// Our own limit comes later than the server's, so that a slow list is not taken for a dead server.
	return d.pool(min(d.config.MaxConns, 2), timeout+2*time.Second, freshPlans,
		setting{"statement_timeout", milliseconds(timeout)},
		setting{"max_parallel_workers_per_gather", "'0'"}) // one list takes one of the server's cores at most
}

func (d Database) pool(size int32, ttl time.Duration, own ...setting) (p *Pool, err error) {
	settings := append(poolSettings(ttl), own...)
	p = &Pool{
		database:   d,
		timeout:    ttl,
		sessionSQL: `SELECT ` + setConfig(settings, false),
		transactionSQL: `SELECT pg_postmaster_start_time()::text, current_setting('transaction_read_only')::boolean, ` +
			setConfig(settings, true),
	}
	config := d.config.Copy()
	config.MaxConns = size
	config.MinConns = min(config.MinConns, size)
	config.BeforeConnect = p.beforeConnect
	config.AfterConnect = scanTimesInUTC
	// Acquire does the pinging. If pgxpool pinged, a silent connection would keep its slot in the pool for 15 s.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	p.conns, err = pgxpool.NewWithConfig(context.Background(), config)
	return p, err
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
	p.pooled.Store(found.pooled)
	state := &connState{generation: found.generation, pooled: found.pooled}
	config.OnNotice = state.notice
	config.AfterConnect = func(_ context.Context, conn *pgconn.PgConn) error {
		state.used = time.Now()
		conn.CustomData()[stateKey] = state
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
		state, _ := conn.Conn().PgConn().CustomData()[stateKey].(*connState)
		c := &Conn{pool: p, conn: conn, state: state}
		if !c.retired() && (time.Since(state.used) < pingAfter || c.ping(ctx) == nil) {
			return c, nil
		}
		c.discard()
	}
}

// Send runs b on any connection, and gives up when ctx ends or the server has been
// silent for the pool's TTL, or for minReadTimeout if that is longer.
// Send is for reads, and for writes that are whole in one batch.
func (p *Pool) Send(ctx context.Context, b *pgx.Batch) error {
	conn, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.send(ctx, max(p.timeout, minReadTimeout), b)
}

// Ping reports whether the primary answers. It writes nothing, and so does not wait for a standby.
func (p *Pool) Ping(ctx context.Context) error {
	return Exec(ctx, p, `UPDATE products SET version = version WHERE false`) // a read-only server refuses even this
}

// CheckCommit fails unless a write could be committed now, on the synchronous standby too, with room on the disk.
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

// Size is the most connections that the pool opens.
func (p *Pool) Size() int { return int(p.conns.Stat().MaxConns()) }

// Pooled reports whether the connections go through a pooler such as PgBouncer. Each transaction of one Conn may then
// run in a different session. The result is valid once Acquire or Connect has succeeded.
func (p *Pool) Pooled() bool { return p.pooled.Load() }

// Connect opens a connection to the primary outside the pool, as LISTEN needs. It also sets the result of Pooled.
func (p *Pool) Connect(ctx context.Context) (*pgx.Conn, error) {
	conn, pooled, err := p.database.connect(ctx)
	if err != nil {
		return nil, err
	}
	p.pooled.Store(pooled)
	return conn, nil
}

// Close waits until every connection is released, and closes them.
func (p *Pool) Close() { p.conns.Close() }

func (p *Pool) pingTimeout() time.Duration { return cmp.Or(p.database.config.PingTimeout, pingTimeout) }
