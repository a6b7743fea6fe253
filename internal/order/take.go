package order

// take moves the items' units into an order, if the terms of sale, the customer's limits and the stock allow it.
// An item with a negative quantity is given back, and makes room under a limit for the other items.
func (d *Decision) take(o Order, items []Item, kind string) error {
	if err := d.checkOnSale(items); err != nil {
		return err
	}
	counted, err := d.checkLimits(o.CustomerID, items)
	if err != nil {
		return err
	}
	if err := d.checkAvailable(items); err != nil {
		return err
	}

	// The limits hold only if no other writer has added to the customer's holdings since the read.
	d.requireUnchanged(counted...)
	d.transfer(o, items, kind, taken)
	return nil
}

// takeForStored is take for a stored order.
//
// Under a strategy that reads without a lock, the stock may have been read before this order last changed.
// So even a refusal writes the order back unchanged. That write checks that the order and the stock were current
// at the same moment.
func (d *Decision) takeForStored(o Order, items []Item, kind string) error {
	d.rewrite(o)
	return d.take(o, items, kind)
}

func (d *Decision) checkOnSale(items []Item) error {
	for _, item := range items {
		if why := d.product(item.SKU).OffSale(d.snapshot.Now); why != "" && item.Quantity > 0 {
			return Errorf(NotOnSale, "sku %q %s", item.SKU, why)
		}
	}
	return nil
}

func (d *Decision) checkAvailable(items []Item) error {
	var short []Shortage
	for _, item := range items {
		if left := d.product(item.SKU).Available; item.Quantity > left {
			short = append(short, Shortage{SKU: item.SKU, Quantity: item.Quantity, Available: left})
		}
	}
	if short != nil {
		return soldOut(short...)
	}
	return nil
}
