package order

import (
	"maps"
	"slices"

	"shop/internal/stock"
)

// HoldingsNeeded lists the holdings that must be read to check the requests' per-customer limits. The snapshot must
// already have the products and the orders.
func HoldingsNeeded(snapshot Snapshot, requests []*Request) []Holding {
	needed := map[Holding]bool{}
	for _, r := range requests {
		if !r.ChecksLimits {
			continue
		}

		customer := r.customer
		lockKeys := r.LockKeys
		if o, found := snapshot.Orders[r.OrderID]; found {
			customer = o.CustomerID
			lockKeys = append(productLockKeys(o.Items...), lockKeys...)
		}
		for _, lockKey := range lockKeys {
			if p := snapshot.Products[lockKey.Name]; p.LimitPerCustomer != nil {
				needed[Holding{customer, p.LimitLockKey()}] = true
			}
		}
	}
	return slices.Collect(maps.Keys(needed))
}

// checkLimits refuses items that would take the customer past a limit. It returns the lock keys of the products and
// limit groups whose limits apply to the items.
func (d *Decision) checkLimits(customer string, items []Item) (limitLockKeys []stock.LockKey, err error) {
	for _, item := range items {
		if p := d.product(item.SKU); p.CountsTowardLimit() {
			limitLockKeys = append(limitLockKeys, p.LimitLockKey())
		}
	}
	if limitLockKeys == nil {
		return nil, nil
	}

	if len(d.editedTerms) > 0 {
		// The snapshot's holdings were chosen for the terms as they were before this batch edited them.
		return nil, &Retry{}
	}
	if err := d.requireLocked(limitLockKeys...); err != nil {
		return nil, err
	}
	for _, item := range items {
		if err := d.checkLimit(customer, item, items); err != nil {
			return nil, err
		}
	}
	return limitLockKeys, d.requireExisting(limitLockKeys...)
}

// checkLimit checks the limit of one item of a cart.
func (d *Decision) checkLimit(customer string, item Item, cart []Item) error {
	p := d.product(item.SKU)
	if p.LimitPerCustomer == nil || item.Quantity <= 0 {
		return nil
	}

	holding := Holding{customer, p.LimitLockKey()}
	held := d.snapshot.Holdings[holding] + d.holdingDeltas[holding]
	var requested int64
	for _, other := range cart {
		if d.product(other.SKU).LimitLockKey() == holding.LockKey {
			requested += other.Quantity
		}
	}

	limit := *p.LimitPerCustomer
	if held+requested <= limit {
		return nil
	}
	if p.LimitGroup != nil {
		return Errorf(LimitExceeded,
			"sku %q is limited to %d per customer across the group %q; this customer has %d and asks for %d more",
			p.SKU, limit, *p.LimitGroup, held, requested)
	}
	return Errorf(LimitExceeded, "sku %q is limited to %d per customer; this customer has %d and asks for %d more",
		p.SKU, limit, held, requested)
}

// fillLimitGroups fills in LimitGroups. It runs after the last request, since any edit may change a product's group.
func (d *Decision) fillLimitGroups() {
	d.LimitGroups = map[string]string{}
	for holding := range d.Holdings {
		group := d.product(holding.LockKey.Name).LimitGroup
		if group != nil {
			d.LimitGroups[holding.LockKey.Name] = *group
		}
	}
}
