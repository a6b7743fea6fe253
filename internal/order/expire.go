package order

import "github.com/google/uuid"

// Expire gives back the units of an overdue order.
// Its rule is empty, because Decide expires a request's order, if it is overdue, before calling the request's rule.
func Expire(id uuid.UUID) *Request {
	return &Request{
		OrderID: id,
		rule:    func(_ *Decision, o Order) (Order, error) { return o, nil },
	}
}

// expireIfDue expires the order if it is overdue by the database's clock, and returns the resulting order. The expiry
// is added to the change, so that it conflicts with a concurrent confirmation and only one of them commits.
func (d *Decision) expireIfDue(stored Order) Order {
	o := stored.At(d.snapshot.Now)
	if o.Status == stored.Status {
		return o
	}

	o = d.saveOrder(o)
	d.transferUnits(o, o.Items, "expire", toAvailable)
	d.addEvent(o.event("order.expired"), o.Items, toAvailable)
	d.ExpiredCount++
	return o
}
