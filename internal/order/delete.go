package order

import "shop/internal/stock"

// Delete removes a product that no stored order names.
func Delete(sku string) *Request {
	key := stock.ProductLockKey(sku)
	return &Request{
		LockKeys: []stock.LockKey{key}, ChecksForOrders: true, fingerprint: fingerprintOf("delete", sku, nil),
		rule: func(d *Decision, none Order) (Order, error) {
			if _, changed := d.Rows[key]; changed { // the snapshot does not know of this batch's orders
				return none, &Retry{}
			}
			if d.snapshot.HasOrders[sku] {
				return none, Errorf(InUse, `an order names the sku %q; withdraw the product with {"on_sale":false}, and delete it once its orders are pruned`, sku)
			}
			d.fence(key)
			d.Deleted = append(d.Deleted, sku)
			d.addEvent(Event{Type: "product.deleted"}, []Item{{SKU: sku, Quantity: d.product(sku).Available}}, taken)
			return none, nil
		},
	}
}
