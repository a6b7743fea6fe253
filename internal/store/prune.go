package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/postgres"
)

// A prune changes no stock count and locks no product, so a sale does not wait for it.
//
// It first removes orders with their lines. Movements and idempotency keys have no index on the order id, because such
// an index would slow every sale. So the prune then scans those tables, and removes the rows whose order is gone. The
// table prune_backlog records the highest id of the removed orders until those scans have finished, so the next prune
// can complete an interrupted one. Every transaction adds the totals of what it removes to carried_forward, so the
// audit still balances.
//
// Each statement is the SQL of a postgres.PagedDelete, and none gets slower as its table grows. The first three read at
// most 20,000 rows after the cursor, and their page consists of the first candidates for removal among those rows. A
// page that is not full also includes the 20,000th row, so the cursor advances even if there is nothing to remove.

// pruneOrdersSQL skips an order that another transaction has locked. It does not change the holdings, so shipped units
// still count toward a customer's limit.
const pruneOrdersSQL = `
	WITH page AS MATERIALIZED (
		SELECT id FROM (
			SELECT id, finished_at, row_number() OVER (ORDER BY id) AS n
			FROM orders WHERE id > $1::text::uuid ORDER BY id LIMIT 20000
		) next_rows WHERE finished_at < $2::timestamptz OR n = 20000 ORDER BY id LIMIT 1000
	), removed AS (
		DELETE FROM orders WHERE id = ANY (ARRAY(
			SELECT id FROM orders WHERE id = ANY (ARRAY(TABLE page)) AND finished_at < $2::timestamptz
			FOR UPDATE SKIP LOCKED))
		RETURNING id, status
	), lines AS (
		DELETE FROM order_items WHERE order_id = ANY (ARRAY(SELECT id FROM removed)) RETURNING order_id, sku, quantity
	), carried AS (
		INSERT INTO carried_forward AS c (sku, shipped, held_units)
		SELECT sku, sum(quantity), sum(quantity) FROM lines
		WHERE (order_id IN (SELECT id FROM removed WHERE status = 'confirmed')) IS TRUE GROUP BY sku ORDER BY sku
		ON CONFLICT (sku) DO UPDATE
		SET shipped = c.shipped + excluded.shipped, held_units = c.held_units + excluded.held_units
	), noted AS (
		INSERT INTO prune_backlog (last_order) SELECT id FROM removed ORDER BY id DESC LIMIT 1 ON CONFLICT DO NOTHING
	)
	SELECT (SELECT id::text FROM page ORDER BY page.id DESC LIMIT 1), count(*) FROM removed`

