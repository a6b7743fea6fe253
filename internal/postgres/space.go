package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// outOfSpace reports whether a file could not grow. A quota or a limit on a file's size has no code of its own.
func outOfSpace(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == pgerrcode.DiskFull || slices.Contains([]string{"mdextend", "mdzeroextend"}, e.Routine))
}

// trialOrdersSQL writes to each table that an order does. One row might fit into
// a page that is partly free, so it writes enough to need new pages in all of them.
const trialOrdersSQL = `
	WITH trial AS MATERIALIZED (SELECT md5(random()::text || n)::uuid AS id FROM generate_series(1, 300) AS n),
	placed AS (
		INSERT INTO orders (id, customer_id, status, created_at, expires_at)
		SELECT id, id::text, 'reserved', now(), now() FROM trial),
	lines AS (INSERT INTO order_items (order_id, sku, quantity) SELECT id, id::text, 1 FROM trial),
	moved AS (INSERT INTO movements (sku, kind, change, order_id) SELECT id::text, 'reserve', -1, id FROM trial),
	held AS (INSERT INTO holdings SELECT id::text, id::text, 1 FROM trial),
	keyed AS (
		INSERT INTO idempotency_keys (key, request_hash, order_id)
		SELECT id::text, uuid_send(id), id FROM trial)
	INSERT INTO event_writes (skus, events) SELECT ARRAY[id::text], ARRAY[id::text] FROM trial`

// checkSpace fails if a statement of any pool has run out of disk space, and orders still cannot be written.
//
// A commit that writes only to the WAL passes on a full disk, and an unready instance gets no orders that would show
// the recovery. So checkSpace writes trial orders and rolls them back. That leaves dead rows, so it is done only
// after a failure.
func (p *Pool) checkSpace(ctx context.Context) error {
	failures := p.database.spaceFailures.Load()
	if failures == 0 {
		return nil
	}
	var b pgx.Batch
	b.Queue(`BEGIN`) // Send rolls back what is left open
	b.Queue(trialOrdersSQL)
	if err := p.Send(ctx, &b); err != nil {
		return fmt.Errorf("the database ran out of disk space, and a trial write still fails: %w", err)
	}
	p.database.spaceFailures.CompareAndSwap(failures, 0)
	return nil
}
