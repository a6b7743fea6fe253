package order

import "github.com/google/uuid"

// Cancel ends an order for good, and gives back the units that it has. Unless ifStatus is empty, the order must have that status.
func Cancel(id uuid.UUID, ifStatus Status) *Request {
	return &Request{
		OrderID: id, fingerprint: fingerprintOf("cancel", id.String(), nil, string(ifStatus)),
		rule: func(d *Decision, o Order) (Order, error) {
			switch {
			case o.Status == Cancelled:
				return o, nil
			case o.FirstShippedAt != nil:
				return o, Errorf(WrongStatus, "the order has been shipped, in whole or in part, and cannot be "+
					"cancelled; record a return of the units that come back, or that will not leave")
			case ifStatus == "" && o.Status == Confirmed: // a clean-up job must not undo a payment that it raced with
				return o, Errorf(WrongStatus, `the order is confirmed; to undo its payment, send {"if_status":"confirmed"}`)
			case ifStatus != "" && o.Status != ifStatus:
				return o, Errorf(WrongStatus, "the order is %s, and if_status asks for %s", o.Status, ifStatus)
			}
			dir := givenBack
			if o.Status == Expired {
				dir = unmoved
			}
			d.transfer(o, o.Items, "cancel", dir)
			d.addEvent(o.event("order.cancelled"), o.Items, dir)
			o.Status, o.CancelledAt = Cancelled, new(d.snapshot.Now)
			return d.save(o), nil
		},
	}
}
