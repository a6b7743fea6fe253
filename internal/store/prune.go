package store

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

// A prune changes no count and locks no product, so a sale does not wait for it. It first removes orders with their lines.
// No index finds an order's movements or keys, since each would slow every sale. So it then walks those tables, and removes the
// rows whose order is gone. Every transaction leaves the audit right, by adding what it removes to carried_forward.

// pruneOrdersSQL passes over an order that is being written. It leaves the holdings, so shipped units go on counting toward a limit.
const pruneOrdersSQL = `
	WITH page AS MATERIALIZED (
		SELECT id FROM orders WHERE id > $1::text::uuid ORDER BY id LIMIT 1000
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
	)
	SELECT (SELECT id::text FROM page ORDER BY page.id DESC LIMIT 1), count(*) FROM removed`

// In these two, OFFSET 0 has each order looked up by its index, whatever the planner believes of the tables.
const (
	pruneMovementsSQL = `
		WITH page AS MATERIALIZED (
			SELECT max(id) AS last FROM (SELECT id FROM movements WHERE id > $1::text::bigint ORDER BY id LIMIT 2000) ids
		), removed AS (
			DELETE FROM movements m WHERE id > $1::text::bigint AND id <= (TABLE page)
			   AND order_id IS NOT NULL AND NOT EXISTS (SELECT FROM orders WHERE id = m.order_id OFFSET 0)
			RETURNING sku, kind, change
		), carried AS (
			INSERT INTO carried_forward AS c (sku, available, decremented)
			SELECT sku, sum(change), -sum(change * (kind = 'decrement')::int) FROM removed GROUP BY sku ORDER BY sku
			ON CONFLICT (sku) DO UPDATE SET available = c.available + excluded.available, decremented = c.decremented + excluded.decremented
		)
		SELECT (TABLE page)::text, count(*) FROM removed`
	pruneKeysSQL = `
		WITH page AS MATERIALIZED (
			SELECT max(key) AS last FROM (SELECT key FROM idempotency_keys WHERE key > $1::text ORDER BY key LIMIT 2000) keys
		), removed AS (
			DELETE FROM idempotency_keys k WHERE key > $1::text AND key <= (TABLE page)
			   AND order_id IS NOT NULL AND NOT EXISTS (SELECT FROM orders WHERE id = k.order_id OFFSET 0)
			RETURNING 1
		)
		SELECT (TABLE page), count(*) FROM removed`
)

// pruneHoldingsSQL removes the holdings of no units, which say no more than a missing row does.
const pruneHoldingsSQL = `
	WITH page AS MATERIALIZED (
		SELECT max(customer_id) AS last FROM (SELECT customer_id FROM holdings WHERE customer_id > $1::text ORDER BY customer_id LIMIT 2000) customers
	), removed AS (
		DELETE FROM holdings WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM holdings WHERE customer_id > $1::text AND customer_id <= (TABLE page) AND units = 0 FOR UPDATE SKIP LOCKED))
	)
	SELECT last, 0::bigint FROM page`

// Pruning returns the passes that remove the finished orders to which nothing has happened since a time,
// with all their rows.
func Pruning(before time.Time) []postgres.Pass {
	return []postgres.Pass{
		{Removes: "orders", SQL: pruneOrdersSQL, Start: uuid.Nil.String(), Args: []any{before}},
		{Removes: "movements", SQL: pruneMovementsSQL, Start: "0"},
		{Removes: "idempotency keys", SQL: pruneKeysSQL},
		{SQL: pruneHoldingsSQL},
	}
}

// Prunable counts finished orders.
type Prunable struct{ Confirmed, Cancelled, Expired int64 }

const prunableSQL = `
	SELECT count(*) FILTER (WHERE status = 'confirmed'), count(*) FILTER (WHERE status = 'cancelled'), count(*) FILTER (WHERE status = 'expired')
	FROM orders WHERE finished_at < $1::timestamptz`

// CountPrunable counts the orders that Pruning would remove.
func CountPrunable(ctx context.Context, conn *pgx.Conn, before time.Time) (p Prunable, err error) {
	err = conn.QueryRow(ctx, prunableSQL, before).Scan(&p.Confirmed, &p.Cancelled, &p.Expired)
	return p, err
}
