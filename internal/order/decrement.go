package order

import (
	"context"

	"shop/internal/feed"
	"shop/internal/stock"
)

// Decrement takes units for good, with no order.
func (s *Service) Decrement(ctx context.Context, key string, item Item, note Note) (p stock.Product, replayed bool, err error) {
	a, err := s.submit(ctx, decrement(key, item, note))
	return a.product, a.replayed, err
}

func decrement(key string, item Item, note Note) *request {
	items := []Item{item}
	r := &request{skus: skusOf(items), decide: func(d *draft) answer {
		if why, ok := d.mayTake("", items); !ok {
			return why
		}
		d.move(movement{sku: item.SKU, kind: "decrement", change: -item.Quantity})
		d.announce(feed.Event{Type: feed.StockDecremented, Reason: note.Reason, Reference: note.Reference}, items, takes)
		return answer{}
	}}
	return r.withKey(key, "decrement", "", items, note.Reason, note.Reference)
}
