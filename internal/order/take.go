package order

// take moves the items' units into an order, if the terms of sale, the customer's limits and the stock allow it.
// An item with a negative quantity is given back, and makes room under a limit for the others.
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
	d.fence(counted...) // another writer may have added to what the limits count
	d.transfer(o, items, kind, taken)
	return nil
}

// takeMore is take for a stored order. Read without a lock, the stock could be from before this very order last changed.
// So even a refusal writes the order as it is, which checks that the two were true at the same moment.
func (d *Decision) takeMore(o Order, items []Item, kind string) error {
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
