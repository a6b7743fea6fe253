package order

import "github.com/google/uuid"

// Redate restarts a reservation whose CreatedAt is in the future, so that its whole length runs from now.
// Such reservations exist after the database's clock has run fast and then been set back.
func Redate(id uuid.UUID) *Request {
	return &Request{
		OrderID: id,
		rule: func(d *Decision, o Order) (Order, error) {
			now := d.snapshot.Now
			if o.Status != Reserved || !o.CreatedAt.After(now) {
				return o, nil
			}

			length := o.ExpiresAt.Sub(o.CreatedAt)
			o.CreatedAt = now
			o.ExpiresAt = now.Add(length)
			return d.saveOrder(o), nil
		},
	}
}
