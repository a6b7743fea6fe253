package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Conn is one connection, taken from a Pool. It serves one goroutine.
type Conn struct {
	pool  *Pool
	conn  *pgxpool.Conn
	state *connState
	// server is the start time of the server that ran the first transaction. It is set only behind a pooler.
	server string
}

// A connState stays with a connection for all its life, under stateKey.
type connState struct {
	// generation is the locator's generation when the connection was opened.
	generation uint64
	pooled     bool
	used       time.Time
	// unreplicated says that a commit of the current batch stopped waiting for the standby.
	unreplicated bool
}

const stateKey = "shop"

// These are not errors from the server, so IsRolledBack treats the outcome as unknown.
var (
	errUnreplicated  = errors.New("the commit stopped waiting for the synchronous standby, which may lack it")
	errServerChanged = errors.New("the pooler has moved to another server")
)

// notice looks for the warning of a cancelled wait, after which the commit reports success.
// The warning has no code of its own, and its text depends on the server's language.
func (s *connState) notice(_ *pgconn.PgConn, n *pgconn.Notice) {
	if n.Routine == "SyncRepWaitForLSN" {
		s.unreplicated = true
	}
}

// Send runs b in one round trip. A batch is one transaction, unless it starts with BEGIN and so leaves one open.
// After an error, the connection is good only for Release.
//
// Send times out after the pool's TTL, and ignores the end of ctx. Cancelling would destroy the connection, and turn a
// known outcome into an unknown outcome.
func (c *Conn) Send(ctx context.Context, b *pgx.Batch) error {
	return c.send(context.WithoutCancel(ctx), c.pool.timeout, b)
}

func (c *Conn) send(ctx context.Context, timeout time.Duration, b *pgx.Batch) error {
	c.state.unreplicated = false
	err := c.watch(ctx, timeout, func(ctx context.Context) error {
		if c.state.pooled {
			return c.sendThroughPooler(ctx, b)
		}
		return c.conn.SendBatch(ctx, b).Close()
	})
	if c.state.unreplicated {
		return errUnreplicated
	}
	return WithDetail(err)
}

// sendThroughPooler checks that b ran on a primary, and on the same server as this Conn's earlier batches.
// A direct connection needs no such check, because it dies with its server.
func (c *Conn) sendThroughPooler(ctx context.Context, b *pgx.Batch) error {
	ran := server{started: c.server}
	wasOpen := c.inTransaction()
	err := c.conn.SendBatch(ctx, c.pool.forPooler(b, wasOpen, &ran)).Close()
	if err != nil {
		if !wasOpen && !startsWith(b.QueuedQueries[0].SQL, "BEGIN") && c.inTransaction() {
			_, _ = c.conn.Exec(ctx, `ROLLBACK`) // the caller knows of no transaction
		}
		return err
	}
	switch {
	case ran.readOnly:
		return errNotPrimary
	case c.server != "" && c.server != ran.started:
		return errServerChanged
	}
	c.server = ran.started
	return nil
}

func (c *Conn) ping(ctx context.Context) error {
	return c.watch(ctx, c.pool.pingTimeout(), c.conn.Ping)
}

// watch bounds one exchange with the server, and retires all connections if this one proves dead or read-only.
// A caller that gives up breaks its connection too, but that says nothing of the server.
func (c *Conn) watch(ctx context.Context, timeout time.Duration, exchange func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := exchange(bounded)
	c.state.used = time.Now()
	if err == nil {
		return nil
	}
	if outOfSpace(err) {
		c.pool.database.spaceFailures.Add(1)
	}
	dead := c.conn.Conn().IsClosed() && ctx.Err() == nil
	if dead || Code(err) == pgerrcode.ReadOnlySQLTransaction || errors.Is(err, errNotPrimary) {
		c.pool.database.locator.retire(c.state.generation)
	}
	return err
}

// emptyCommitSQL makes the smallest possible write to the WAL.
// Only a transaction that wrote to the WAL waits for the standby.
const emptyCommitSQL = `SELECT pg_logical_emit_message(true, 'shop', '')`

// AwaitStandby returns once all that this connection has read is on the synchronous standby, if there is one.
// It must be called outside a transaction.
//
// A commit whose wait for the standby was cut short is visible, yet on one server only.
// The WAL is replicated in order, so once a later commit has reached the standby, the earlier commit has too.
func (c *Conn) AwaitStandby(ctx context.Context) error { return Exec(ctx, c, emptyCommitSQL) }

// Release rolls back an open transaction, and returns the connection to its pool.
func (c *Conn) Release() {
	if c.inTransaction() && !c.retired() {
		_ = Exec(context.Background(), c, `ROLLBACK`)
	}
	if c.conn.Conn().IsClosed() || c.inTransaction() || c.retired() {
		c.discard()
		return
	}
	c.conn.Release()
}

func (c *Conn) inTransaction() bool {
	conn := c.conn.Conn().PgConn()
	return !conn.IsClosed() && conn.TxStatus() != 'I'
}

// retired reports whether the connection is from an earlier generation, and so must not be used again.
func (c *Conn) retired() bool { return c.state.generation != c.pool.database.locator.generation.Load() }

// discard closes the connection and frees its slot in the pool at once.
// pgxpool would keep the slot while pgx waits for a silent server.
func (c *Conn) discard() {
	ctx, cancel := context.WithTimeout(context.Background(), c.pool.pingTimeout())
	defer cancel()
	_ = c.conn.Hijack().Close(ctx)
}
