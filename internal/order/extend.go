package order

import (
	"context"
	"time"

	"github.com/google/uuid"

	"shop/internal/feed"
)

// Extend makes a reservation last for ttl from now, but no longer than RESERVATION_MAX in all. It never shortens one.
func (s *Service) Extend(ctx context.Context, id uuid.UUID, ttl time.Duration) (Order, error) {
	a, err := s.settle(ctx, id, func(o Order) *request { return extend(o, ttl, s.config.ReservationMax) })
	return a.order, err
}

func extend(o Order, ttl, longest time.Duration) *request {
	return onOrder(o, func(d *draft, o Order) answer {
		if !o.live() {
			return refuse(failure(Closed, "the order is %s, and cannot be extended", o.Status))
		}
		until := d.facts.Now.UTC().Add(ttl)
		if last := o.CreatedAt.Add(longest); until.After(last) {
			until = last
		}
		if until = until.Truncate(time.Microsecond); o.Status == Reserved && until.After(o.ExpiresAt) {
			o.ExpiresAt = until
			d.save(o)
			d.announce(feed.Event{Type: feed.OrderExtended, OrderID: o.ID, Reference: o.Reference}, o.Items, keeps)
		}
		return answer{order: o}
	})
}
