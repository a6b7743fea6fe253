package order

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/google/uuid"

	"shop/internal/stock"
)

// A Request asks for one change of stock. Deciding a request does not modify it, so it can be decided again.
type Request struct {
	// LockKeys are the lock keys that the request names, sorted. The request also needs the lock keys of its order's
	// products and, with ChecksLimits, of the limit groups of all the products concerned.
	LockKeys []stock.LockKey
	// OrderID is the id of the stored order that the request changes, or zero.
	OrderID uuid.UUID
	// ChecksLimits says that the request may add units to a customer's orders, so per-customer limits must be checked.
	ChecksLimits bool
	// ChecksForOrders says that the request needs to know whether any stored order names its product.
	ChecksForOrders bool
	// IsPurchase marks a new order or a decrement. When the queue is full, purchases are refused first.
	IsPurchase bool
	// IdempotencyKey is empty in a new Request. The caller sets it if the client sent an idempotency key.
	IdempotencyKey string

	// customer is set only for a new order.
	customer string
	hash     RequestHash
	// rule adds the request's changes to d, and returns the resulting order, if there is one. stored is the current
	// state of the order with OrderID, or zero. Decide calls rule only if everything in LockKeys exists. A rule that
	// fails must leave stock and orders unchanged.
	rule func(d *Decision, stored Order) (Order, error)
}

// A RequestHash distinguishes a retry of a request from a different request with the same idempotency key.
type RequestHash [sha256.Size]byte

// hashRequest hashes a request as it was parsed, so that its formatting does not matter. subject is the customer, order
// id, SKU or idempotency key concerned, if any. items must be sorted. The options are left out if all of them are
// empty. Request hashes are stored, so the hashed bytes must never change.
func hashRequest(operation, subject string, items []Item, options ...string) RequestHash {
	const separator = 0

	text := make([]byte, 0, 256)
	text = append(text, operation...)
	text = append(text, separator)
	text = append(text, subject...)
	text = append(text, separator)

	for _, item := range items {
		text = append(text, item.SKU...)
		text = append(text, separator)
		text = binary.BigEndian.AppendUint64(text, uint64(item.Quantity))
	}

	if slices.ContainsFunc(options, func(option string) bool { return option != "" }) {
		for _, option := range options {
			text = append(text, separator)
			text = append(text, option...)
		}
	}
	return sha256.Sum256(text)
}

// An IdempotencyRecord says what an idempotency key was used for.
type IdempotencyRecord struct {
	// RequestHash is zero if a client closed the idempotency key before any request had used it. Closing an
	// idempotency key keeps any later request from taking effect with it.
	RequestHash RequestHash
	// OrderID is zero if no order was concerned.
	OrderID uuid.UUID
}

// Used is false for an idempotency key that was closed before any request took effect with it.
func (r IdempotencyRecord) Used() bool { return r.RequestHash != RequestHash{} }

// Check returns nil if a request with this hash repeats the request that used the idempotency key.
func (r IdempotencyRecord) Check(hash RequestHash) error {
	switch {
	case !r.Used():
		return Errorf(IdempotencyKeyReused, "the Idempotency-Key was closed, so nothing can take effect with it")
	case r.RequestHash != hash:
		return Errorf(IdempotencyKeyReused, "the Idempotency-Key was used before, for a different request")
	}
	return nil
}

// CloseRequestHash returns the hash of the request that closes an idempotency key.
func CloseRequestHash(idempotencyKey string) RequestHash {
	return hashRequest("close", idempotencyKey, nil)
}
