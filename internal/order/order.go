// Package order decides every change of stock: orders and their life cycle,
// decrements and restocks.
//
// All of them take one path: queue for the products, take the guard, read,
// decide, write, answer. Each instance sends one contender to the guard, and it
// serves everything that is waiting with one read and one write.
package order

import (
	"fmt"
	"time"

	"github.com/google/uuid"
)

// A Status is where an order stands. Reserved becomes any of the others, and Confirmed can still be Cancelled.
type Status string

// The statuses of an order.
const (
	Reserved  Status = "reserved"
	Confirmed Status = "confirmed"
	Cancelled Status = "cancelled"
	Expired   Status = "expired"
)

// An Order holds units for a customer.
type Order struct {
	ID         uuid.UUID `json:"id"`
	CustomerID string    `json:"customer_id"`
	// Items are sorted by SKU, one for each.
	Items     []Item    `json:"items"`
	Status    Status    `json:"status"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// An Item is units of one product.
type Item struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
}

// A Code is the stable name of a way in which a request can fail.
type Code string

// After OutcomeUnknown the request may have been committed. After any other, it had no effect.
const (
	Invalid        Code = "invalid_request"
	NotFound       Code = "not_found"
	SoldOut        Code = "sold_out"
	LimitExceeded  Code = "limit_exceeded"
	AlreadyExists  Code = "already_exists"
	Closed         Code = "order_closed"
	KeyReused      Code = "idempotency_key_reused"
	Busy           Code = "busy"
	Unavailable    Code = "unavailable"
	OutcomeUnknown Code = "outcome_unknown"
)

// An Error is a failure that a client may be told. Every error of a Service is one.
type Error struct {
	Code   Code
	Detail string
}

func (e *Error) Error() string { return e.Detail }

func noProduct(sku string) *Error {
	return &Error{NotFound, fmt.Sprintf("no product has the sku %q", sku)}
}

func noOrder(id uuid.UUID) *Error {
	return &Error{NotFound, fmt.Sprintf("no order has the id %s", id)}
}
