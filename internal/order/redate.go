package order

import "github.com/google/uuid"

// Redate gives a reservation that was made in the future its whole length, from now.
// There are such reservations after the database's clock was fast, and has been put back.
func Redate(id uuid.UUID) *Request {
	return &Request{
		OrderID: id,
		rule: func(d *Decision, o Order) (Order, error) {
			now := d.snapshot.Now
			if o.Status != Reserved || !o.CreatedAt.After(now) {
				return o, nil
			}
			length := o.ExpiresAt.Sub(o.CreatedAt)
			o.CreatedAt, o.ExpiresAt = now, now.Add(length)
			return d.save(o), nil
		},
	}
}
