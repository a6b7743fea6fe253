package api

import (
	"net/http"
	"strconv"
	"strings"

	"shop/internal/order"
	"shop/internal/stock"
)

const useOurConditions = "use if_status, items, shelf_version or expected_available"

// checkHeaders refuses a request with a header that shop cannot honour. To ignore it would drop a guard that the sender relies on.
func checkHeaders(r *http.Request) error {
	encoding, ifMatch := r.Header.Get("Content-Encoding"), r.Header["If-Match"]
	switch {
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return &order.Error{Code: unsupportedEncoding, Detail: "Content-Encoding: send the body uncompressed"}
	case ifMatch != nil && ifMatch[0] != "*":
		return order.Errorf(preconditionFailed, "If-Match: answers have no ETag, so none matches; %s", useOurConditions)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
	case r.Header.Get("If-None-Match") == "*":
		return &order.Error{Code: preconditionFailed, Detail: "If-None-Match: leave it out; creating a product never replaces one"}
	case r.Header["If-Unmodified-Since"] != nil:
		return order.Errorf(preconditionFailed,
			"If-Unmodified-Since: answers have no Last-Modified; %s", useOurConditions)
	case r.Header["Idempotency-Key"] == nil:
		for name := range r.Header {
			if strings.Contains(name, "dempoten") { // the first letter's case depends on what comes before it
				return invalid(name, "is not read; name the header Idempotency-Key")
			}
		}
	}
	return nil
}

// idempotencyKey returns "" if there is none.
func idempotencyKey(r *http.Request) (string, error) {
	const field = "Idempotency-Key"
	values := r.Header[field]
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", invalid(field, "must be sent once")
	}
	return parseKey(field, values[0])
}

// parseKey takes a key bare or quoted. The IETF draft quotes it; most clients do not.
// HTTP drops the white space round a header's value, so a key in a path must lose it too.
func parseKey(field, key string) (string, error) {
	if key = strings.Trim(key, " \t\r\n"); strings.HasPrefix(key, `"`) {
		var err error
		if key, err = strconv.Unquote(key); err != nil {
			return "", invalid(field, "has an opening quote, but is not a quoted string")
		}
	}
	if key == "" {
		return "", invalid(field, "must not be empty")
	}
	return key, stock.CheckText(field, key, maxKey)
}
