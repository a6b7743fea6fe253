package order

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
)

// A Cart is a wish for an order.
type Cart struct {
	Customer string
	Lines    []Item
	// TTL is how long the reservation lasts, or 0 for the usual time.
	TTL       time.Duration
	Reference string
}

// Place reserves all the cart's lines or none.
func Place(cart Cart) *Request {
	items, salt, ttl := merge(cart.Lines), rand.Uint64(), ""
	if cart.TTL > 0 {
		ttl = cart.TTL.String()
	}
	return &Request{
		LockKeys: productKeys(items...), ChecksLimits: true, Purchase: true, customer: cart.Customer,
		fingerprint: fingerprintOf("order", cart.Customer, items, ttl, cart.Reference),
		rule: func(d *Decision, _ Order) (Order, error) {
			if cart.TTL > d.policy.MaxTTL {
				return Order{}, Errorf(Invalid, "ttl_seconds: must be at most %d, which is RESERVATION_MAX", d.policy.MaxTTL/time.Second)
			}
			now := d.snapshot.Now
			o := Order{
				ID: newID(now, len(d.Placed), salt), CustomerID: cart.Customer, Items: items, Status: Reserved, Reference: Reference(cart.Reference),
				CreatedAt: now, ExpiresAt: now.Add(cmp.Or(cart.TTL, d.policy.TTL)).Truncate(time.Microsecond),
			}
			if err := d.take(o, items, "reserve"); err != nil {
				return o, err
			}
			d.saveNew(o)
			d.addEvent(o.event("order.reserved"), items, taken)
			return o, nil
		},
	}
}

// newID makes a UUID of version 7 that sorts by created_at, and then by the order's position in its batch.
// After the milliseconds come 12 bits of their fraction (RFC 9562, section 6.2), 14 bits of position and 48 of salt.
func newID(created time.Time, position int, salt uint64) (id uuid.UUID) {
	const version, variant = 7 << 12, 2 << 62
	micros := uint64(created.UnixMicro())
	binary.BigEndian.PutUint64(id[:8], micros/1000<<16|version|micros%1000<<12/1000)
	binary.BigEndian.PutUint64(id[8:], variant|uint64(position)%(1<<14)<<48|salt>>16)
	return id
}
