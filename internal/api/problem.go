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
	codeUnauthorized     order.Code = "unauthorized"
	codeForbidden        order.Code = "forbidden"
	codeMethodNotAllowed order.Code = "method_not_allowed"
	codeTooLarge         order.Code = "too_large"
	codeCursorExpired    order.Code = "cursor_expired"

	codeRequestTimeout      order.Code = "request_timeout"
	codePreconditionFailed  order.Code = "precondition_failed"
	codeUnsupportedEncoding order.Code = "unsupported_encoding"
)

var statusOfCode = map[order.Code]int{
	order.Invalid:              http.StatusBadRequest,
	codeUnauthorized:           http.StatusUnauthorized,
	codeForbidden:              http.StatusForbidden,
	order.NotFound:             http.StatusNotFound,
	codeMethodNotAllowed:       http.StatusMethodNotAllowed,
	codeRequestTimeout:         http.StatusRequestTimeout,
	codePreconditionFailed:     http.StatusPreconditionFailed,
	codeUnsupportedEncoding:    http.StatusUnsupportedMediaType,
	order.SoldOut:              http.StatusConflict,
	order.LimitExceeded:        http.StatusConflict,
	order.NotOnSale:            http.StatusConflict,
	order.Stale:                http.StatusConflict,
	order.WrongStatus:          http.StatusConflict,
	order.TooMany:              http.StatusConflict,
	order.InUse:                http.StatusConflict,
	order.AlreadyExists:        http.StatusConflict,
	order.Closed:               http.StatusConflict,
	codeCursorExpired:          http.StatusGone,
	codeTooLarge:               http.StatusRequestEntityTooLarge,
	order.IdempotencyKeyReused: http.StatusUnprocessableEntity,
	order.Rejected:             http.StatusInternalServerError,
	order.Busy:                 http.StatusServiceUnavailable,
	order.Unavailable:          http.StatusServiceUnavailable,
	order.OutcomeUnknown:       http.StatusGatewayTimeout,
}

// outcomeLabels lists the values of the label "outcome" of shop_requests_total.
func outcomeLabels() []string {
	all := []string{"ok", "replayed", "abandoned"}
	for code := range statusOfCode {
		all = append(all, string(code))
	}
	return all
}

// A problem is the body of an error response, in the format of RFC 9457 (problem details).
type problem struct {
	Type   string     `json:"type"`
	Title  string     `json:"title"`
	Status int        `json:"status"`
	Code   order.Code `json:"code"`
	Detail string     `json:"detail"`
	// Items are the order's lines that have too little stock, when Code is sold_out.
	Items []order.Shortage `json:"items,omitzero"`
	// Errors are the errors in an import's file.
	Errors []catalog.FileError `json:"errors,omitzero"`
}

// sendProblem sends err as an error response, and returns its error code.
func sendProblem(c *gin.Context, err error) order.Code {
	failure := toClientError(err)
	status := statusOfCode[failure.Code]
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
		Items:  failure.Shortages,
	}
	if fileErrs, ok := errors.AsType[*catalog.FileErrors](err); ok {
		body.Errors = fileErrs.Listed
	}
	sendJSON(c, status, "application/problem+json", body)
	return failure.Code
}

// toClientError converts err to the error that the client is shown.
func toClientError(err error) *order.Error {
	if bad, ok := errors.AsType[*stock.FieldError](err); ok {
		return &order.Error{Code: order.Invalid, Detail: bad.Error()}
	}
	if failure, ok := errors.AsType[*order.Error](err); ok {
		return failure
	}
	// Any other error is a bug, so the request may or may not have taken effect.
	return &order.Error{Code: order.OutcomeUnknown, Detail: "the request failed inside the service"}
}

// invalid returns the error for an invalid field. It truncates the field's name, which may come from the client.
func invalid(field, why string) error {
	const maxFieldRunes = 48
	if runes := []rune(field); len(runes) > maxFieldRunes {
		field = string(runes[:maxFieldRunes]) + "…"
	}
	return &stock.FieldError{Field: field, Why: why}
}
