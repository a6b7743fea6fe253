package order

import (
	"slices"
	"strconv"

	"github.com/google/uuid"
)

// ReturnOptions say which units are returned, and what happens to those units.
type ReturnOptions struct {
	// Restock puts the units on sale again. Otherwise they count as decremented.
	Restock bool
	// Shipped is true for units that were shipped and have been sent back, and false for units that were never shipped.
	// If it is nil, each line must be either wholly shipped or wholly unshipped.
	Shipped *bool
	Reason  string
}

// Return takes units off a live order. The units then no longer count toward the customer's limit.
func Return(id uuid.UUID, lines []Item, options ReturnOptions) *Request {
	items := mergeLines(lines)
	return &Request{
		OrderID: id,
		hash:    options.requestHash(id, items),
		rule: func(d *Decision, o Order) (Order, error) {
			if !o.isLive() {
				return o, Errorf(Closed, "the order is %s, and has nothing to return", o.Status)
			}

			o.Items = slices.Clone(o.Items)
			for _, item := range items {
				line, err := o.findLine(item.SKU)
				if err != nil {
					return o, err
				}
				err = returnUnits(line, item.Quantity, options.Shipped)
				if err != nil {
					return o, err
				}
			}

			d.transferUnits(o, items, "return", toAvailable)
			dir := toAvailable
			if !options.Restock {
				// transferUnits has just made the units available. A decrement removes them, so the net change is 0.
				dir = noMovement
				for _, item := range items {
					d.applyMovement(Movement{SKU: item.SKU, Kind: "decrement", Change: -item.Quantity, OrderID: o.ID})
				}
			}

			event := o.event("order.returned")
			event.Reason = options.Reason
			d.addEvent(event, items, dir)
			return d.saveOrder(o), nil
		},
	}
}

// returnUnits takes units off a line.
// returnUnits never guesses whether the units were shipped, since the answer decides how many units are on the shelf.
func returnUnits(line *Item, units int64, shipped *bool) error {
	wereShipped := line.Shipped > 0
	if shipped != nil {
		wereShipped = *shipped
	}
	switch {
	case units > line.Quantity:
		return Errorf(TooMany, "the order has %d of sku %q, and cannot return %d", line.Quantity, line.SKU, units)
	case shipped == nil && line.Shipped > 0 && line.unshipped() > 0:
		return Errorf(Invalid, "shipped: is required, since sku %q has %d shipped and %d unshipped; "+
			"send true if the returned units were shipped, or false if they were not",
			line.SKU, line.Shipped, line.unshipped())
	case wereShipped && units > line.Shipped:
		return Errorf(TooMany, "the order has %d of sku %q shipped, so %d cannot come back",
			line.Shipped, line.SKU, units)
	case !wereShipped && units > line.unshipped():
		return Errorf(TooMany, "the order has %d of sku %q waiting to ship, and cannot return %d of those",
			line.unshipped(), line.SKU, units)
	}

	line.Quantity -= units
	line.Returned += units
	if wereShipped {
		line.Shipped -= units
	}
	return nil
}

// requestHash puts Shipped last, and only if it is given, since older stored hashes were made without it.
func (o ReturnOptions) requestHash(id uuid.UUID, items []Item) RequestHash {
	options := []string{strconv.FormatBool(o.Restock), o.Reason}
	if o.Shipped != nil {
		options = append(options, strconv.FormatBool(*o.Shipped))
	}
	return hashRequest("return", id.String(), items, options...)
}
