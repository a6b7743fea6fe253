package store

import (
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/order"
	"shop/internal/stock"
)

// QueueChange queues the statements that store all of a change except its Rows.
// The transaction must hold the row lock of every stored product that the change names, as it does in Write.
func QueueChange(b *pgx.Batch, c *order.Change) {
	if len(c.Created) > 0 {
		skus := column(c.Created, productSKU)
		b.Queue(indexesNamesSQL)
		b.Queue(createProductsSQL, column(c.Created, productJSON))
		b.Queue(resumeProductsSQL, skus)
		b.Queue(listRecreatedSQL, skus)
		SKUs.queueHashes(b, addHashesSQL, skus)
	}
	if len(c.Edited) > 0 {
		b.Queue(editProductsSQL, column(c.Edited, productSKU), column(c.Edited, productJSON))
	}
	if len(c.Deleted) > 0 {
		b.Queue(deleteProductsSQL, c.Deleted)
		SKUs.queueHashes(b, dropHashesSQL, c.Deleted)
	}
	queueRecords(b, c)
	queueHoldingChanges(b, c)
	queueEvents(b, c.Events)
	if len(c.Updated) > 0 {
		queueUpdates(b, c)
	}
}

// createProductsSQL fails as the fencing check does if any of the products exists.
const createProductsSQL = `
	WITH created AS (
		INSERT INTO products (sku, stocked, available, ` + termColumns + `)
		SELECT sku, stocked, stocked, ` + termColumns + `
		FROM unnest($1::text[]) AS given, json_populate_record(NULL::products, given::json)
		ON CONFLICT (sku) DO NOTHING RETURNING sku
	)
	SELECT require_all(count(*), cardinality($1::text[])) FROM created`

// resumeProductsSQL is for a SKU that was deleted and is created again. The SKU leaves its old limit group,
// and its shelf version continues from the old value.
// It is a statement of its own, so that it sees a deletion for which the insert had to wait.
const resumeProductsSQL = `
	WITH former AS (
		UPDATE carried_forward SET limit_group = NULL WHERE sku = ANY ($1::text[]) RETURNING sku, shelf_version
	)
	UPDATE products p SET shelf_version = (former.shelf_version + 1) % ` + shelfVersions + `
	FROM former WHERE p.sku = ANY (ARRAY[former.sku])`

func productSKU(p stock.Product) string { return p.SKU }

const editProductsSQL = `
	UPDATE products p SET
		(` + termColumns + `) = (
			SELECT ` + termColumns + ` FROM json_populate_record(NULL::products, given.product::json)),
		version = p.version + 1, revision = p.revision + 1
	FROM unnest($1::text[], $2::text[]) AS given (sku, product)
	WHERE p.sku = ANY (ARRAY[given.sku])`

// deleteProductsSQL leaves the products' movements, because no index finds movements by SKU.
// It carries forward the negated counts, so that the audit's totals are zero.
const deleteProductsSQL = `
	WITH deleted AS (DELETE FROM products WHERE sku = ANY ($1::text[]) RETURNING *)
	INSERT INTO carried_forward AS c (sku, stocked, available, shipped, decremented, limit_group, shelf_version)
	SELECT sku, -stocked, -available, -shipped, -decremented, limit_group, shelf_version FROM deleted ORDER BY sku
	ON CONFLICT (sku) DO UPDATE SET
		stocked = c.stocked + excluded.stocked, available = c.available + excluded.available,
		shipped = c.shipped + excluded.shipped, decremented = c.decremented + excluded.decremented,
		limit_group = excluded.limit_group, shelf_version = excluded.shelf_version`

// recordsSQL inserts a change's orders, movements, lines and idempotency keys.
// The lines of a new order are its movements of the kind 'reserve'.
//
// An idempotency key is unique across products, so no product's lock covers it. A clash must abort
// the whole write: ON CONFLICT DO NOTHING would take two units for one order.
const recordsSQL = `
	WITH placed AS (
		INSERT INTO orders (id, customer_id, status, created_at, expires_at, reference)
		SELECT unnest($1::uuid[]) AS id,
		       unnest($2::text[]) AS customer_id,
		       'reserved' AS status,
		       $3::timestamptz AS created_at,
		       unnest($4::timestamptz[]) AS expires_at,
		       nullif(unnest($5::text[]), '') AS reference
	), moved AS (
		INSERT INTO movements (sku, kind, change, order_id)
		SELECT unnest($6::text[]) AS sku,
		       unnest($7::text[])::movement_kind AS kind,
		       unnest($8::bigint[]) AS change,
		       unnest($9::uuid[]) AS order_id
		RETURNING sku, kind, change, order_id
	), lines AS (
		INSERT INTO order_items (order_id, sku, quantity)
		SELECT order_id, sku, -change FROM moved WHERE kind = 'reserve'
	)
	INSERT INTO idempotency_keys (key, request_hash, order_id)
	SELECT unnest($10::text[]) AS key,
	       unnest($11::bytea[]) AS request_hash,
	       unnest($12::uuid[]) AS order_id`

