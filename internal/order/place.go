package order

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"
)

// A Cart is what a customer asks to order.
type Cart struct {
	Customer string
	Lines    []Item
	// TTL is how long the reservation lasts, or 0 for RESERVATION_TTL.
	TTL       time.Duration
	Reference string
}

// Place reserves all the cart's lines or none.
func Place(cart Cart) *Request {
	items := mergeLines(cart.Lines)
	// The random part of the id is drawn here, so that Decide stays a pure function.
	randomBits := rand.Uint64()
	ttlText := ""
	if cart.TTL > 0 {
		ttlText = cart.TTL.String()
	}

	return &Request{
		LockKeys:     productLockKeys(items...),
		ChecksLimits: true,
		IsPurchase:   true,
		customer:     cart.Customer,
		hash:         hashRequest("order", cart.Customer, items, ttlText, cart.Reference),
		rule: func(d *Decision, _ Order) (Order, error) {
			if cart.TTL > d.policy.MaxTTL {
				return Order{}, Errorf(Invalid,
					"ttl_seconds: must be at most %d, which is RESERVATION_MAX", d.policy.MaxTTL/time.Second)
			}
			ttl := cart.TTL
			if ttl == 0 {
				ttl = d.policy.TTL
			}

			now := d.snapshot.Now
			o := Order{
				ID:         newID(now, len(d.Placed), randomBits),
				CustomerID: cart.Customer,
				Items:      items,
				Status:     Reserved,
				CreatedAt:  now,
				ExpiresAt:  now.Add(ttl).Truncate(time.Microsecond),
				Reference:  Reference(cart.Reference),
			}
			if err := d.takeUnits(o, items, "reserve"); err != nil {
				return o, err
			}
			d.saveNewOrder(o)
			d.addEvent(o.event("order.reserved"), items, fromAvailable)
			return o, nil
		},
	}
}

// newID returns a version 7 UUID that sorts by creation time, and then by the order's position in its batch. After the
// timestamp in milliseconds come 12 bits for the fraction of a millisecond (RFC 9562, section 6.2), 14 bits for the
// position and 48 random bits.
func newID(created time.Time, position int, randomBits uint64) (id uuid.UUID) {
	const (
		version = 7 << 12
		variant = 2 << 62
	)
	micros := uint64(created.UnixMicro())
	millis := micros / 1000
	fraction := ((micros % 1000) << 12) / 1000
	sequence := uint64(position) % (1 << 14)

	binary.BigEndian.PutUint64(id[:8], (millis<<16)|version|fraction)
	binary.BigEndian.PutUint64(id[8:], variant|(sequence<<48)|(randomBits>>16))
	return id
}
