package store

import (
	"context"
	"strings"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/stock"
)

// pageBytes is the size at which a page ends early. The item that reaches this size is the page's last item, so a page
// is never left empty.
// The statements below estimate each item's size as JSON, so the items past the limit never leave the server.
const pageBytes = 1_000_000

// A Page is a part of a list.
type Page[T any] struct {
	Items []T
	// More says that the list goes on after the last of Items.
	More bool
}

// A ProductQuery asks for up to Limit products whose SKU comes after After, in byte order.
type ProductQuery struct {
	After, Prefix string
	// SKUs, if not empty, lists the wanted SKUs, one on each line. It is a string so that a query can index a map.
	SKUs  string
	Limit int
}

// sql walks along the primary key, and so is quick whatever the filter.
func (q ProductQuery) sql() string {
	// No SKU has the last code point, so the range is exactly that of the prefix.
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
			err := forEachRow(rows, func() { page.Items = append(page.Items, p) },
				append(productFields(&p), &page.More)...)
			pages[q] = page
			return err
		})
	}
	return pages, s.lookups.Send(ctx, &b)
}

// An OrderQuery asks for up to Limit orders whose id comes after After. Ids sort as created_at does.
// Empty filters match everything.
type OrderQuery struct {
	After                      uuid.UUID
	SKU, CustomerID, Reference string
	Status                     order.Status
	// ToPack leaves only the confirmed orders that have units waiting to ship.
	ToPack bool
	Limit  int
}

// orderPageSQL follows a CTE "matching", which has the page's ids and one more.
// It takes one order at a time, so that it reads no lines beyond the page's end.
// OFFSET 0 forces an index look-up for each row, whatever the planner's statistics say.
const orderPageSQL = `
	page (place, id, bytes) AS (
		SELECT 0, NULL::uuid, 0::bigint
		UNION ALL
		SELECT place + 1, o.id,
		       bytes + 250 + octet_length(concat(to_json(customer_id), to_json(reference)))
		             + (SELECT coalesce(sum(44 + octet_length(concat(to_json(sku), quantity, returned, shipped))), 0)
		                FROM order_items WHERE order_id = o.id)
		FROM page, LATERAL (SELECT * FROM orders WHERE id = (TABLE matching)[place + 1] OFFSET 0) o
		WHERE place < @limit::int AND bytes < @bytes::int
	)
	SELECT ` + orderColumns + `, place < cardinality((TABLE matching))
	FROM (TABLE page ORDER BY place) page,
	     LATERAL (SELECT * FROM orders WHERE id = page.id OFFSET 0) o,
	     LATERAL (SELECT * FROM order_items WHERE order_id = o.id OFFSET 0) lines
	ORDER BY place`

// OrderPage reads a page of orders. It can be slow if each of two filters matches many orders, and few match both.
func (s *Store) OrderPage(ctx context.Context, q OrderQuery) (page Page[order.Order], err error) {
	var b pgx.Batch
	b.Queue(`WITH RECURSIVE matching AS (SELECT ARRAY(`+q.idsSQL()+`)),`+orderPageSQL, pgx.NamedArgs{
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
	err = s.lists.Send(ctx, &b)
	return page, err
}
