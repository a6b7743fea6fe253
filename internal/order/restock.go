package order

import "shop/internal/stock"

// Restock adds units.
func Restock(item Item, note Note) *Request {
	return &Request{
		LockKeys: productKeys(item), fingerprint: fingerprintOf("restock", "", []Item{item}, note.Reason, note.Reference),
		rule: func(d *Decision, none Order) (Order, error) {
			err := checkRoom("quantity", item.SKU, d.product(item.SKU).Stocked+item.Quantity)
			if err != nil {
				return none, err
			}
			d.move(Movement{SKU: item.SKU, Kind: "restock", Change: item.Quantity})
			d.addEvent(note.event("stock.restocked"), []Item{item}, givenBack)
			return none, nil
		},
	}
}

// checkRoom refuses too large a stock. field is the one that asked for it.
func checkRoom(field, sku string, stocked int64) error {
	if stocked > stock.MaxStock {
		return Errorf(Invalid, "%s: would take the stock of %q past %d", field, sku, int64(stock.MaxStock))
	}
	return nil
}
