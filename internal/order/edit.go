package order

import "shop/internal/stock"

// Edit changes a product's terms. Once the edit has committed, no order commits on the old terms.
//
// An edit needs the lock key of the limit group that the product joins, since the product's units then count there.
// The group that the product leaves needs no lock, since each customer's units in that group can only decrease.
func Edit(sku string, patch stock.Patch) *Request {
	lockKeys := []stock.LockKey{stock.ProductLockKey(sku)}
	if group := patch.Values.LimitGroup; group != nil {
		lockKeys = append(lockKeys, stock.GroupLockKey(*group))
	}
	return &Request{
		LockKeys: lockKeys,
		hash:     hashRequest("edit", sku, nil, patch.String()),
		rule: func(d *Decision, _ Order) (Order, error) {
			before := d.product(sku).Terms
			terms := patch.Apply(before)
			if terms.Equal(before) {
				d.markForVersionCheck(lockKeys...)
				return Order{}, nil
			}
			if err := terms.Check(); err != nil {
				return Order{}, err
			}

			d.requireUnchanged(lockKeys...)
			d.editedTerms[sku] = terms
			d.addEvent(Event{Type: "product.updated"}, []Item{{SKU: sku}}, noMovement)
			return Order{}, nil
		},
	}
}
