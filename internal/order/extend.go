package order

import (
	"time"

	"github.com/google/uuid"
)

// Extend makes a reservation last for ttl from now, but no longer than RESERVATION_MAX in all.
// Extend never shortens a reservation.
func Extend(id uuid.UUID, ttl time.Duration) *Request {
	return &Request{
		OrderID: id,
		hash:    hashRequest("extend", id.String(), nil, ttl.String()),
		rule: func(d *Decision, o Order) (Order, error) {
			if !o.isLive() {
				return o, Errorf(Closed, "the order is %s, and cannot be extended", o.Status)
			}

			until := d.snapshot.Now.Add(ttl)
			if latest := o.CreatedAt.Add(d.policy.MaxTTL); until.After(latest) {
				until = latest
			}
			until = until.Truncate(time.Microsecond) // PostgreSQL stores microseconds.

			if o.Status == Reserved && until.After(o.ExpiresAt) {
				o.ExpiresAt = until
				o = d.saveOrder(o)
				d.addEvent(o.event("order.extended"), o.Items, noMovement)
			}
			return o, nil
		},
	}
}
