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
	maxBodyBytes      = 64 << 10
	maxLines          = 100
	maxQuantity       = 1_000_000_000
	maxIdempotencyKey = 255
	maxReference      = 255
	maxSKUs           = 100
	// maxTTLSeconds only keeps the seconds from overflowing. RESERVATION_MAX is the real bound.
	maxTTLSeconds = 1_000_000_000
)

var (
	errEmptyBody    = invalid("body", "is empty; send a JSON object")
	errBodyTooLarge = &order.Error{Code: tooLarge, Detail: "the body is larger than 64 KiB"}
)

// readAll reads a body whose length in bytes is limited by most. Every error can be shown to the client.
func readAll(c *gin.Context, most int64, errTooLarge error) ([]byte, error) {
	body, err := exchangeOf(c).readBody(c.Request, most)
	_, exceeded := errors.AsType[*http.MaxBytesError](err)
	switch {
	case exceeded:
		return nil, errTooLarge
	case errors.Is(err, errNoRoom):
		return nil, err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &order.Error{Code: requestTimeout, Detail: "the body did not arrive in time"}
	case err != nil:
		return nil, invalid("body", "it did not arrive whole")
	}
	return body, nil
}

// readBody reads JSON whatever the Content-Type says.
func readBody[T any](c *gin.Context) (body T, err error) {
	text, err := readJSON(c)
	if err == nil {
		err = decode(text, &body, json.RejectUnknownMembers(true))
	}
	return body, err
}

// readFields is readBody for a body in which null differs from a missing field.
// It returns the names of all fields that were given, and the names of the null fields among them.
func readFields[T any](c *gin.Context, body *T) (given, nulls []string, err error) {
	text, err := readJSON(c)
	if err != nil {
		return nil, nil, err
	}

	var fields map[string]jsontext.Value
	bodyErr := decode(text, body, json.RejectUnknownMembers(true), lenientTimes)
	fieldsErr := decode(text, &fields)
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

// readJSON returns the body without its byte order mark and surrounding white space.
func readJSON(c *gin.Context) ([]byte, error) {
	text, err := readAll(c, maxBodyBytes, errBodyTooLarge)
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

// decode parses JSON into body. Unlike encoding/json, decode refuses repeated names and invalid UTF-8.
// Accepting either would silently change the request.
func decode[T any](text []byte, body *T, options ...json.Options) error {
	err := json.Unmarshal(text, body, options...)
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return invalid(fieldName(e.JSONPointer), fmt.Sprintf("not valid JSON at byte %d: %v", e.ByteOffset, e.Err))
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return invalid(fieldName(e.JSONPointer), expectation(e))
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

// expectation tells the client what was wrong with the value that caused e.
func expectation(e *json.SemanticError) string {
	if why, ok := errors.AsType[*stock.Invalid](e.Err); ok {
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

func checkNumber(field string, n *int64, least, most int64) error {
	if n == nil {
		return invalid(field, "is required")
	}
	return stock.CheckNumber(field, *n, least, most)
}

func checkOptionalNumber(field string, n *int64, least, most int64) error {
	if n == nil {
		return nil
	}
	return checkNumber(field, n, least, most)
}

func checkNote(n order.Note) error {
	return cmp.Or(
		stock.CheckFreeText("reason", n.Reason, stock.MaxName),
		stock.CheckFreeText("reference", n.Reference, maxReference),
	)
}

func pathText(c *gin.Context, name string) (string, error) {
	text, err := url.PathUnescape(c.Param(name))
	if err != nil {
		return "", invalid(name, "must be percent-encoded")
	}
	return text, nil
}

func pathSKU(c *gin.Context) (string, error) {
	sku, err := pathText(c, "sku")
	if err != nil {
		return "", err
	}
	return sku, stock.CheckSKU(sku)
}

func pathID(c *gin.Context) (uuid.UUID, error) {
	// uuid.Parse also accepts longer forms, with any character at each end.
	const canonicalLength = 36

	id, err := uuid.Parse(c.Param("id"))
	if err != nil || len(c.Param("id")) > canonicalLength || id == uuid.Nil {
		return id, order.Errorf(order.NotFound, "no order has that id; an id is a UUID")
	}
	return id, nil
}
