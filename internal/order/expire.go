package order

import "github.com/google/uuid"

// Expire gives back the units of an order that is overdue. Every request does that first, so this one has nothing more to do.
func Expire(id uuid.UUID) *Request {
	return &Request{OrderID: id, rule: func(_ *Decision, o Order) (Order, error) { return o, nil }}
}

// expireIfDue returns the order as it stands by the database's clock. The write of an expiry fences out a confirmation that is still in flight.
func (d *Decision) expireIfDue(o Order) Order {
	now := o.At(d.snapshot.Now)
	if now.Status != o.Status {
		now = d.save(now)
		d.transfer(now, now.Items, "expire", givenBack)
		d.addEvent(now.event("order.expired"), now.Items, givenBack)
		d.Expired++
	}
	return now
}