func queueRecords(b *pgx.Batch, c *order.Change) {
	var created time.Time
	if len(c.Placed) > 0 {
		created = c.Placed[0].CreatedAt
	}

	// Sorting keeps two batches that share idempotency keys from deadlocking.
	idempotencyKeys := slices.Sorted(maps.Keys(c.IdempotencyKeys))
	requestHash := func(idempotencyKey string) []byte {
		record := c.IdempotencyKeys[idempotencyKey]
		return record.RequestHash[:]
	}
	orderID := func(idempotencyKey string) pgtype.UUID {
		return orNull(c.IdempotencyKeys[idempotencyKey].OrderID)
	}

	b.Queue(recordsSQL,
		column(c.Placed, func(o order.Order) pgtype.UUID { return orNull(o.ID) }),
		column(c.Placed, func(o order.Order) string { return o.CustomerID }),
		created,
		column(c.Placed, func(o order.Order) time.Time { return o.ExpiresAt }),
		column(c.Placed, func(o order.Order) string { return string(o.Reference) }),

		column(c.Movements, func(m order.Movement) string { return m.SKU }),
		column(c.Movements, func(m order.Movement) string { return m.Kind }),
		column(c.Movements, func(m order.Movement) int64 { return m.Change }),
		column(c.Movements, func(m order.Movement) pgtype.UUID { return orNull(m.OrderID) }),

		column(idempotencyKeys, func(idempotencyKey string) string { return idempotencyKey }),
		column(idempotencyKeys, requestHash),
		column(idempotencyKeys, orderID))
}

const (
	// briefTimeoutSQL limits each wait for a row lock to 20 ms.
	briefTimeoutSQL = `SELECT set_config('lock_timeout', '20', true)`
	// updateOrdersSQL fails as the fencing check does if a prune has removed an order since the read.
	// That can happen because a prune locks no product.
	updateOrdersSQL = `
		WITH updated AS (
			UPDATE orders o SET status = u.status::order_status, created_at = u.created_at, expires_at = u.expires_at,
				confirmed_at = u.confirmed_at, cancelled_at = u.cancelled_at,
				first_shipped_at = u.first_shipped_at, shipped_at = u.shipped_at, finished_at = u.finished_at
			FROM unnest($1::uuid[], $2::text[], $3::timestamptz[], $4::timestamptz[], $5::timestamptz[],
			            $6::timestamptz[], $7::timestamptz[], $8::timestamptz[], $9::timestamptz[])
			     AS u (id, status, created_at, expires_at, confirmed_at,
			           cancelled_at, first_shipped_at, shipped_at, finished_at)
			WHERE o.id = ANY (ARRAY[u.id]) RETURNING 1
		)
		SELECT require_all(count(*), cardinality($1::uuid[])) FROM updated`
	saveLinesSQL = `
		INSERT INTO order_items (order_id, sku, quantity, returned, shipped)
		SELECT * FROM unnest($1::uuid[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[])
		ON CONFLICT (order_id, sku) DO UPDATE
		SET quantity = excluded.quantity, returned = excluded.returned, shipped = excluded.shipped`
	dropLinesSQL = `
		DELETE FROM order_items i USING unnest($1::uuid[], $2::text[]) AS dropped (order_id, sku)
		WHERE i.order_id = ANY (ARRAY[dropped.order_id]) AND i.sku = ANY (ARRAY[dropped.sku])`
)

func queueUpdates(b *pgx.Batch, c *order.Change) {
	// The products' rows are locked, so only a transaction from outside the service can hold an order's row lock.
	// Such a transaction is not worth waiting for.
	b.Queue(briefTimeoutSQL)
	b.Queue(updateOrdersSQL,
		column(c.Updated, func(o order.Order) pgtype.UUID { return orNull(o.ID) }),
		column(c.Updated, func(o order.Order) string { return string(o.Status) }),
		column(c.Updated, func(o order.Order) time.Time { return o.CreatedAt }),
		column(c.Updated, func(o order.Order) time.Time { return o.ExpiresAt }),
		column(c.Updated, func(o order.Order) pgtype.Timestamptz { return timeOrNull(o.ConfirmedAt) }),
		column(c.Updated, func(o order.Order) pgtype.Timestamptz { return timeOrNull(o.CancelledAt) }),
		column(c.Updated, func(o order.Order) pgtype.Timestamptz { return timeOrNull(o.FirstShippedAt) }),
		column(c.Updated, func(o order.Order) pgtype.Timestamptz { return timeOrNull(o.ShippedAt) }),
		column(c.Updated, func(o order.Order) pgtype.Timestamptz { return timeOrNull(o.FinishedAt) }))

	orderID := func(l order.Line) pgtype.UUID { return orNull(l.OrderID) }
	sku := func(l order.Line) string { return l.SKU }
	if len(c.SavedLines) > 0 {
		b.Queue(saveLinesSQL, column(c.SavedLines, orderID), column(c.SavedLines, sku),
			column(c.SavedLines, func(l order.Line) int64 { return l.Quantity }),
			column(c.SavedLines, func(l order.Line) int64 { return l.Returned }),
			column(c.SavedLines, func(l order.Line) int64 { return l.Shipped }))
	}
	if len(c.DroppedLines) > 0 {
		b.Queue(dropLinesSQL, column(c.DroppedLines, orderID), column(c.DroppedLines, sku))
	}
}
