package order

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/stock"
)

// readFacts reads the stock first and all else after it. A plain sale needs one round trip.
func readFacts(ctx context.Context, hold *stock.Hold, requests []*request) (f facts, err error) {
	var keys, customers []string
	var ids [][16]byte
	for _, r := range requests {
		if r.key != "" {
			keys = append(keys, r.key)
		}
		if r.action == place {
			customers = append(customers, r.customer)
			continue
		}
		for _, id := range r.orders {
			ids = append(ids, id)
		}
	}
	f.Reading, err = hold.Read(ctx, func(b *pgx.Batch) { f.queueKeys(b, keys) })
	if err != nil {
		return f, err
	}
	if err := f.readBought(ctx, hold, customers, keys); err != nil {
		return f, err
	}
	for _, use := range f.keys {
		if use.order != uuid.Nil {
			ids = append(ids, use.order)
		}
	}
	if ids == nil {
		return f, nil
	}
	var b pgx.Batch
	f.queueOrders(&b, ids)
	err = hold.Query(ctx, &b)
	return f, err
}

// readBought reads the customers' totals, and then the keys again. Without a lock, a first
// attempt can commit between two statements, and its retry must not be refused over that order.
func (f *facts) readBought(ctx context.Context, hold *stock.Hold, customers, keys []string) error {
	var limited []string
	for sku, p := range f.Products {
		if p.LimitPerCustomer != nil {
			limited = append(limited, sku)
		}
	}
	if limited == nil || customers == nil {
		return nil
	}
	var b pgx.Batch
	slices.Sort(customers)
	f.queueBought(&b, slices.Compact(customers), limited)
	f.queueKeys(&b, keys)
	return hold.Query(ctx, &b)
}

func (f *facts) queueKeys(b *pgx.Batch, keys []string) {
	if keys == nil {
		return
	}
	f.keys = map[string]keyUse{}
	b.Queue(`SELECT key, fingerprint, order_id FROM idempotency_keys WHERE key = ANY ($1)`, keys).Query(func(rows pgx.Rows) error {
		var key string
		var sum []byte
		var order uuid.NullUUID
		_, err := pgx.ForEachRow(rows, []any{&key, &sum, &order}, func() error {
			use := keyUse{order: order.UUID}
			copy(use.fingerprint[:], sum)
			f.keys[key] = use
			return nil
		})
		return err
	})
}

func (f *facts) queueOrders(b *pgx.Batch, ids [][16]byte) {
	f.orders = make(map[uuid.UUID]Order, len(ids))
	b.Queue(`SELECT `+orderColumns+` FROM orders o WHERE id = ANY ($1)`, ids).Query(func(rows pgx.Rows) error {
		orders, err := pgx.CollectRows(rows, scanOrder)
		for _, o := range orders {
			f.orders[o.ID] = o
		}
		return err
	})
}

// queueBought goes from the customer to the lines. OFFSET 0 keeps the planner from starting at the hot product.
func (f *facts) queueBought(b *pgx.Batch, customers, skus []string) {
	f.bought = map[purchase]int64{}
	b.Queue(`
		SELECT customer_id, sku, sum(quantity)::bigint
		FROM (SELECT id, customer_id, status FROM orders WHERE customer_id = ANY ($1) OFFSET 0) o,
		     LATERAL (SELECT sku, quantity FROM order_items WHERE order_id = o.id OFFSET 0) i
		WHERE status IN ('reserved', 'confirmed') AND sku = ANY ($2)
		GROUP BY customer_id, sku`, customers, skus).Query(func(rows pgx.Rows) error {
		var key purchase
		var units int64
		_, err := pgx.ForEachRow(rows, []any{&key.customer, &key.sku, &units}, func() error {
			f.bought[key] = units
			return nil
		})
		return err
	})
}
