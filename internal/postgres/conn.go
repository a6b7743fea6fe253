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

// A Conn is one connection, acquired from a Pool. It is not safe for concurrent use.
type Conn struct {
	pool  *Pool
	conn  *pgxpool.Conn
	state *connState
	// serverStartTime identifies the server that ran this Conn's first transaction. It is set only behind a pooler.
	serverStartTime string
}

// A connState is the state that a connection keeps from one Acquire to the next. It is stored in the connection's
// CustomData, under connStateName.
type connState struct {
	// generation is the value of primaryLocator.generation when the connection was opened.
	generation   uint64
	behindPooler bool
	lastUsed     time.Time
	// standbyWaitCancelled says that a commit of the current batch stopped waiting for the standby.
	standbyWaitCancelled bool
}

const connStateName = "shop"

// These are not errors from the server, so IsRolledBack treats the outcome as unknown.
var (
	errUnreplicated  = errors.New("the wait for the synchronous standby was cancelled, so it may not have the commit")
	errServerChanged = errors.New("the pooler has moved to another server")
)

// onNotice detects that a commit's wait for the synchronous standby was cancelled. PostgreSQL then sends only a
// warning, and reports the commit as successful. The warning has no SQLSTATE of its own and its text depends on the
// server's language, so it is recognized by the server function that raised it.
func (s *connState) onNotice(_ *pgconn.PgConn, n *pgconn.Notice) {
	if n.Routine == "SyncRepWaitForLSN" {
		s.standbyWaitCancelled = true
	}
}

// Send runs b in one round trip. Outside a transaction, the batch is a transaction of its own. A BEGIN in the batch
// opens a transaction that lasts until a COMMIT or ROLLBACK, in this batch or a later one. If Send fails, the caller
// must roll back any open transaction or release the connection.
//
// Send fails after the pool's timeout, and ignores the cancellation of ctx. Cancelling a query would close the
// connection, and leave the outcome of a commit unknown.
func (c *Conn) Send(ctx context.Context, b *pgx.Batch) error {
	return c.send(context.WithoutCancel(ctx), c.pool.timeout, b)
}

func (c *Conn) send(ctx context.Context, timeout time.Duration, b *pgx.Batch) error {
	c.state.standbyWaitCancelled = false
	err := c.runExchange(ctx, timeout, func(ctx context.Context) error {
		if c.state.behindPooler {
			return c.sendThroughPooler(ctx, b)
		}
		return c.conn.SendBatch(ctx, b).Close()
	})
	if c.state.standbyWaitCancelled {
		return errUnreplicated
	}
	return WithDetail(err)
}

// sendThroughPooler sends b, and checks that it ran on a primary, and on the same server as this Conn's earlier
// batches. A direct connection needs no such check, because it dies with its server.
func (c *Conn) sendThroughPooler(ctx context.Context, b *pgx.Batch) error {
	server := serverInfo{startTime: c.serverStartTime}
	wasOpen := c.inTransaction()
	err := c.conn.SendBatch(ctx, c.pool.withTransactionSettings(b, wasOpen, &server)).Close()
	if err != nil {
		callerOwnsTransaction := wasOpen || startsWith(b.QueuedQueries[0].SQL, "BEGIN")
		if !callerOwnsTransaction && c.inTransaction() {
			// withTransactionSettings began this transaction, so the caller will not roll it back.
			_, _ = c.conn.Exec(ctx, `ROLLBACK`)
		}
		return err
	}
	switch {
	case server.readOnly:
		return errNotPrimary
	case c.serverStartTime != "" && c.serverStartTime != server.startTime:
		return errServerChanged
	}
	c.serverStartTime = server.startTime
	return nil
}

func (c *Conn) ping(ctx context.Context) error {
	return c.runExchange(ctx, c.pool.pingTimeout(), c.conn.Ping)
}

// runExchange runs one round trip with a timeout. If the connection turns out to be dead or read-only, runExchange
// retires all connections. Cancelling ctx also closes the connection, but retires no others, because the server may be
// healthy.
func (c *Conn) runExchange(ctx context.Context, timeout time.Duration, exchange func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := exchange(bounded)
	c.state.lastUsed = time.Now()
	if err == nil {
		return nil
	}
	if isOutOfSpace(err) {
		c.pool.database.spaceFailures.Add(1)
	}
	dead := c.conn.Conn().IsClosed() && ctx.Err() == nil
	if dead || SQLState(err) == pgerrcode.ReadOnlySQLTransaction || errors.Is(err, errNotPrimary) {
		c.pool.database.locator.retire(c.state.generation)
	}
	return err
}

// emptyCommitSQL makes the smallest possible write to the WAL.
// Only a transaction that wrote to the WAL waits for the standby.
const emptyCommitSQL = `SELECT pg_logical_emit_message(true, 'shop', '')`

// AwaitStandby returns once everything that this connection has read is on the synchronous standby, if there is one. It
// must be called outside a transaction.
//
// A commit whose wait for the standby was cancelled is visible, although only the primary has it. So AwaitStandby makes
// an empty commit. The WAL is replicated in order, so once that commit has reached the standby, all earlier commits
// have too.
func (c *Conn) AwaitStandby(ctx context.Context) error { return Exec(ctx, c, emptyCommitSQL) }

// MakeCommitAwaitStandby is AwaitStandby for an open transaction. The transaction's commit then waits for the standby,
// even if the transaction writes nothing else.
func (c *Conn) MakeCommitAwaitStandby(ctx context.Context) error { return Exec(ctx, c, emptyCommitSQL) }

// Release rolls back an open transaction, and returns the connection to its pool.
func (c *Conn) Release() {
	if c.inTransaction() && !c.isRetired() {
		_ = Exec(context.Background(), c, `ROLLBACK`)
	}
	if c.conn.Conn().IsClosed() || c.inTransaction() || c.isRetired() {
		c.discard()
		return
	}
	c.conn.Release()
}

func (c *Conn) inTransaction() bool {
	conn := c.conn.Conn().PgConn()
	return !conn.IsClosed() && conn.TxStatus() != 'I' // 'I' means idle, outside any transaction.
}

// isRetired reports whether the connection is from an earlier generation, and so must not be used again.
func (c *Conn) isRetired() bool {
	return c.state.generation != c.pool.database.locator.generation.Load()
}

// discard closes the connection and frees its slot in the pool at once.
// pgxpool would keep the slot while pgx waits for an unresponsive server.
func (c *Conn) discard() {
	ctx, cancel := context.WithTimeout(context.Background(), c.pool.pingTimeout())
	defer cancel()
	_ = c.conn.Hijack().Close(ctx)
}
