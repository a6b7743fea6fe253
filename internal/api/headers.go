package api

import (
	"net/http"
	"strconv"
	"strings"

	"shop/internal/order"
	"shop/internal/stock"
)

const preconditionAdvice = "use if_status, items, shelf_version or expected_available"

// checkHeaders refuses a request with a header that shop cannot honour.
// Ignoring the header would drop a safeguard that the sender relies on.
func checkHeaders(r *http.Request) error {
	encoding := r.Header.Get("Content-Encoding")
	ifMatch := r.Header["If-Match"]
	switch {
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return &order.Error{Code: unsupportedEncoding, Detail: "Content-Encoding: send the body uncompressed"}
	case ifMatch != nil && ifMatch[0] != "*":
		return order.Errorf(preconditionFailed,
			"If-Match: answers have no ETag, so none matches; %s", preconditionAdvice)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return nil // The remaining headers matter only for a change.
	case r.Header.Get("If-None-Match") == "*":
		return &order.Error{
			Code:   preconditionFailed,
			Detail: "If-None-Match: leave it out; creating a product never replaces one",
		}
	case r.Header["If-Unmodified-Since"] != nil:
		return order.Errorf(preconditionFailed,
			"If-Unmodified-Since: answers have no Last-Modified; %s", preconditionAdvice)
	case r.Header["Idempotency-Key"] == nil:
		for name := range r.Header {
			// This finds names such as X-Idempotency-Key. The "i" is left out because it may be in either case.
			if strings.Contains(name, "dempoten") {
				return invalid(name, "is not read; name the header Idempotency-Key")
			}
		}
	}
	return nil
}

// readIdempotencyKey returns "" if the request has no idempotency key.
func readIdempotencyKey(r *http.Request) (string, error) {
	const field = "Idempotency-Key"
	values := r.Header[field]
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", invalid(field, "must be sent once")
	}
	return parseIdempotencyKey(field, values[0])
}

// parseIdempotencyKey takes an idempotency key bare or quoted. The IETF draft quotes it, but most clients do not.
func parseIdempotencyKey(field, text string) (string, error) {
	// HTTP drops the white space around a header's value, so an idempotency key in a path must lose it too.
	text = strings.Trim(text, " \t\r\n")
	if strings.HasPrefix(text, `"`) {
		unquoted, err := strconv.Unquote(text)
		if err != nil {
			return "", invalid(field, "has an opening quote, but is not a quoted string")
		}
		text = unquoted
	}

	if text == "" {
		return "", invalid(field, "must not be empty")
	}
	return text, stock.CheckText(field, text, maxIdempotencyKey)
}
