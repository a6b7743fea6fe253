package order

import "shop/internal/stock"

// Restock adds units.
func Restock(item Item, note Note) *Request {
	return &Request{
		LockKeys: productLockKeys(item),
		hash:     hashRequest("restock", "", []Item{item}, note.Reason, note.Reference),
		rule: func(d *Decision, _ Order) (Order, error) {
			err := checkMaxStock("quantity", item.SKU, d.product(item.SKU).Stocked+item.Quantity)
			if err != nil {
				return Order{}, err
			}
			d.applyMovement(Movement{SKU: item.SKU, Kind: "restock", Change: item.Quantity})
			d.addEvent(note.event("stock.restocked"), []Item{item}, toAvailable)
			return Order{}, nil
		},
	}
}

// checkMaxStock returns an error if stocked exceeds stock.MaxStock. field names the request's field that gave the
// units.
func checkMaxStock(field, sku string, stocked int64) error {
	if stocked > stock.MaxStock {
		return Errorf(Invalid, "%s: would take the stock of %q past %d", field, sku, int64(stock.MaxStock))
	}
	return nil
}
