package api

import (
	"errors"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"shop/internal/catalog"
	"shop/internal/order"
	"shop/internal/stock"
)

// These are the codes of failures that arise in the HTTP layer. Package order has the other codes.
const (
	unauthorized  order.Code = "unauthorized"
	forbidden     order.Code = "forbidden"
	wrongMethod   order.Code = "method_not_allowed"
	tooLarge      order.Code = "too_large"
	cursorExpired order.Code = "cursor_expired"

	requestTimeout      order.Code = "request_timeout"
	preconditionFailed  order.Code = "precondition_failed"
	unsupportedEncoding order.Code = "unsupported_encoding"
)

var statuses = map[order.Code]int{
	order.Invalid:        http.StatusBadRequest,
	unauthorized:         http.StatusUnauthorized,
	forbidden:            http.StatusForbidden,
	order.NotFound:       http.StatusNotFound,
	wrongMethod:          http.StatusMethodNotAllowed,
	requestTimeout:       http.StatusRequestTimeout,
	preconditionFailed:   http.StatusPreconditionFailed,
	unsupportedEncoding:  http.StatusUnsupportedMediaType,
	order.SoldOut:        http.StatusConflict,
	order.LimitExceeded:  http.StatusConflict,
	order.NotOnSale:      http.StatusConflict,
	order.Stale:          http.StatusConflict,
	order.WrongStatus:    http.StatusConflict,
	order.TooMany:        http.StatusConflict,
	order.InUse:          http.StatusConflict,
	order.AlreadyExists:  http.StatusConflict,
	order.Closed:         http.StatusConflict,
	cursorExpired:        http.StatusGone,
	tooLarge:             http.StatusRequestEntityTooLarge,
	order.KeyReused:      http.StatusUnprocessableEntity,
	order.Rejected:       http.StatusInternalServerError,
	order.Busy:           http.StatusServiceUnavailable,
	order.Unavailable:    http.StatusServiceUnavailable,
	order.OutcomeUnknown: http.StatusGatewayTimeout,
}

// outcomes lists the values of the label "outcome" of shop_requests_total.
func outcomes() []string {
	all := []string{"ok", "replayed", "abandoned"}
	for code := range statuses {
		all = append(all, string(code))
	}
	return all
}

// A problem is an RFC 9457 body.
type problem struct {
	Type   string     `json:"type"`
	Title  string     `json:"title"`
	Status int        `json:"status"`
	Code   order.Code `json:"code"`
	Detail string     `json:"detail"`
	// Items are the order's lines that lack stock, when Code is sold_out.
	Items []order.Shortage `json:"items,omitzero"`
	// Errors are the faults of an import's file.
	Errors []catalog.Fault `json:"errors,omitzero"`
}

// sendProblem answers with err as a problem, and returns the problem's code.
func sendProblem(c *gin.Context, err error) order.Code {
	failure := asFailure(err)
	status := statuses[failure.Code]
	if status >= http.StatusInternalServerError {
		_ = c.Error(failure) // logFailures reads c.Errors.
	}

	switch status {
	case http.StatusServiceUnavailable:
		c.Header("Retry-After", "1")
	case http.StatusUnsupportedMediaType:
		c.Header("Accept-Encoding", "identity")
	case http.StatusUnauthorized:
		c.Header("WWW-Authenticate", "Bearer")
	}

	body := problem{
		Type:   "about:blank",
		Title:  http.StatusText(status),
		Status: status,
		Code:   failure.Code,
		Detail: strings.ToValidUTF8(failure.Detail, "?"),
		Items:  failure.Short,
	}
	if faults, ok := errors.AsType[*catalog.Faults](err); ok {
		body.Errors = faults.First
	}
	send(c, status, "application/problem+json", body)
	return failure.Code
}

// asFailure returns what the client is told about err.
func asFailure(err error) *order.Error {
	if bad, ok := errors.AsType[*stock.Invalid](err); ok {
		return &order.Error{Code: order.Invalid, Detail: bad.Error()}
	}
	if failure, ok := errors.AsType[*order.Error](err); ok {
		return failure
	}
	// Any other error is a bug, so the request may or may not have taken effect.
	return &order.Error{Code: order.OutcomeUnknown, Detail: "the request failed inside the service"}
}

// invalid returns a *stock.Invalid. It shortens the field, which may be an unknown name that the client sent.
func invalid(field, why string) error {
	const longest = 48
	if runes := []rune(field); len(runes) > longest {
		field = string(runes[:longest]) + "…"
	}
	return &stock.Invalid{Field: field, Why: why}
}
