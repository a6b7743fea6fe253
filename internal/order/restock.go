package order

import (
	"context"

	"shop/internal/feed"
	"shop/internal/guard"
	"shop/internal/schedule"
	"shop/internal/stock"
)

// Restock adds units.
func (s *Service) Restock(ctx context.Context, key string, item Item, note Note) (p stock.Product, replayed bool, err error) {
	a, err := s.submit(ctx, restock(key, item, note))
	return a.product, a.replayed, err
}

func restock(key string, item Item, note Note) *request {
	r := &request{class: schedule.Settlement, skus: []string{item.SKU}, decide: func(d *draft) answer {
		return d.changeStocked(item, "restock", feed.Event{Type: feed.StockRestocked, Reason: note.Reason, Reference: note.Reference})
	}}
	return r.withKey(key, "restock", "", []Item{item}, note.Reason, note.Reference)
}

// changeStocked moves stocked and available alike, by the item's quantity.
func (d *draft) changeStocked(item Item, kind string, event feed.Event) answer {
	if d.product(item.SKU).Stocked+item.Quantity > stock.MaxStock {
		return refuse(failure(Invalid, "quantity: would take the stock of %q past %d", item.SKU, int64(stock.MaxStock)))
	}
	d.touch(item.SKU, func(e *guard.Effect) { e.Stocked += item.Quantity })
	d.rely(item.SKU)
	d.move(movement{sku: item.SKU, kind: kind, change: item.Quantity})
	d.announce(event, []Item{item}, yields)
	return answer{}
}
