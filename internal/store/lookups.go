package store

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
)

// The reads in this file lock nothing, except ReadProducts with forUpdate.
// A returned map has no entry for a product or an order that does not exist.

// Products reads products by SKU.
func (s *Store) Products(ctx context.Context, skus []string) (map[string]stock.Product, error) {
	return ReadProducts(ctx, s.lookupPool, skus, false)
}

// ReadProducts is like Products, but uses the given pool or connection. With forUpdate, it locks the rows.
func ReadProducts(
	ctx context.Context, db postgres.Sender, skus []string, forUpdate bool,
) (map[string]stock.Product, error) {
	sql := `SELECT ` + productColumns + ` FROM products WHERE sku = ANY ($1::text[]) ORDER BY sku`
	if forUpdate {
		sql += ` FOR UPDATE`
	}
	products, err := postgres.QueryAll(ctx, db, scanProduct, sql, skus)
	bySKU := make(map[string]stock.Product, len(products))
	for _, p := range products {
		bySKU[p.SKU] = p
	}
	return bySKU, err
}

// Orders reads orders by id. An overdue order is returned as expired.
func (s *Store) Orders(ctx context.Context, ids []uuid.UUID) (map[uuid.UUID]order.Order, error) {
	var b pgx.Batch
	byID := make(map[uuid.UUID]order.Order, len(ids))
	b.Queue(ordersSQL, column(ids, uuidOrNull)).Query(func(rows pgx.Rows) error {
		stored, now, err := scanOrders(rows)
		for _, o := range stored {
			byID[o.ID] = o.At(now)
		}
		return err
	})
	return byID, s.lookupPool.Send(ctx, &b)
}

// OrderLockKeys reads the lock keys of each order's products.
func (s *Store) OrderLockKeys(ctx context.Context, ids []uuid.UUID) (map[uuid.UUID][]stock.LockKey, error) {
	const sql = `SELECT order_id, sku FROM order_items WHERE order_id = ANY ($1::uuid[])`
	return readOrderLockKeys(ctx, s.lookupPool, sql, column(ids, uuidOrNull))
}

// overdueSQL reads a page of the oldest overdue orders and a page of the newest, so that a large backlog does not delay
// the orders that become overdue later. $1 lists the orders to skip, and $2 the SKUs to skip.
const overdueSQL = `
	WITH due AS NOT MATERIALIZED (
		SELECT id, expires_at FROM orders
		WHERE status = 'reserved' AND expires_at <= statement_timestamp() AND id NOT IN (SELECT unnest($1::uuid[]))
		  AND (cardinality($2::text[]) = 0
		       OR (SELECT bool_and(sku NOT IN (SELECT unnest($2::text[]))) FROM order_items WHERE order_id = id))
	)
	SELECT id, sku
	FROM (
		(TABLE due ORDER BY expires_at, id LIMIT $3::int)
		UNION
		(TABLE due ORDER BY expires_at DESC, id DESC LIMIT $3)
	) page
	JOIN order_items ON order_id = ANY (ARRAY[id])`

// OverdueOrders returns the lock keys of up to 2*pageSize overdue orders, by order id. It skips exceptOrders, and every
// order that contains one of exceptSKUs.
func (s *Store) OverdueOrders(
	ctx context.Context, exceptOrders []uuid.UUID, exceptSKUs []string, pageSize int,
) (map[uuid.UUID][]stock.LockKey, error) {
	skus := append([]string{}, exceptSKUs...) // pgx would send a nil slice as NULL.
	return readOrderLockKeys(ctx, s.BackgroundPool, overdueSQL, column(exceptOrders, uuidOrNull), skus, pageSize)
}

// futureDatedSQL finds the reservations whose created_at is more than $1 in the future. It may have to scan all
// reservations, since that column has no index.
const futureDatedSQL = `
	SELECT id, sku FROM (
		SELECT id FROM orders
		WHERE status = 'reserved' AND expires_at > statement_timestamp()
		  AND created_at > statement_timestamp() + $1::interval
		LIMIT $2::int
	) page JOIN order_items ON order_id = ANY (ARRAY[id])`

// FutureDatedOrders returns the lock keys of up to pageSize reservations whose created_at is in the future, by order
// id. Such orders exist after the database's clock has been set back.
func (s *Store) FutureDatedOrders(ctx context.Context, pageSize int) (map[uuid.UUID][]stock.LockKey, error) {
	return readOrderLockKeys(ctx, s.BackgroundPool, futureDatedSQL, postgres.ClockTolerance, pageSize)
}

func readOrderLockKeys(
	ctx context.Context, db postgres.Sender, sql string, args ...any,
) (map[uuid.UUID][]stock.LockKey, error) {
	var b pgx.Batch
	lockKeys := map[uuid.UUID][]stock.LockKey{}
	b.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		var id uuid.UUID
		var sku string
		add := func() { lockKeys[id] = append(lockKeys[id], stock.ProductLockKey(sku)) }
		return forEachRow(rows, add, (*[16]byte)(&id), &sku)
	})
	return lockKeys, db.Send(ctx, &b)
}
