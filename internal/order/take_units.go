package order

// takeUnits moves the items' units into an order, if the terms of sale, the customer's limits and the stock allow it.
// An amendment that reduces a line passes an item with a negative quantity. Those units become available again, and no
// longer count toward the customer's limit.
func (d *Decision) takeUnits(o Order, items []Item, kind string) error {
	if err := d.checkOnSale(items); err != nil {
		return err
	}
	limitLockKeys, err := d.checkLimits(o.CustomerID, items)
	if err != nil {
		return err
	}
	if err := d.checkAvailable(items); err != nil {
		return err
	}

	// The check of the limits is valid only if no other writer has added to the customer's holdings since the read.
	d.requireUnchanged(limitLockKeys...)
	d.transferUnits(o, items, kind, fromAvailable)
	return nil
}

// takeUnitsForStoredOrder is takeUnits for an order that already exists.
//
// Under a strategy that reads without a lock, another writer may change the order between the read of the stock and the
// read of the order. A refusal could then be based on a state that never existed. So even a refusal writes the order
// back unchanged: the write's version check fails in that case, and the request is decided again.
func (d *Decision) takeUnitsForStoredOrder(o Order, items []Item, kind string) error {
	d.replaceOrder(o)
	return d.takeUnits(o, items, kind)
}

func (d *Decision) checkOnSale(items []Item) error {
	for _, item := range items {
		if why := d.product(item.SKU).OffSaleReason(d.snapshot.Now); why != "" && item.Quantity > 0 {
			return Errorf(NotOnSale, "sku %q %s", item.SKU, why)
		}
	}
	return nil
}

func (d *Decision) checkAvailable(items []Item) error {
	var shortages []Shortage
	for _, item := range items {
		if available := d.product(item.SKU).Available; item.Quantity > available {
			shortages = append(shortages, Shortage{SKU: item.SKU, Quantity: item.Quantity, Available: available})
		}
	}
	if shortages != nil {
		return soldOutError(shortages...)
	}
	return nil
}
