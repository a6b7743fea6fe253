package store

import (
	"context"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
)

// The reads in this file lock nothing. Those that return a map leave out what does not exist.

// Products reads products by SKU.
func (s *Store) Products(ctx context.Context, skus []string) (map[string]stock.Product, error) {
	return ReadProducts(ctx, s.lookups, skus, false)
}

// ReadProducts is Products on a connection of the caller's. With forUpdate, it locks the rows after all.
func ReadProducts(ctx context.Context, db postgres.Sender, skus []string, forUpdate bool) (map[string]stock.Product, error) {
	sql := `SELECT ` + productColumns + ` FROM products WHERE sku = ANY ($1::text[]) ORDER BY sku`
	if forUpdate {
		sql += ` FOR UPDATE`
	}
	products, err := postgres.Collect(ctx, db, scanProduct, sql, skus)
	bySKU := make(map[string]stock.Product, len(products))
	for _, p := range products {
		bySKU[p.SKU] = p
	}
	return bySKU, err
}

// A ProductPage asks for up to Limit products whose SKU comes after After, in byte order.
type ProductPage struct {
	After, Prefix string
	// SKUs, unless it is empty, has the only ones wanted, each on a line. It is no slice, so that pages can be compared.
	SKUs  string
	Limit int
}

// Both walk along an index, and so are quick whatever the filter. No SKU has the last code point, so the range is exactly that of the prefix.
const (
	productPageSQL = `
		SELECT ` + productColumns + ` FROM products
		WHERE sku > $1::text AND sku >= $2::text AND sku < $2::text || chr(1114111) ORDER BY sku LIMIT $3::int`
	chosenProductsPageSQL = `
		SELECT ` + productColumns + ` FROM products
		WHERE sku = ANY ($4::text[]) AND starts_with(sku, $2::text) AND sku > $1::text ORDER BY sku LIMIT $3::int`
)

// ProductPages reads several pages in one round trip.
func (s *Store) ProductPages(ctx context.Context, pages []ProductPage) (map[ProductPage][]stock.Product, error) {
	var b pgx.Batch
	found := make(map[ProductPage][]stock.Product, len(pages))
	for _, page := range pages {
		collect := func(rows pgx.Rows) (err error) {
			found[page], err = pgx.CollectRows(rows, scanProduct)
			return err
		}
		if page.SKUs == "" {
			b.Queue(productPageSQL, page.After, page.Prefix, page.Limit).Query(collect)
		} else {
			b.Queue(chosenProductsPageSQL, page.After, page.Prefix, page.Limit, strings.Split(page.SKUs, "\n")).Query(collect)
		}
	}
	return found, s.lookups.Send(ctx, &b)
}

// Orders reads orders by id. An overdue one reads as expired.
func (s *Store) Orders(ctx context.Context, ids []uuid.UUID) (map[uuid.UUID]order.Order, error) {
	orders, err := readOrders(ctx, s.lookups, ordersSQL, column(ids, orNull))
	byID := make(map[uuid.UUID]order.Order, len(orders))
	for _, o := range orders {
		byID[o.ID] = o
	}
	return byID, err
}

func readOrders(ctx context.Context, db postgres.Sender, sql string, args ...any) (orders []order.Order, err error) {
	var b pgx.Batch
	b.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		stored, now, err := scanOrders(rows)
		orders = column(stored, func(o order.Order) order.Order { return o.At(now) })
		return err
	})
	err = db.Send(ctx, &b)
	return orders, err
}

// OrderKeys reads the lock keys of each order's products.
func (s *Store) OrderKeys(ctx context.Context, ids []uuid.UUID) (map[uuid.UUID][]stock.Key, error) {
	return readOrderKeys(ctx, s.lookups, `SELECT order_id, sku FROM order_items WHERE order_id = ANY ($1::uuid[])`, column(ids, orNull))
}

// overdueSQL reads a page from each end, so that a great many orders that fall due together hold up no later ones.
const overdueSQL = `
	WITH due AS NOT MATERIALIZED (
		SELECT id, expires_at FROM orders
		WHERE status = 'reserved' AND expires_at <= statement_timestamp() AND id NOT IN (SELECT unnest($1::uuid[]))
		  AND (cardinality($2::text[]) = 0
		       OR (SELECT bool_and(sku NOT IN (SELECT unnest($2))) FROM order_items WHERE order_id = id))
	)
	SELECT id, sku
	FROM ((TABLE due ORDER BY expires_at, id LIMIT $3::int) UNION (TABLE due ORDER BY expires_at DESC, id DESC LIMIT $3)) page
	JOIN order_items ON order_id = ANY (ARRAY[id])`

