package order

import (
	"maps"
	"slices"

	"shop/internal/stock"
)

// HoldingsNeeded lists the holdings that the requests' limits count.
// The snapshot must already have the products and the orders.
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

// checkLimits refuses items that would take the customer past a limit.
// counted has the lock keys of the products and limit groups toward whose limits the items count.
func (d *Decision) checkLimits(customer string, items []Item) (counted []stock.LockKey, err error) {
	for _, item := range items {
		if p := d.product(item.SKU); p.Limited() {
			counted = append(counted, p.LimitLockKey())
		}
	}
	if counted == nil {
		return nil, nil
	}

	if len(d.editedTerms) > 0 {
		// The snapshot's holdings were chosen for the terms as they were before this batch edited them.
		return nil, &Retry{}
	}
	if err := d.requireLocked(counted...); err != nil {
		return nil, err
	}
	for _, item := range items {
		if err := d.checkLimit(customer, item, items); err != nil {
			return nil, err
		}
	}
	return counted, d.requireExisting(counted...)
}

// checkLimit checks the limit of one item of a cart.
func (d *Decision) checkLimit(customer string, item Item, cart []Item) error {
	p := d.product(item.SKU)
	if p.LimitPerCustomer == nil || item.Quantity <= 0 {
		return nil
	}

	holding := Holding{customer, p.LimitLockKey()}
	has := d.snapshot.Holdings[holding] + d.holdingDeltas[holding]
	var wants int64
	for _, other := range cart {
		if d.product(other.SKU).LimitLockKey() == holding.Of {
			wants += other.Quantity
		}
	}

	limit := *p.LimitPerCustomer
	if has+wants <= limit {
		return nil
	}
	if p.LimitGroup != nil {
		return Errorf(LimitExceeded,
			"sku %q is limited to %d a customer, across the group %q; this one has %d and wants %d",
			p.SKU, limit, *p.LimitGroup, has, wants)
	}
	return Errorf(LimitExceeded, "sku %q is limited to %d a customer; this one has %d and wants %d",
		p.SKU, limit, has, wants)
}

// listLimitGroups fills in LimitGroups. It runs after the last request, since any edit may change a product's group.
func (d *Decision) listLimitGroups() {
	d.LimitGroups = map[string]string{}
	for holding := range d.Holdings {
		group := d.product(holding.Of.Name).LimitGroup
		if group != nil {
			d.LimitGroups[holding.Of.Name] = *group
		}
	}
}
