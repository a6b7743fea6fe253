package order

import (
	"context"
	"reflect"

	"github.com/jackc/pgx/v5"

	"shop/internal/feed"
	"shop/internal/guard"
	"shop/internal/schedule"
	"shop/internal/stock"
)

// Edit changes a product's terms. It goes through the guard, so once it is answered no order
// commits on the old ones. change must set fields to fixed values: it is called more than once.
func (s *Service) Edit(ctx context.Context, sku string, change func(*stock.Terms)) (stock.Product, error) {
	r := edit(sku, change)
	if group := groupSetBy(change); group != nil { // a name can be guarded only once it has a row
		if _, err := s.Product(ctx, sku); err != nil {
			return stock.Product{}, err
		}
		if _, err := s.insertOnce(ctx, errUnavailable, func(b *pgx.Batch) *pgx.QueuedQuery {
			return b.Queue(`INSERT INTO limit_groups (name) SELECT $1::text WHERE NOT EXISTS (SELECT FROM limit_groups WHERE name = $1)
				ON CONFLICT DO NOTHING RETURNING true`, *group)
		}); err != nil {
			return stock.Product{}, err
		}
	}
	a, err := s.submit(ctx, r)
	return a.product, err
}

func groupSetBy(change func(*stock.Terms)) *string {
	var terms stock.Terms
	change(&terms)
	return terms.LimitGroup
}

// edit guards the group that the product joins, since its units then count there. Leaving a group only lowers its totals.
func edit(sku string, change func(*stock.Terms)) *request {
	names := []string{sku}
	if group := groupSetBy(change); group != nil {
		names = append(names, stock.GroupName(*group))
	}
	return &request{class: schedule.Settlement, skus: names[:1], names: names, decide: func(d *draft) answer {
		before := d.product(sku).Terms()
		terms := before
		if change(&terms); reflect.DeepEqual(terms, before) {
			d.rely(sku)
			return answer{}
		}
		if why := checkWindow(terms); why != nil {
			return refuse(why)
		}
		for _, name := range names {
			d.touch(name, nil)
			d.rely(name)
		}
		d.touch(sku, func(e *guard.Effect) { e.Terms = &terms })
		d.edited = true
		d.announce(feed.Event{Type: feed.ProductUpdated}, []Item{{SKU: sku}}, keeps)
		return answer{}
	}}
}

func checkWindow(t stock.Terms) *Error {
	if t.OpensAt != nil && t.ClosesAt != nil && !t.OpensAt.Before(*t.ClosesAt) {
		return failure(Invalid, "closes_at: must be after opens_at")
	}
	return nil
}
