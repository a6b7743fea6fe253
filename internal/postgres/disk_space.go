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

// isOutOfSpace reports whether the server failed to extend a file. Exceeding a quota or a file size limit has no
// SQLSTATE of its own, so those errors are recognized by the server function that raised them.
func isOutOfSpace(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (e.Code == pgerrcode.DiskFull || slices.Contains([]string{"mdextend", "mdzeroextend"}, e.Routine))
}

// trialOrdersSQL inserts into every table that placing an order inserts into. One row might fit into a page that is
// partly free, so it inserts enough rows to need new pages in all of them.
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
// An empty commit cannot test this, because it writes only to the WAL and succeeds even when the tables' disk is full.
// Real orders cannot either, because an instance that is not ready receives none. So checkSpace inserts trial orders
// and rolls them back. That leaves dead rows, so it is done only after a failure.
func (p *Pool) checkSpace(ctx context.Context) error {
	failures := p.database.spaceFailures.Load()
	if failures == 0 {
		return nil
	}
	var b pgx.Batch
	b.Queue(`BEGIN`) // There is no COMMIT, so Send rolls the transaction back.
	b.Queue(trialOrdersSQL)
	if err := p.Send(ctx, &b); err != nil {
		return fmt.Errorf("the database ran out of disk space, and a trial write still fails: %w", err)
	}
	p.database.spaceFailures.CompareAndSwap(failures, 0)
	return nil
}
