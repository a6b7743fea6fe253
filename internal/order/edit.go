package order

import "shop/internal/stock"

// Edit changes a product's terms. Once it has committed, no order commits on the old ones.
// It needs the group that the product joins, since the product's units then count there. Leaving a group only lowers its totals.
func Edit(sku string, patch stock.Patch) *Request {
	keys := []stock.LockKey{stock.ProductLockKey(sku)}
	if group := patch.Values.LimitGroup; group != nil {
		keys = append(keys, stock.GroupLockKey(*group))
	}
	return &Request{
		LockKeys: keys, fingerprint: fingerprintOf("edit", sku, nil, patch.String()),
		rule: func(d *Decision, none Order) (Order, error) {
			before := d.product(sku).Terms
			terms := patch.Apply(before)
			if terms.Equal(before) {
				d.relyOn(keys...)
				return none, nil
			}
			if err := terms.Check(); err != nil {
				return none, err
			}
			d.fence(keys...)
			d.terms[sku] = terms
			d.addEvent(Event{Type: "product.updated"}, []Item{{SKU: sku}}, unmoved)
			return none, nil
		},
	}
}
