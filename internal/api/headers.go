package api

import (
	"net/http"
	"strconv"
	"strings"

	"shop/internal/order"
	"shop/internal/stock"
)

// preconditionAdvice names the body fields that make a change conditional. Clients must use them in place of HTTP's
// conditional headers, which shop does not support.
const preconditionAdvice = "use if_status, items, shelf_version or expected_available"

// checkHeaders refuses a request with a header that shop cannot honour.
// Ignoring the header would drop a safeguard that the sender relies on.
func checkHeaders(r *http.Request) error {
	encoding := r.Header.Get("Content-Encoding")
	ifMatch := r.Header["If-Match"]
	switch {
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return &order.Error{Code: codeUnsupportedEncoding, Detail: "Content-Encoding: send the body uncompressed"}
	case ifMatch != nil && ifMatch[0] != "*":
		return order.Errorf(codePreconditionFailed,
			"If-Match: responses have no ETag, so none matches; %s", preconditionAdvice)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return nil // The remaining headers matter only for a change.
	case r.Header.Get("If-None-Match") == "*":
		return &order.Error{
			Code:   codePreconditionFailed,
			Detail: "If-None-Match: leave it out; creating a product never replaces one",
		}
	case r.Header["If-Unmodified-Since"] != nil:
		return order.Errorf(codePreconditionFailed,
			"If-Unmodified-Since: responses have no Last-Modified; %s", preconditionAdvice)
	case r.Header["Idempotency-Key"] == nil:
		for name := range r.Header {
			if resemblesIdempotencyHeader(name) {
				return invalid(name, "is not read; name the header Idempotency-Key")
			}
		}
	}
	return nil
}

// resemblesIdempotencyHeader reports whether a header has a name such as X-Idempotency-Key or Idempotent-Key.
// It looks for "idempoten" without the i, which may be in either case. net/http has made the rest of the word lower
// case.
func resemblesIdempotencyHeader(name string) bool { return strings.Contains(name, "dempoten") }

// readIdempotencyKey returns the request's idempotency key, or "" if the request has none.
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

// parseIdempotencyKey accepts an idempotency key with or without quotes.
// The IETF draft for the Idempotency-Key header requires the quotes, but most clients leave them out.
func parseIdempotencyKey(field, text string) (string, error) {
	// HTTP strips the white space around a header's value. An idempotency key from a path is stripped too, so that it
	// equals the same text sent in a header.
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
	return text, stock.CheckVisibleText(field, text, maxIdempotencyKeyLength)
}
