package order

import (
	"maps"
	"slices"

	"shop/internal/stock"
)

// HoldingsNeeded lists the holdings that the requests' limits count. The snapshot must have the products and orders already.
func HoldingsNeeded(snapshot Snapshot, requests []*Request) []Holding {
	needed := map[Holding]bool{}
	for _, r := range requests {
		if !r.ChecksLimits {
			continue
		}
		customer, keys := r.customer, r.LockKeys
		if o, found := snapshot.Orders[r.OrderID]; found {
			customer, keys = o.CustomerID, append(productKeys(o.Items...), keys...)
		}
		for _, key := range keys {
			if p := snapshot.Products[key.Name]; p.LimitPerCustomer != nil {
				needed[Holding{customer, p.LimitLockKey()}] = true
			}
		}
	}
	return slices.Collect(maps.Keys(needed))
}

// checkLimits refuses items that would take the customer past a limit. It returns the keys of what those limits count.
func (d *Decision) checkLimits(customer string, items []Item) (counted []stock.LockKey, err error) {
	for _, item := range items {
		if p := d.product(item.SKU); p.Limited() {
			counted = append(counted, p.LimitLockKey())
		}
	}
	if counted == nil {
		return nil, nil
	}
	if len(d.terms) > 0 { // the snapshot has the holdings that the earlier terms needed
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
	holding, wants := Holding{customer, p.LimitLockKey()}, int64(0)
	for _, other := range cart {
		if d.product(other.SKU).LimitLockKey() == holding.Of {
			wants += other.Quantity
		}
	}
	switch has := d.snapshot.Holdings[holding] + d.gained[holding]; {
	case has+wants <= *p.LimitPerCustomer:
		return nil
	case p.LimitGroup != nil:
		return Errorf(LimitExceeded, "sku %q is limited to %d a customer, across the group %q; this one has %d and wants %d",
			p.SKU, *p.LimitPerCustomer, *p.LimitGroup, has, wants)
	default:
		return Errorf(LimitExceeded, "sku %q is limited to %d a customer; this one has %d and wants %d", p.SKU, *p.LimitPerCustomer, has, wants)
	}
}

// listLimitGroups comes after the last request, which may have moved a product to another group.
func (d *Decision) listLimitGroups() {
	d.LimitGroups = map[string]string{}
	for holding := range d.Holdings {
		group := d.product(holding.Of.Name).LimitGroup
		if group != nil {
			d.LimitGroups[holding.Of.Name] = *group
		}
	}
}
