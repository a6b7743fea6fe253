package order

import "cmp"

// Decrement takes units for good, with no order.
func Decrement(item Item, note Note) *Request {
	items := []Item{item}
	return &Request{
		LockKeys: productKeys(item), Purchase: true, fingerprint: fingerprintOf("decrement", "", items, note.Reason, note.Reference),
		rule: func(d *Decision, none Order) (Order, error) {
			if err := cmp.Or(d.checkOnSale(items), d.checkAvailable(items)); err != nil {
				return none, err
			}
			d.move(Movement{SKU: item.SKU, Kind: "decrement", Change: -item.Quantity})
			d.addEvent(note.event("stock.decremented"), items, taken)
			return none, nil
		},
	}
}
