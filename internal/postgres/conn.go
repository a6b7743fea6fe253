package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Conn is one connection, taken from a Pool. It serves one goroutine.
type Conn struct {
	pool *Pool
	conn *pgxpool.Conn
}

// Send runs b in one round trip. A batch is one transaction, unless it starts with BEGIN and so leaves one open.
//
// It ends with the pool's TTL and not with ctx: cancelling would destroy the
// connection, and turn a known outcome into an unknown one.
func (c *Conn) Send(ctx context.Context, b *pgx.Batch) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.pool.ttl)
	defer cancel()
	return c.send(ctx, b)
}

func (c *Conn) send(ctx context.Context, b *pgx.Batch) error {
	return c.conn.SendBatch(ctx, b).Close()
}

// AwaitStandby returns once all that this connection has read is on the synchronous standby, if there is one.
// It must be called outside a transaction.
//
// A commit whose wait for the standby was cut short is visible, yet on one server only. The
// log is replicated in order, so a later commit that does wait vouches for it. Only a
// transaction that wrote to the log waits, and an empty message is the least that one can write.
func (c *Conn) AwaitStandby(ctx context.Context) error {
	return Exec(ctx, c, `SELECT pg_logical_emit_message(true, 'shop', '')`)
}

// Release rolls back an open transaction, and returns the connection to its pool.
func (c *Conn) Release() {
	if conn := c.conn.Conn().PgConn(); !conn.IsClosed() && conn.TxStatus() != 'I' {
		_ = Exec(context.Background(), c, `ROLLBACK`) // if it fails, the pool closes the connection
	}
	c.conn.Release()
}
