package order

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"shop/internal/stock"
)

// facts are what a hold read. decide does not change them.
type facts struct {
	stock.Reading
	keys   map[string]keyUse
	orders map[uuid.UUID]Order
	// locked are the orders that cannot be written now, as far as is known.
	locked []uuid.UUID
	// held is by customer, for the products with a limit.
	held map[string]holdings
}

// A reader reads the stock: under a guard, or without one.
type reader func(context.Context, stock.Query) (stock.Reading, error)

// readFacts reads the stock first and all else after it. A plain sale needs one round trip, and so does a confirmation.
//
// Without a lock, a first attempt can commit between two statements, and its retry must not be refused
// over what that attempt did. So the keys come last, and are read again after the customers' totals.
func readFacts(ctx context.Context, session *stock.Session, read reader, q stock.Query, requests []*request) (f facts, err error) {
	f.orders = map[uuid.UUID]Order{}
	q.Then = func(b *pgx.Batch) {
		var ids []uuid.UUID
		for _, r := range requests {
			ids = append(ids, r.orders...)
		}
		f.queueOrders(b, ids)
		f.queueKeys(b, requests)
	}
	if f.Reading, err = read(ctx, q); err != nil {
		return f, err
	}
	err = session.Query(ctx, func(b *pgx.Batch) {
		if f.queueHeld(b, requests) {
			f.queueKeys(b, requests)
		}
	})
	if err != nil {
		return f, err
	}
	err = session.Query(ctx, func(b *pgx.Batch) {
		var replayed []uuid.UUID
		for _, use := range f.keys {
			if use.order != uuid.Nil {
				replayed = append(replayed, use.order)
			}
		}
		f.queueOrders(b, replayed)
	})
	return f, err
}

func (f *facts) queueOrders(b *pgx.Batch, ids []uuid.UUID) {
	if len(ids) == 0 {
		return
	}
	b.Queue(withItems(`SELECT * FROM orders WHERE id = ANY ($1)`), column(ids, orNull)).Query(func(rows pgx.Rows) error {
		orders, err := pgx.CollectRows(rows, scanOrder)
		for _, o := range orders {
			f.orders[o.ID] = o
		}
		return err
	})
}
