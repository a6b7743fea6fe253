package order

import (
	"slices"
	"strconv"

	"github.com/google/uuid"
)

// Confirm makes a reservation final. With revive, an expired order takes its units again, if a new order could.
// Unless paidFor is empty, paidFor must equal the order's lines, since the cart may have changed during the payment.
func Confirm(id uuid.UUID, revive bool, paidFor []Item) *Request {
	paid := merge(paidFor)
	return &Request{
		OrderID:      id,
		ChecksLimits: revive,
		hash:         hashRequest("confirm", id.String(), paid, strconv.FormatBool(revive)),
		rule: func(d *Decision, o Order) (Order, error) {
			switch {
			case len(paid) > 0 && !slices.Equal(paid, o.units()):
				return o, Errorf(Stale, "the order is %s, and its lines are not those in items", o.Status)
			case o.Status == Confirmed:
				return o, nil
			case o.Status == Reserved:
				d.addEvent(o.event("order.confirmed"), o.Items, unmoved)
			case o.Status == Cancelled || !revive:
				return o, Errorf(Closed, "the order is %s, and cannot be confirmed", o.Status)
			default: // The order has expired, and is to be revived.
				if err := d.takeForStored(o, o.Items, "revive"); err != nil {
					return o, err
				}
				d.addEvent(o.event("order.revived"), o.Items, taken)
			}

			o.Status = Confirmed
			o.ConfirmedAt = new(d.snapshot.Now)
			return d.save(o), nil
		},
	}
}
