package order

import "shop/internal/stock"

// Delete removes a product that no stored order names.
func Delete(sku string) *Request {
	lockKey := stock.ProductLockKey(sku)
	return &Request{
		LockKeys:        []stock.LockKey{lockKey},
		ChecksForOrders: true,
		hash:            hashRequest("delete", sku, nil),
		rule: func(d *Decision, _ Order) (Order, error) {
			if _, changed := d.Rows[lockKey]; changed {
				// This batch may have placed an order for the product, which HasOrders would not show.
				return Order{}, &Retry{}
			}
			if d.snapshot.HasOrders[sku] {
				return Order{}, Errorf(InUse, `an order names the sku %q; withdraw the product with `+
					`{"on_sale":false}, and delete it once its orders are pruned`, sku)
			}

			d.requireUnchanged(lockKey)
			d.Deleted = append(d.Deleted, sku)
			remaining := []Item{{SKU: sku, Quantity: d.product(sku).Available}}
			d.addEvent(Event{Type: "product.deleted"}, remaining, fromAvailable)
			return Order{}, nil
		},
	}
}
