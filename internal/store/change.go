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

// QueueChange queues the statements that store a change, except for the counts in c.Rows. The transaction must hold the
// row lock of every existing product that the change affects, as it does in Write.
func QueueChange(b *pgx.Batch, c *order.Change) {
	if len(c.Created) > 0 {
		skus := column(c.Created, productSKU)
		b.Queue(disableNameTriggerSQL)
		b.Queue(createProductsSQL, column(c.Created, productJSON))
		b.Queue(initRecreatedProductsSQL, skus)
		b.Queue(regroupRecreatedProductsSQL, skus)
		SKUIndex.queueHashes(b, addHashesSQL, skus)
	}
	if len(c.Edited) > 0 {
		b.Queue(editProductsSQL, column(c.Edited, productSKU), column(c.Edited, productJSON))
	}
	if len(c.Deleted) > 0 {
		b.Queue(deleteProductsSQL, c.Deleted)
		SKUIndex.queueHashes(b, dropHashesSQL, c.Deleted)
	}
	queueRecordInserts(b, c)
	queueHoldingChanges(b, c)
	queueEvents(b, c.Events)
	if len(c.Updated) > 0 {
		queueOrderUpdates(b, c)
	}
}

// createProductsSQL inserts products. It fails with ErrRowsChanged if any of them already exists.
const createProductsSQL = `
	WITH created AS (
		INSERT INTO products (sku, stocked, available, ` + termColumns + `)
		SELECT sku, stocked, stocked, ` + termColumns + `
		FROM unnest($1::text[]) AS given, json_populate_record(NULL::products, given::json)
		ON CONFLICT (sku) DO NOTHING RETURNING sku
	)
	SELECT require_all(count(*), cardinality($1::text[])) FROM created`

// initRecreatedProductsSQL handles new products whose SKU belonged to a deleted product. It makes the shelf version
// continue from the deleted product's. It also clears the limit group that carried_forward remembers for the SKU. The
// service never reads that column: only migration 16 does, to fill in the groups of existing holdings.
//
// It is separate from createProductsSQL because it needs a new snapshot. The insert may have waited for a concurrent
// deletion to commit, and the insert's own snapshot would not show that deletion.
const initRecreatedProductsSQL = `
	WITH former AS (
		UPDATE carried_forward SET limit_group = NULL WHERE sku = ANY ($1::text[]) RETURNING sku, shelf_version
	)
	UPDATE products p SET shelf_version = (former.shelf_version + 1) % ` + shelfVersionModulus + `
	FROM former WHERE p.sku = ANY (ARRAY[former.sku])`

func productSKU(p stock.Product) string { return p.SKU }

const editProductsSQL = `
	UPDATE products p SET
		(` + termColumns + `) = (
			SELECT ` + termColumns + ` FROM json_populate_record(NULL::products, given.product::json)),
		version = p.version + 1, revision = p.revision + 1
	FROM unnest($1::text[], $2::text[]) AS given (sku, product)
	WHERE p.sku = ANY (ARRAY[given.sku])`

// deleteProductsSQL does not delete the products' movements, because movements have no index on the SKU. Instead it
// adds the negated counts to carried_forward, so that the audit's totals for the SKU are zero.
const deleteProductsSQL = `
	WITH deleted AS (DELETE FROM products WHERE sku = ANY ($1::text[]) RETURNING *)
	INSERT INTO carried_forward AS c (sku, stocked, available, shipped, decremented, limit_group, shelf_version)
	SELECT sku, -stocked, -available, -shipped, -decremented, limit_group, shelf_version FROM deleted ORDER BY sku
	ON CONFLICT (sku) DO UPDATE SET
		stocked = c.stocked + excluded.stocked, available = c.available + excluded.available,
		shipped = c.shipped + excluded.shipped, decremented = c.decremented + excluded.decremented,
		limit_group = excluded.limit_group, shelf_version = excluded.shelf_version`

// insertRecordsSQL inserts a change's orders, movements, order lines and idempotency keys. The lines of a new order are
// derived from its movements of the kind 'reserve'.
//
// An idempotency key is unique across products, so no product's lock protects it. A duplicate must abort the whole
// write. With ON CONFLICT DO NOTHING, a repeated request would reserve its units twice.
const insertRecordsSQL = `
	WITH placed AS (
		INSERT INTO orders (id, customer_id, status, created_at, expires_at, reference)
		SELECT unnest(@order_ids::uuid[]) AS id,
		       unnest(@customer_ids::text[]) AS customer_id,
		       'reserved' AS status,
		       @created_at::timestamptz AS created_at,
		       unnest(@expires_at::timestamptz[]) AS expires_at,
		       nullif(unnest(@references::text[]), '') AS reference
	), moved AS (
		INSERT INTO movements (sku, kind, change, order_id)
		SELECT unnest(@movement_skus::text[]) AS sku,
		       unnest(@movement_kinds::text[])::movement_kind AS kind,
		       unnest(@movement_changes::bigint[]) AS change,
		       unnest(@movement_order_ids::uuid[]) AS order_id
		RETURNING sku, kind, change, order_id
	), lines AS (
		INSERT INTO order_items (order_id, sku, quantity)
		SELECT order_id, sku, -change FROM moved WHERE kind = 'reserve'
	)
	INSERT INTO idempotency_keys (key, request_hash, order_id)
	SELECT unnest(@idempotency_keys::text[]) AS key,
	       unnest(@request_hashes::bytea[]) AS request_hash,
	       unnest(@request_order_ids::uuid[]) AS order_id`

var insertRecordsStatement = newNamedStatement(insertRecordsSQL)

