package order

import (
	"fmt"

	"github.com/google/uuid"

	"shop/internal/stock"
)

// A Code is the stable name of a way in which a request can fail.
type Code string

// docs/2-reference/api.md says when each code is given.
// After OutcomeUnknown the request may have been committed. After any other code, the request had no effect.
const (
	Invalid              Code = "invalid_request"
	NotFound             Code = "not_found"
	SoldOut              Code = "sold_out"
	LimitExceeded        Code = "limit_exceeded"
	NotOnSale            Code = "not_on_sale"
	Stale                Code = "stale"
	WrongStatus          Code = "wrong_status"
	TooMany              Code = "too_many"
	InUse                Code = "in_use"
	AlreadyExists        Code = "already_exists"
	Closed               Code = "order_closed"
	IdempotencyKeyReused Code = "idempotency_key_reused"
	Rejected             Code = "rejected"
	Busy                 Code = "busy"
	Unavailable          Code = "unavailable"
	OutcomeUnknown       Code = "outcome_unknown"
)

// An Error is a failure whose details are safe to send to a client.
type Error struct {
	Code   Code
	Detail string
	// Shortages is set if Code is SoldOut. It has every line for which too few units are available.
	Shortages []Shortage
}

// A Shortage is a line that asks for more units than are available.
type Shortage struct {
	SKU       string `json:"sku"`
	Quantity  int64  `json:"quantity"`
	Available int64  `json:"available"`
}

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Detail }

// UnknownProductError returns the error for an unknown SKU.
func UnknownProductError(sku string) error { return Errorf(NotFound, "no product has the sku %q", sku) }

// UnknownOrderError returns the error for an unknown id.
func UnknownOrderError(id uuid.UUID) error { return Errorf(NotFound, "no order has the id %s", id) }

func soldOutError(shortages ...Shortage) error {
	first := shortages[0]
	detail := fmt.Sprintf("sku %q has %d available, but the request needs %d",
		first.SKU, first.Available, first.Quantity)
	return &Error{Code: SoldOut, Detail: detail, Shortages: shortages}
}

// A Retry says that this batch cannot decide the request, which must wait for another batch. No client sees a Retry.
type Retry struct {
	// Missing has the lock keys that the request needs and this batch lacks. It may be empty.
	Missing []stock.LockKey
}

func (*Retry) Error() string { return "the request needs another batch" }
