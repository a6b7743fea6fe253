package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
)

// A holding is the number of units of one product that count toward one customer's limit. Its row also stores the
// product's limit group, so that one index lookup finds a customer's holdings in a group.
//
// When a product changes its group, a trigger adds the product to regrouped_products, and MoveHoldings updates the
// product's holdings later. Until then, the group in regrouped_products overrides the group in those holdings.

const (
	productHoldingsSQL = `
		SELECT w.customer, w.sku, (SELECT units FROM holdings WHERE sku = w.sku AND customer_id = w.customer)
		FROM unnest($1::text[], $2::text[]) AS w (customer, sku)`
	// groupHoldingsSQL adds up two parts: the holdings that store the group, except those of regrouped products, and
	// the holdings of the products that have been regrouped into it.
	groupHoldingsSQL = `
		SELECT w.customer, w.name, (
			SELECT sum(units)::bigint FROM (
				SELECT units FROM holdings h
				WHERE limit_group = w.name AND customer_id = w.customer
				  AND (SELECT true FROM regrouped_products WHERE sku = h.sku) IS NULL
				UNION ALL
				SELECT (SELECT units FROM holdings WHERE sku = r.sku AND customer_id = w.customer)
				FROM regrouped_products r WHERE limit_group = w.name
			) counted)
		FROM unnest($1::text[], $2::text[]) AS w (customer, name)`
)

var holdingsSQL = sqlByLockKind{stock.ProductKind: productHoldingsSQL, stock.GroupKind: groupHoldingsSQL}

func (r *ReadResult) queueHoldingsRead(b *pgx.Batch, needed []order.Holding) {
	for _, kind := range lockKinds {
		var customers, names []string
		for _, h := range needed {
			if h.LockKey.Kind == kind {
				customers = append(customers, h.Customer)
				names = append(names, h.LockKey.Name)
			}
		}
		if names == nil {
			continue
		}
		b.Queue(holdingsSQL[kind], customers, names).Query(func(rows pgx.Rows) error {
			h := order.Holding{LockKey: stock.LockKey{Kind: kind}}
			var units pgtype.Int8 // null if the customer has none
			return forEachRow(rows, func() { r.Holdings[h] = units.Int64 }, &h.Customer, &h.LockKey.Name, &units)
		})
	}
}

const changeHoldingsSQL = `
	INSERT INTO holdings (sku, customer_id, units, limit_group)
	SELECT unnest($1::text[]), unnest($2::text[]), unnest($3::bigint[]), nullif(unnest($4::text[]), '')
	ON CONFLICT (sku, customer_id) DO UPDATE SET units = holdings.units + excluded.units`

func queueHoldingChanges(b *pgx.Batch, c *order.Change) {
	if len(c.Holdings) == 0 {
		return
	}
	// The rows are sorted in index order, so that consecutive rows use the same index pages.
	holdings := slices.SortedFunc(maps.Keys(c.Holdings), func(g, h order.Holding) int {
		return cmp.Or(strings.Compare(g.LockKey.Name, h.LockKey.Name), strings.Compare(g.Customer, h.Customer))
	})
	b.Queue(changeHoldingsSQL,
		column(holdings, func(h order.Holding) string { return h.LockKey.Name }),
		column(holdings, func(h order.Holding) string { return h.Customer }),
		column(holdings, func(h order.Holding) int64 { return c.Holdings[h] }),
		column(holdings, func(h order.Holding) string { return c.LimitGroups[h.LockKey.Name] }))
}

// regroupRecreatedProductsSQL adds a new product to regrouped_products if a deleted product with the same SKU still has
// holdings, or is still listed in regrouped_products. The deleted product may have been in a different limit group.
const regroupRecreatedProductsSQL = `
	INSERT INTO regrouped_products (sku, limit_group)
	SELECT p.sku, p.limit_group
	FROM unnest($1::text[]) AS created (sku)
	JOIN LATERAL (
		SELECT FROM regrouped_products WHERE sku = created.sku
		UNION ALL
		SELECT FROM holdings WHERE sku = created.sku
		LIMIT 1
	) earlier ON true
	JOIN products p ON p.sku = ANY (ARRAY[created.sku])
	ON CONFLICT (sku) DO UPDATE SET limit_group = excluded.limit_group, moved_up_to = ''`

const (
	// holdingsPerMove limits the rows that one call of MoveHoldings updates, and so how long it can block a sale.
	holdingsPerMove = 1000
	// productsPerMove limits the products among which those rows are divided.
	productsPerMove = holdingsPerMove / 4

	// lockRegroupedSQL is separate from moveHoldingsSQL so that the move takes its snapshot after the rows are locked.
	// The move then sees every holding that was written before the product changed its group.
	lockRegroupedSQL = `SELECT sku FROM regrouped_products ORDER BY sku LIMIT $1::int FOR UPDATE SKIP LOCKED`
	// moveHoldingsSQL updates the next @share holdings of each product, and records its progress in moved_up_to. A
	// product with fewer than @share holdings still to update is finished, and is removed from regrouped_products.
	moveHoldingsSQL = `
		WITH product AS (
			SELECT r.sku, r.limit_group, page.customers
			FROM regrouped_products r, LATERAL (
				SELECT ARRAY(
					SELECT customer_id FROM holdings WHERE sku = r.sku AND customer_id > r.moved_up_to
					ORDER BY customer_id LIMIT @share::int) AS customers
				OFFSET 0
			) page
			WHERE r.sku = ANY (@skus::text[])
		), moved AS (
			UPDATE holdings h SET limit_group = product.limit_group FROM product
			WHERE h.sku = ANY (ARRAY[product.sku]) AND h.customer_id = ANY (product.customers)
		), unfinished AS (
			UPDATE regrouped_products r SET moved_up_to = product.customers[@share] FROM product
			WHERE r.sku = ANY (ARRAY[product.sku]) AND cardinality(product.customers) = @share
		)
		DELETE FROM regrouped_products r USING product
		WHERE r.sku = ANY (ARRAY[product.sku]) AND cardinality(product.customers) < @share`
)

// MoveHoldings moves a page of holdings to the limit group that their product is now in.
// It reports whether it found a product with holdings to move. If another transaction keeps one of the rows locked,
// MoveHoldings moves nothing and reports false.
func (s *Store) MoveHoldings(ctx context.Context) (found bool, err error) {
	conn, err := s.BackgroundPool.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()

	var skus []string
	var lockBatch pgx.Batch
	lockBatch.Queue(`BEGIN`)
	lockBatch.Queue(lockRegroupedSQL, productsPerMove).Query(func(rows pgx.Rows) (err error) {
		skus, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	err = conn.Send(ctx, &lockBatch)
	if err != nil || len(skus) == 0 {
		return false, err
	}

	var moveBatch pgx.Batch
	moveBatch.Queue(shortLockTimeoutSQL)
	moveBatch.Queue(moveHoldingsSQL, pgx.NamedArgs{"skus": skus, "share": holdingsPerMove / len(skus)})
	moveBatch.Queue(`COMMIT`)
	err = conn.Send(ctx, &moveBatch)
	if postgres.IsLockTimeout(err) {
		return false, nil
	}
	return err == nil, err
}
