package order

import "github.com/google/uuid"

// Expire gives back the units of an overdue order.
// Its rule is empty, because Decide expires an overdue order before it applies any request's rule.
func Expire(id uuid.UUID) *Request {
	return &Request{
		OrderID: id,
		rule:    func(_ *Decision, o Order) (Order, error) { return o, nil },
	}
}

// expireIfDue returns the order as it stands by the database's clock.
// The expiry is added to the change, so that a concurrent confirmation fails at its write.
func (d *Decision) expireIfDue(stored Order) Order {
	o := stored.At(d.snapshot.Now)
	if o.Status == stored.Status {
		return o
	}

	o = d.save(o)
	d.transfer(o, o.Items, "expire", givenBack)
	d.addEvent(o.event("order.expired"), o.Items, givenBack)
	d.Expired++
	return o
}
