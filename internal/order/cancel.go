package order

import (
	"context"

	"github.com/google/uuid"

	"shop/internal/feed"
)

// Cancel gives back a live order's units. With unlessConfirmed, it refuses to undo a payment.
func (s *Service) Cancel(ctx context.Context, id uuid.UUID, unlessConfirmed bool) (Order, error) {
	a, err := s.settle(ctx, id, func(o Order) *request { return cancel(o, unlessConfirmed) })
	return a.order, err
}

func cancel(o Order, unlessConfirmed bool) *request {
	return onOrder(o, func(d *draft, o Order) answer {
		switch {
		case o.Status == Confirmed && unlessConfirmed:
			return refuse(failure(WrongStatus, "the order is confirmed, and if_status asks for a reserved one"))
		case o.live():
			o.Status = Cancelled
			d.save(o)
			d.transfer(o, o.Items, "cancel", yields)
			d.announce(feed.Event{Type: feed.OrderCancelled, OrderID: o.ID, Reference: o.Reference}, o.Items, yields)
		case o.Status == Expired && !o.cancelledLate: // the caller is told yes, so a late payment must not revive it
			o.cancelledLate = true
			d.save(o)
		}
		return answer{order: o}
	})
}