// In the next three statements, $2 is the highest order id in prune_backlog. If $2 is null, they read nothing.
const (
	pruneMovementsSQL = `
		WITH page AS MATERIALIZED (
			SELECT id FROM (
				SELECT id, order_id, row_number() OVER (ORDER BY id) AS n
				FROM movements WHERE $2::uuid IS NOT NULL AND id > $1::text::bigint ORDER BY id LIMIT 20000
			) next_rows WHERE order_id <= $2::uuid OR n = 20000 ORDER BY id LIMIT 2000
		), removed AS (
			DELETE FROM movements m WHERE id = ANY (ARRAY(TABLE page))
			   AND order_id IS NOT NULL AND NOT EXISTS (SELECT FROM orders WHERE id = m.order_id OFFSET 0)
			RETURNING sku, kind, change
		), carried AS (
			INSERT INTO carried_forward AS c (sku, available, decremented)
			SELECT sku, sum(change), -sum(change * (kind = 'decrement')::int) FROM removed GROUP BY sku ORDER BY sku
			ON CONFLICT (sku) DO UPDATE
			SET available = c.available + excluded.available, decremented = c.decremented + excluded.decremented
		)
		SELECT (SELECT max(id) FROM page)::text, count(*) FROM removed`
	pruneIdempotencyKeysSQL = `
		WITH page AS MATERIALIZED (
			SELECT key FROM (
				SELECT key, order_id, row_number() OVER (ORDER BY key) AS n
				FROM idempotency_keys WHERE $2::uuid IS NOT NULL AND key > $1::text ORDER BY key LIMIT 20000
			) next_rows WHERE order_id <= $2::uuid OR n = 20000 ORDER BY key LIMIT 2000
		), removed AS (
			DELETE FROM idempotency_keys k WHERE key = ANY (ARRAY(TABLE page))
			   AND order_id IS NOT NULL AND NOT EXISTS (SELECT FROM orders WHERE id = k.order_id OFFSET 0)
			RETURNING 1
		)
		SELECT (SELECT max(key) FROM page), count(*) FROM removed`
	// pruneHoldingsSQL removes the holdings of zero units, which mean the same as a missing row.
	// Its cursor is a SKU and a customer id with a tab between them. Neither can contain a tab.
	pruneHoldingsSQL = `
		WITH page AS MATERIALIZED (
			SELECT ctid, sku, customer_id, units FROM holdings
			WHERE $2::uuid IS NOT NULL
			  AND (sku, customer_id) > (split_part($1::text, E'\t', 1), split_part($1::text, E'\t', 2))
			ORDER BY sku, customer_id LIMIT 5000
		), removed AS (
			DELETE FROM holdings WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM holdings WHERE ctid = ANY (ARRAY(SELECT ctid FROM page WHERE units = 0)) AND units = 0
				FOR UPDATE SKIP LOCKED))
			RETURNING 1
		)
		SELECT (SELECT sku || E'\t' || customer_id FROM page ORDER BY sku DESC, customer_id DESC LIMIT 1), count(*)
		FROM removed`
)

// Prune removes the orders that finished before the given time, with their lines, movements and idempotency keys. It
// also removes holdings of zero units. Prune makes one pass over each table, and calls run to execute each pass.
func Prune(ctx context.Context, pool *postgres.Pool, before time.Time, run func(postgres.PagedDelete) error) error {
	err := run(postgres.PagedDelete{
		Label: "orders",
		SQL:   pruneOrdersSQL,
		Start: uuid.Nil.String(),
		Args:  []any{before},
	})
	if err != nil {
		return err
	}

	// Only the backlog rows that are read here are deleted at the end. A concurrent prune may add more, and the passes
	// below may miss the rows of its orders.
	backlog, err := postgres.QueryAll(ctx, pool, pgx.RowTo[pgtype.UUID],
		`SELECT last_order FROM prune_backlog ORDER BY last_order DESC`)
	if err != nil {
		return err
	}
	var lastOrder pgtype.UUID
	if len(backlog) > 0 {
		lastOrder = backlog[0]
	}
	for _, pass := range []postgres.PagedDelete{
		{Label: "movements", SQL: pruneMovementsSQL, Start: "0", Args: []any{lastOrder}},
		{Label: "idempotency keys", SQL: pruneIdempotencyKeysSQL, Args: []any{lastOrder}},
		{SQL: pruneHoldingsSQL, Args: []any{lastOrder}},
	} {
		if err := run(pass); err != nil {
			return err
		}
	}
	return postgres.Exec(ctx, pool, `DELETE FROM prune_backlog WHERE last_order = ANY ($1::uuid[])`, backlog)
}

// PrunableOrders holds the number of orders that a prune would remove, by status.
type PrunableOrders struct{ Confirmed, Cancelled, Expired int64 }

const prunableSQL = `
	SELECT count(*) FILTER (WHERE status = 'confirmed'),
	       count(*) FILTER (WHERE status = 'cancelled'),
	       count(*) FILTER (WHERE status = 'expired')
	FROM orders WHERE finished_at < $1::timestamptz`

// CountPrunable counts the orders that Prune would remove.
func CountPrunable(ctx context.Context, conn *pgx.Conn, before time.Time) (p PrunableOrders, err error) {
	err = conn.QueryRow(ctx, prunableSQL, before).Scan(&p.Confirmed, &p.Cancelled, &p.Expired)
	return p, err
}
