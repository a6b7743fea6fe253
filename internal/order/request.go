package order

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"

	"github.com/google/uuid"

	"shop/internal/stock"
)

// A Request is one wish to change stock. Deciding it does not change it, so it can be decided again.
type Request struct {
	// LockKeys are the lock keys that it names, sorted. It also needs those of its order's products, and with ChecksLimits those of their groups.
	LockKeys []stock.LockKey
	// OrderID is that of the stored order which it changes, or zero.
	OrderID uuid.UUID
	// ChecksLimits says that it may take units for a customer.
	ChecksLimits bool
	// ChecksForOrders says that it needs to know whether any stored order names its product.
	ChecksForOrders bool
	// Purchase tells new business, of which floods are made, from requests that finish earlier business.
	Purchase bool
	// IdempotencyKey may be set by the caller.
	IdempotencyKey string

	// customer is that of a new order.
	customer    string
	fingerprint RequestHash
	// rule makes the request's changes, and returns its order if it has one. It is given the stored order, as that
	// now stands. All of Keys exist. If it fails, it must have left stock and orders as they were.
	rule func(d *Decision, stored Order) (Order, error)
}

// A RequestHash tells a repeat of a request from another request with the same idempotency key.
type RequestHash [sha256.Size]byte

// fingerprintOf takes a request as it was parsed, so that its spelling and the order of its lines do not matter.
// The options are left out while all of them are empty. Fingerprints are stored, so what goes into them must never change.
func fingerprintOf(operation, subject string, items []Item, options ...string) RequestHash {
	text := append(make([]byte, 0, 256), operation...)
	text = append(append(append(text, 0), subject...), 0)
	for _, item := range items {
		text = append(append(text, item.SKU...), 0)
		text = binary.BigEndian.AppendUint64(text, uint64(item.Quantity))
	}
	if cmp.Or(options...) != "" {
		for _, option := range options {
			text = append(append(text, 0), option...)
		}
	}
	return sha256.Sum256(text)
}

// A IdempotencyRecord is what an idempotency key was used for. A key that was closed unused has no fingerprint.
type IdempotencyRecord struct {
	RequestHash RequestHash
	// OrderID is zero if no order was concerned.
	OrderID uuid.UUID
}

// Used is false for a key that was closed before any request took effect with it.
func (u IdempotencyRecord) Used() bool { return u.RequestHash != RequestHash{} }

// Check returns nil if a request with this fingerprint repeats the one that used the key.
func (u IdempotencyRecord) Check(fingerprint RequestHash) error {
	switch {
	case !u.Used():
		return Errorf(KeyReused, "the Idempotency-Key was closed, so nothing can take effect with it")
	case u.RequestHash != fingerprint:
		return Errorf(KeyReused, "the Idempotency-Key was used before, for a different request")
	}
	return nil
}

// CloseRequestHash is that of the request which closes a key.
func CloseRequestHash(key string) RequestHash { return fingerprintOf("close", key, nil) }
