package order

// Decrement takes units permanently, with no order.
func Decrement(item Item, note Note) *Request {
	items := []Item{item}
	return &Request{
		LockKeys:   productLockKeys(item),
		IsPurchase: true,
		hash:       hashRequest("decrement", "", items, note.Reason, note.Reference),
		rule: func(d *Decision, _ Order) (Order, error) {
			if err := d.checkOnSale(items); err != nil {
				return Order{}, err
			}
			if err := d.checkAvailable(items); err != nil {
				return Order{}, err
			}

			d.applyMovement(Movement{SKU: item.SKU, Kind: "decrement", Change: -item.Quantity})
			d.addEvent(note.event("stock.decremented"), items, fromAvailable)
			return Order{}, nil
		},
	}
}
