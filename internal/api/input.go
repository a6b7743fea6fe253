package api

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/stock"
)

const (
	maxBodyBytes            = 64 << 10
	maxOrderLines           = 100
	maxQuantity             = 1_000_000_000
	maxIdempotencyKeyLength = 255
	maxReferenceLength      = 255
	// maxSKUs is the maximum number of sku parameters in GET /v1/products.
	maxSKUs = 100
	// maxTTLSeconds only keeps ttl_seconds from overflowing a time.Duration. RESERVATION_MAX is the real bound.
	maxTTLSeconds = 1_000_000_000
)

var (
	errEmptyBody    = invalid("body", "is empty; send a JSON object")
	errBodyTooLarge = &order.Error{Code: codeTooLarge, Detail: "the body is larger than 64 KiB"}
)

// readRawBody reads the body, and returns errTooLarge if it exceeds maxBytes. Every error can be shown to the client.
func readRawBody(c *gin.Context, maxBytes int64, errTooLarge error) ([]byte, error) {
	body, err := budgetedIOOf(c).readBody(c.Request, maxBytes)
	_, exceeded := errors.AsType[*http.MaxBytesError](err)
	switch {
	case exceeded:
		return nil, errTooLarge
	case errors.Is(err, errBudgetFull):
		return nil, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &order.Error{Code: codeRequestTimeout, Detail: "the body did not arrive in time"}
	case err != nil:
		return nil, invalid("body", "was not received completely")
	}
	return body, nil
}

// readBody decodes the body as JSON, regardless of its Content-Type. It refuses unknown fields.
func readBody[T any](c *gin.Context) (body T, err error) {
	text, err := readTrimmedBody(c)
	if err == nil {
		err = decodeJSON(text, &body, json.RejectUnknownMembers(true))
	}
	return body, err
}

// readBodyWithFieldNames is like readBody, for a body in which null differs from a missing field.
// It returns the names of all fields that were given, and the names of the null fields among them.
func readBodyWithFieldNames[T any](c *gin.Context, body *T) (given, nulls []string, err error) {
	text, err := readTrimmedBody(c)
	if err != nil {
		return nil, nil, err
	}

	var fields map[string]jsontext.Value
	bodyErr := decodeJSON(text, body, json.RejectUnknownMembers(true), lenientTimes)
	fieldsErr := decodeJSON(text, &fields)
	if err := cmp.Or(bodyErr, fieldsErr); err != nil {
		return nil, nil, err
	}

	for name, value := range fields {
		given = append(given, name)
		if value.Kind() == 'n' { // 'n' is the kind of null.
			nulls = append(nulls, name)
		}
	}
	return given, nulls, nil
}

// lenientTimes makes the decoder accept the times that stock.ParseTime does.
var lenientTimes = json.WithUnmarshalers(json.UnmarshalFunc(func(value []byte, t *time.Time) (err error) {
	var text string
	_ = json.Unmarshal(value, &text) // Anything but a string leaves text empty, which ParseTime refuses.
	*t, err = stock.ParseTime("", text)
	return err
}))

// readTrimmedBody returns the body without its byte order mark and surrounding white space.
func readTrimmedBody(c *gin.Context) ([]byte, error) {
	text, err := readRawBody(c, maxBodyBytes, errBodyTooLarge)
	if err != nil {
		return nil, err
	}

	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return nil, errEmptyBody
	}
	return text, nil
}

// decodeJSON parses JSON into body. Unlike encoding/json, it refuses repeated names and invalid UTF-8.
// Accepting either would silently change the request.
func decodeJSON[T any](text []byte, body *T, options ...json.Options) error {
	err := json.Unmarshal(text, body, options...)
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return invalid(fieldName(e.JSONPointer), fmt.Sprintf("not valid JSON at byte %d: %v", e.ByteOffset, e.Err))
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return invalid(fieldName(e.JSONPointer), describeValueError(e))
	}
	if err != nil {
		return invalid("body", "not valid JSON")
	}
	return nil
}

// readOptionalBody is readBody, but treats a missing body as an empty object.
func readOptionalBody[T any](c *gin.Context) (body T, err error) {
	if c.Request.ContentLength == 0 {
		return body, nil
	}
	body, err = readBody[T](c)
	if errors.Is(err, errEmptyBody) {
		return body, nil
	}
	return body, err
}

// fieldName turns /items/0/sku into items[0].sku.
func fieldName(pointer jsontext.Pointer) string {
	var name strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			name.WriteString("[" + token + "]")
		} else {
			name.WriteString("." + token)
		}
	}
	if name.Len() == 0 {
		return "body"
	}
	return strings.TrimPrefix(name.String(), ".")
}

// describeValueError tells the client what was wrong with the value that caused e.
func describeValueError(e *json.SemanticError) string {
	if why, ok := errors.AsType[*stock.FieldError](e.Err); ok {
		return why.Why
	}
	if errors.Is(e.Err, json.ErrUnknownName) {
		return "unknown field"
	}
	if errors.Is(e.Err, strconv.ErrRange) {
		return "is out of range"
	}
	switch e.GoType.Kind() {
	case reflect.Int64:
		return "must be a whole number in digits, without quotes or a decimal point"
	case reflect.String:
		return "must be a string"
	case reflect.Bool:
		return "must be true or false, without quotes"
	case reflect.Slice:
		return "must be a list"
	default:
		return "must be a JSON object"
	}
}

func checkNumber(field string, n *int64, low, high int64) error {
	if n == nil {
		return invalid(field, "is required")
	}
	return stock.CheckNumber(field, *n, low, high)
}

func checkOptionalNumber(field string, n *int64, low, high int64) error {
	if n == nil {
		return nil
	}
	return checkNumber(field, n, low, high)
}

func checkNote(n order.Note) error {
	return cmp.Or(
		stock.CheckFreeText("reason", n.Reason, stock.MaxNameLength),
		stock.CheckFreeText("reference", n.Reference, maxReferenceLength),
	)
}

func pathParameter(c *gin.Context, name string) (string, error) {
	text, err := url.PathUnescape(c.Param(name))
	if err != nil {
		return "", invalid(name, "must be percent-encoded")
	}
	return text, nil
}

func skuFromPath(c *gin.Context) (string, error) {
	sku, err := pathParameter(c, "sku")
	if err != nil {
		return "", err
	}
	return sku, stock.CheckSKU(sku)
}

// orderIDFromPath returns the order id in the path. A malformed id is reported as an order that does not exist.
func orderIDFromPath(c *gin.Context) (uuid.UUID, error) {
	// uuid.Parse also accepts longer forms, such as a UUID in braces, and takes any two characters for the braces.
	const canonicalLength = 36

	id, err := uuid.Parse(c.Param("id"))
	if err != nil || len(c.Param("id")) > canonicalLength || id == uuid.Nil {
		return id, order.Errorf(order.NotFound, "no order has that id; an id is a UUID")
	}
	return id, nil
}