// Overdue is OrderKeys for up to two pages of overdue orders. It passes over some orders, and those of some products.
func (s *Store) Overdue(
	ctx context.Context, exceptOrders []uuid.UUID, exceptSKUs []string, page int,
) (map[uuid.UUID][]stock.Key, error) {
	skus := append([]string{}, exceptSKUs...) // nil would be null
	return readOrderKeys(ctx, s.Background, overdueSQL, column(exceptOrders, orNull), skus, page)
}

// fromTheFutureSQL reads every reservation, since no index has their created_at.
const fromTheFutureSQL = `
	SELECT id, sku FROM (
		SELECT id FROM orders
		WHERE status = 'reserved' AND expires_at > statement_timestamp()
		  AND created_at > statement_timestamp() + $1::interval
		LIMIT $2::int
	) page JOIN order_items ON order_id = ANY (ARRAY[id])`

// FromTheFuture is OrderKeys for a page of the reservations that were made later than the database's clock now reads.
func (s *Store) FromTheFuture(ctx context.Context, page int) (map[uuid.UUID][]stock.Key, error) {
	return readOrderKeys(ctx, s.Background, fromTheFutureSQL, postgres.ClockSlack, page)
}

func readOrderKeys(ctx context.Context, db postgres.Sender, sql string, args ...any) (map[uuid.UUID][]stock.Key, error) {
	var b pgx.Batch
	keys := map[uuid.UUID][]stock.Key{}
	b.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		var id uuid.UUID
		var sku string
		return forEachRow(rows, func() { keys[id] = append(keys[id], stock.ProductKey(sku)) }, (*[16]byte)(&id), &sku)
	})
	return keys, db.Send(ctx, &b)
}

// An OrderPage asks for up to Limit orders whose id comes after After. Ids sort as created_at does. Empty filters match everything.
type OrderPage struct {
	After                      uuid.UUID
	SKU, CustomerID, Reference string
	Status                     order.Status
	// ToPack leaves only the confirmed orders that have units waiting to ship.
	ToPack bool
	Limit  int
}

// A list is planned anew for its arguments, which drops the conditions that are empty. An overdue order is
// stored as reserved and listed as expired. That takes a UNION, since an OR would keep the planner from walking an index in order.
const (
	pageOfMatchingSQL = `
		SELECT ` + orderColumns + ` FROM (
			(SELECT * FROM matching
			 WHERE ($4::order_status IS NULL
			        OR status = $4 AND ($4 <> 'reserved' OR expires_at > statement_timestamp()))
			   AND (NOT $7::boolean OR finished_at IS NULL)
			 ORDER BY id LIMIT $5::int)
			UNION ALL
			(SELECT * FROM matching WHERE $4 = 'expired' AND status = 'reserved' AND expires_at <= statement_timestamp() ORDER BY id LIMIT $5)
			ORDER BY id LIMIT $5
		) o JOIN order_items ON order_id = ANY (ARRAY[o.id]) ORDER BY o.id`
	orderPageSQL = `
		WITH matching AS NOT MATERIALIZED (
			SELECT * FROM orders WHERE id > $1::uuid AND ($2::text = '' OR customer_id = $2) AND $3::text = ''
			  AND ($6::text = '' OR reference COLLATE "C" = $6)
		)` + pageOfMatchingSQL
	// The planner does not carry "id > $1" across a join, so it is said for both tables.
	productOrderPageSQL = `
		WITH matching AS NOT MATERIALIZED (
			SELECT orders.* FROM orders JOIN order_items ON order_id = id
			WHERE id > $1::uuid AND order_id > $1 AND ($2::text = '' OR customer_id = $2) AND sku = $3::text
			  AND ($6::text = '' OR reference COLLATE "C" = $6)
		)` + pageOfMatchingSQL
)

// OrderPage reads a page of orders, which can be slow.
func (s *Store) OrderPage(ctx context.Context, page OrderPage) ([]order.Order, error) {
	sql := orderPageSQL
	if page.SKU != "" {
		sql = productOrderPageSQL
	}
	var status *string
	if page.Status != "" {
		status = new(string(page.Status))
	}
	return readOrders(ctx, s.lists, sql,
		page.After.String(), page.CustomerID, page.SKU, status, page.Limit, page.Reference, page.ToPack)
}
