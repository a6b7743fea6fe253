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
		if why := d.overstock("quantity", item); why != nil {
			return refuse(why)
		}
		d.changeStocked(item, "restock", feed.Event{Type: feed.StockRestocked, Reason: note.Reason, Reference: note.Reference})
		return answer{}
	}}
	return r.withKey(key, "restock", "", []Item{item}, note.Reason, note.Reference)
}

// overstock refuses units that would take a product past the most that it can have. field is the one that asked for them.
func (d *draft) overstock(field string, item Item) *Error {
	if d.product(item.SKU).Stocked+item.Quantity > stock.MaxStock {
		return failure(Invalid, "%s: would take the stock of %q past %d", field, item.SKU, int64(stock.MaxStock))
	}
	return nil
}

// changeStocked moves stocked and available alike, by the item's quantity.
func (d *draft) changeStocked(item Item, kind string, event feed.Event) {
	d.touch(item.SKU, func(e *guard.Effect) { e.Stocked += item.Quantity })
	d.rely(item.SKU)
	d.move(movement{sku: item.SKU, kind: kind, change: item.Quantity})
	d.announce(event, []Item{item}, yields)
}
