package store

import (
	"context"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/stock"
)

// pageBytes is the size at which a page ends even if it has fewer items than requested. The item that brings the page
// to this size is still included, so a page always has room for one item.
//
// The statements below estimate the size of each item's JSON, so PostgreSQL never sends the items past the limit. The
// numbers 250 and 44 in them approximate the fixed part of an item and of an order line.
const pageBytes = 1_000_000

// A Page is a part of a list.
type Page[T any] struct {
	Items []T
	// More says that the list goes on after the last of Items.
	More bool
}

// A ProductQuery asks for up to Limit products whose SKU starts with Prefix and comes after After, in byte order.
type ProductQuery struct {
	After, Prefix string
	// SKUs, if not empty, lists the wanted SKUs, separated by newlines. It is a string and not a slice so that a
	// ProductQuery is comparable.
	SKUs  string
	Limit int
}

// sql returns the statement for the page. It uses the primary key's index, and so is fast with any filter. The column
// "followed" says whether another matching product comes after the row. That column can share the window "earlier" with
// the sum, because the function lead ignores a window's frame.
func (q ProductQuery) sql() string {
	// chr(1114111) is the highest Unicode code point, which no SKU contains. So the range covers exactly the SKUs that
	// start with the prefix.
	filter := `sku >= @prefix::text AND sku < @prefix::text || chr(1114111)`
	if q.SKUs != "" {
		filter = `sku = ANY (@skus::text[]) AND starts_with(sku, @prefix::text)`
	}
	return `
		SELECT ` + productColumns + `, followed FROM (
			SELECT *, lead(true, 1, false) OVER earlier AS followed,
			       sum(250 + octet_length(concat(to_json(sku), to_json(name), to_json(limit_group))))
			           OVER earlier AS bytes_before
			FROM products WHERE sku > @after::text AND ` + filter + `
			WINDOW earlier AS (ORDER BY sku ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
			ORDER BY sku LIMIT @limit::int
		) page WHERE coalesce(bytes_before, 0) < @bytes::int ORDER BY sku`
}

// ProductPages reads several pages in one round trip.
func (s *Store) ProductPages(
	ctx context.Context, queries []ProductQuery,
) (map[ProductQuery]Page[stock.Product], error) {
	var b pgx.Batch
	pages := make(map[ProductQuery]Page[stock.Product], len(queries))
	for _, q := range queries {
		b.Queue(q.sql(), pgx.NamedArgs{
			"after":  q.After,
			"prefix": q.Prefix,
			"skus":   strings.Split(q.SKUs, "\n"),
			"limit":  q.Limit,
			"bytes":  pageBytes,
		}).Query(func(rows pgx.Rows) error {
			var page Page[stock.Product]
			var p stock.Product
			fields := append(productFields(&p), &page.More) // More keeps the last row's value.
			err := forEachRow(rows, func() { page.Items = append(page.Items, p) }, fields...)
			pages[q] = page
			return err
		})
	}
	return pages, s.lookupPool.Send(ctx, &b)
}

// An OrderQuery asks for up to Limit orders whose id comes after After. Ids sort in order of creation. An empty filter
// matches every order.
type OrderQuery struct {
	After                      uuid.UUID
	SKU, CustomerID, Reference string
	Status                     order.Status
	// ToPack selects only the confirmed orders that have units waiting to ship.
	ToPack bool
	Limit  int
}

// orderPageSQL is the second half of a recursive query. The first half must define "matching", an array of the page's
// ids plus one more id, which shows whether another page follows.
//
// The recursion adds one order at a time until the page reaches @limit or @bytes, so it reads no order lines beyond the
// end of the page.
const orderPageSQL = `
	page (n, id, bytes) AS (
		SELECT 0, NULL::uuid, 0::bigint
		UNION ALL
		SELECT n + 1, o.id,
		       bytes + 250 + octet_length(concat(to_json(customer_id), to_json(reference)))
		             + (SELECT coalesce(sum(44 + octet_length(concat(to_json(sku), quantity, returned, shipped))), 0)
		                FROM order_items WHERE order_id = o.id)
		FROM page, LATERAL (SELECT * FROM orders WHERE id = (TABLE matching)[n + 1] OFFSET 0) o
		WHERE n < @limit::int AND bytes < @bytes::int
	)
	SELECT ` + orderColumns + `, n < cardinality((TABLE matching))
	FROM (TABLE page ORDER BY n) page,
	     LATERAL (SELECT * FROM orders WHERE id = page.id OFFSET 0) o,
	     LATERAL (SELECT * FROM order_items WHERE order_id = o.id OFFSET 0) lines
	ORDER BY n`

// OrderPage reads a page of orders. It can be slow if each of two filters matches many orders, and few match both.
func (s *Store) OrderPage(ctx context.Context, q OrderQuery) (page Page[order.Order], err error) {
	var b pgx.Batch
	sql := `WITH RECURSIVE matching AS (SELECT ARRAY(` + q.idsSQL() + `)),` + orderPageSQL
	b.Queue(sql, pgx.NamedArgs{
		"after":     q.After.String(),
		"sku":       q.SKU,
		"customer":  q.CustomerID,
		"reference": q.Reference,
		"limit":     q.Limit,
		"bytes":     pageBytes,
	}).Query(func(rows pgx.Rows) error {
		stored, now, err := scanOrders(rows, &page.More)
		page.Items = column(stored, func(o order.Order) order.Order { return o.At(now) })
		return err
	})
	err = s.listPool.Send(ctx, &b)
	return page, err
}
