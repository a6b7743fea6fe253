package order

import (
	"slices"

	"github.com/google/uuid"
)

// Ship records that a parcel of a confirmed order has left the shelf.
// With no lines, the parcel has every unit that has not been shipped yet.
func Ship(id uuid.UUID, lines []Item) *Request {
	given := mergeLines(lines)
	return &Request{
		OrderID: id,
		hash:    hashRequest("ship", id.String(), given),
		rule: func(d *Decision, o Order) (Order, error) {
			switch {
			case !o.isLive():
				return o, Errorf(Closed, "the order is %s, and cannot be shipped", o.Status)
			case o.Status == Reserved:
				return o, Errorf(WrongStatus, "the order is reserved; confirm it before you ship it")
			}

			parcel := given
			if len(parcel) == 0 {
				parcel = o.unshippedItems()
			}
			if len(parcel) == 0 {
				return o, nil
			}

			o.Items = slices.Clone(o.Items)
			for _, item := range parcel {
				line, err := o.findLine(item.SKU)
				if err != nil {
					return o, err
				}
				if item.Quantity > line.unshipped() {
					return o, Errorf(TooMany, "the order has %d of sku %q left to ship, and cannot ship %d",
						line.unshipped(), item.SKU, item.Quantity)
				}
				line.Shipped += item.Quantity
			}

			if o.FirstShippedAt == nil {
				o.FirstShippedAt = new(d.snapshot.Now)
			}
			d.addEvent(o.event("order.shipped"), parcel, noMovement)
			return d.saveOrder(o), nil
		},
	}
}
