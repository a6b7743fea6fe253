package api

import (
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
)

// A response is the result of a successful request. The body is any of the API's JSON types, or nil for none.
type response struct {
	status int
	body   any
	// replayed says that the request repeated an earlier one with the same idempotency key.
	replayed bool
}

// rawJSON is a body that is already encoded, including its final newline.
// Its three parts are written separately, so that many responses can share the content without copying it.
type rawJSON struct{ prefix, content, suffix []byte }

// sendResponse sends a successful response.
// If the memory budget has no room for the response to a GET or HEAD, it sends nothing, and returns errBudgetFull.
// The response to a change is always sent, since a 503 would wrongly say that nothing was committed.
func sendResponse(c *gin.Context, r response) error {
	if r.replayed {
		c.Header("Idempotent-Replayed", "true")
	}
	if r.body == nil {
		c.Status(r.status)
		return nil
	}

	body, isEncoded := r.body.(rawJSON)
	if !isEncoded {
		body.content = encodeJSON(r.body)
	}
	isRead := c.Request.Method == http.MethodGet || c.Request.Method == http.MethodHead
	if isRead && !budgetedIOOf(c).account.tryCharge(body.content) {
		return errBudgetFull
	}

	c.Header("Content-Type", "application/json")
	c.Header("Content-Length", strconv.Itoa(len(body.prefix)+len(body.content)+len(body.suffix)))
	c.Status(r.status)
	for _, part := range [][]byte{body.prefix, body.content, body.suffix} {
		_, _ = c.Writer.Write(part) // A failed write means that the client is gone.
	}
	return nil
}

func sendJSON[T any](c *gin.Context, status int, contentType string, body T) {
	c.Data(status, contentType, encodeJSON(body))
}

func encodeJSON[T any](body T) []byte {
	text, _ := json.Marshal(body) // Marshalling cannot fail for the API's types.
	return append(text, '\n')
}
