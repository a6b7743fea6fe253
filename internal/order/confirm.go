package order

import (
	"slices"
	"strconv"

	"github.com/google/uuid"
)

// Confirm makes a reservation final. If revive is set, it also confirms an expired order, provided that a new order for
// the same units would be accepted. If paidFor is not empty, it must equal the order's lines, since the order may have
// been amended during the payment.
func Confirm(id uuid.UUID, revive bool, paidFor []Item) *Request {
	paid := mergeLines(paidFor)
	return &Request{
		OrderID:      id,
		ChecksLimits: revive,
		hash:         hashRequest("confirm", id.String(), paid, strconv.FormatBool(revive)),
		rule: func(d *Decision, o Order) (Order, error) {
			switch {
			case len(paid) > 0 && !slices.Equal(paid, o.orderedItems()):
				return o, Errorf(Stale, "the order is %s, and its lines differ from the items in the request", o.Status)
			case o.Status == Confirmed:
				return o, nil
			case o.Status == Reserved:
				d.addEvent(o.event("order.confirmed"), o.Items, noMovement)
			case o.Status == Cancelled || !revive:
				return o, Errorf(Closed, "the order is %s, and cannot be confirmed", o.Status)
			default: // The order has expired, and is to be revived.
				if err := d.takeUnitsForStoredOrder(o, o.Items, "revive"); err != nil {
					return o, err
				}
				d.addEvent(o.event("order.revived"), o.Items, fromAvailable)
			}

			o.Status = Confirmed
			o.ConfirmedAt = new(d.snapshot.Now)
			return d.saveOrder(o), nil
		},
	}
}