func queueRecordInserts(b *pgx.Batch, c *order.Change) {
	// All the orders of one change are created at the same time.
	var createdAt time.Time
	if len(c.Placed) > 0 {
		createdAt = c.Placed[0].CreatedAt
	}

	// Sorting keeps two batches that share idempotency keys from deadlocking.
	idempotencyKeys := slices.Sorted(maps.Keys(c.IdempotencyKeys))
	requestHash := func(idempotencyKey string) []byte {
		record := c.IdempotencyKeys[idempotencyKey]
		return record.RequestHash[:]
	}
	orderID := func(idempotencyKey string) pgtype.UUID {
		return uuidOrNull(c.IdempotencyKeys[idempotencyKey].OrderID)
	}

	insertRecordsStatement.queue(b, pgx.NamedArgs{
		"order_ids":    column(c.Placed, func(o order.Order) pgtype.UUID { return uuidOrNull(o.ID) }),
		"customer_ids": column(c.Placed, func(o order.Order) string { return o.CustomerID }),
		"created_at":   createdAt,
		"expires_at":   column(c.Placed, func(o order.Order) time.Time { return o.ExpiresAt }),
		"references":   column(c.Placed, func(o order.Order) string { return string(o.Reference) }),

		"movement_skus":      column(c.Movements, func(m order.Movement) string { return m.SKU }),
		"movement_kinds":     column(c.Movements, func(m order.Movement) string { return m.Kind }),
		"movement_changes":   column(c.Movements, func(m order.Movement) int64 { return m.Change }),
		"movement_order_ids": column(c.Movements, func(m order.Movement) pgtype.UUID { return uuidOrNull(m.OrderID) }),

		"idempotency_keys":  column(idempotencyKeys, func(idempotencyKey string) string { return idempotencyKey }),
		"request_hashes":    column(idempotencyKeys, requestHash),
		"request_order_ids": column(idempotencyKeys, orderID),
	})
}

const (
	// shortLockTimeoutSQL limits each wait for a row lock to 20 ms.
	shortLockTimeoutSQL = `SELECT set_config('lock_timeout', '20', true)`
	// updateOrdersSQL fails with ErrRowsChanged if a prune has removed an order since the read. That can happen because
	// a prune locks no product.
	updateOrdersSQL = `
		WITH updated AS (
			UPDATE orders o SET status = u.status::order_status, created_at = u.created_at, expires_at = u.expires_at,
				confirmed_at = u.confirmed_at, cancelled_at = u.cancelled_at,
				first_shipped_at = u.first_shipped_at, shipped_at = u.shipped_at, finished_at = u.finished_at
			FROM unnest(@ids::uuid[], @statuses::text[], @created_at::timestamptz[],
			            @expires_at::timestamptz[], @confirmed_at::timestamptz[], @cancelled_at::timestamptz[],
			            @first_shipped_at::timestamptz[], @shipped_at::timestamptz[], @finished_at::timestamptz[])
			     AS u (id, status, created_at,
			           expires_at, confirmed_at, cancelled_at,
			           first_shipped_at, shipped_at, finished_at)
			WHERE o.id = ANY (ARRAY[u.id]) RETURNING 1
		)
		SELECT require_all(count(*), cardinality(@ids::uuid[])) FROM updated`
	saveLinesSQL = `
		INSERT INTO order_items (order_id, sku, quantity, returned, shipped)
		SELECT * FROM unnest($1::uuid[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[])
		ON CONFLICT (order_id, sku) DO UPDATE
		SET quantity = excluded.quantity, returned = excluded.returned, shipped = excluded.shipped`
	dropLinesSQL = `
		DELETE FROM order_items i USING unnest($1::uuid[], $2::text[]) AS dropped (order_id, sku)
		WHERE i.order_id = ANY (ARRAY[dropped.order_id]) AND i.sku = ANY (ARRAY[dropped.sku])`
)

var updateOrdersStatement = newNamedStatement(updateOrdersSQL)

func queueOrderUpdates(b *pgx.Batch, c *order.Change) {
	// This transaction holds the products' row locks, so only a prune or a transaction from outside the service can
	// hold an order's row lock. The timeout is short because waiting would block every sale of these products.
	b.Queue(shortLockTimeoutSQL)
	optionalTimes := func(field func(order.Order) *time.Time) pgtype.FlatArray[pgtype.Timestamptz] {
		return column(c.Updated, func(o order.Order) pgtype.Timestamptz { return timeOrNull(field(o)) })
	}
	updateOrdersStatement.queue(b, pgx.NamedArgs{
		"ids":              column(c.Updated, func(o order.Order) pgtype.UUID { return uuidOrNull(o.ID) }),
		"statuses":         column(c.Updated, func(o order.Order) string { return string(o.Status) }),
		"created_at":       column(c.Updated, func(o order.Order) time.Time { return o.CreatedAt }),
		"expires_at":       column(c.Updated, func(o order.Order) time.Time { return o.ExpiresAt }),
		"confirmed_at":     optionalTimes(func(o order.Order) *time.Time { return o.ConfirmedAt }),
		"cancelled_at":     optionalTimes(func(o order.Order) *time.Time { return o.CancelledAt }),
		"first_shipped_at": optionalTimes(func(o order.Order) *time.Time { return o.FirstShippedAt }),
		"shipped_at":       optionalTimes(func(o order.Order) *time.Time { return o.ShippedAt }),
		"finished_at":      optionalTimes(func(o order.Order) *time.Time { return o.FinishedAt }),
	})

	orderID := func(l order.Line) pgtype.UUID { return uuidOrNull(l.OrderID) }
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
