package order

import "github.com/google/uuid"

// Cancel ends an order permanently, and gives back its units.
// Unless ifStatus is empty, the order must have that status. A confirmed order is cancelled only if ifStatus is
// Confirmed and no unit was ever shipped. Cancelling a cancelled order succeeds and changes nothing.
func Cancel(id uuid.UUID, ifStatus Status) *Request {
	return &Request{
		OrderID: id,
		hash:    hashRequest("cancel", id.String(), nil, string(ifStatus)),
		rule: func(d *Decision, o Order) (Order, error) {
			if o.Status == Cancelled {
				return o, nil
			}
			if err := checkCancellable(o, ifStatus); err != nil {
				return o, err
			}

			dir := toAvailable
			if o.Status == Expired { // The expiry has already given the units back.
				dir = noMovement
			}
			d.transferUnits(o, o.Items, "cancel", dir)
			d.addEvent(o.event("order.cancelled"), o.Items, dir)
			o.Status = Cancelled
			o.CancelledAt = new(d.snapshot.Now)
			return d.saveOrder(o), nil
		},
	}
}

func checkCancellable(o Order, ifStatus Status) error {
	switch {
	case o.FirstShippedAt != nil:
		return Errorf(WrongStatus, "the order has been shipped, in whole or in part, and cannot be "+
			"cancelled; record a return instead, also for units that will not be shipped")
	case ifStatus == "" && o.Status == Confirmed:
		// A job that cancels abandoned carts must not undo a payment that it raced with.
		return Errorf(WrongStatus, `the order is confirmed; to undo its payment, send {"if_status":"confirmed"}`)
	case ifStatus != "" && o.Status != ifStatus:
		return Errorf(WrongStatus, "the order is %s, and if_status asks for %s", o.Status, ifStatus)
	}
	return nil
}
