package api

import (
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
)

// A reply is a successful answer. The body is any of the API's JSON types, or nil for none.
type reply struct {
	status   int
	body     any
	replayed bool
}

// rawJSON is a body that is already encoded, including its final newline.
// The parts are sent separately, so that many answers can share the middle part without copying it.
type rawJSON struct{ start, middle, end []byte }

// sendReply sends a successful answer. For a read, sendReply sends nothing and fails if the budget has no room.
// The answer to a change is always sent, since a 503 would wrongly say that nothing was committed.
func sendReply(c *gin.Context, r reply) error {
	if r.replayed {
		c.Header("Idempotent-Replayed", "true")
	}
	if r.body == nil {
		c.Status(r.status)
		return nil
	}

	body, encoded := r.body.(rawJSON)
	if !encoded {
		body.middle = encode(r.body)
	}
	isRead := c.Request.Method == http.MethodGet || c.Request.Method == http.MethodHead
	if isRead && !exchangeOf(c).share.tryHold(body.middle) {
		return errNoRoom
	}

	c.Header("Content-Type", "application/json")
	c.Header("Content-Length", strconv.Itoa(len(body.start)+len(body.middle)+len(body.end)))
	c.Status(r.status)
	for _, part := range [][]byte{body.start, body.middle, body.end} {
		_, _ = c.Writer.Write(part) // A failed write means that the client is gone.
	}
	return nil
}

func send[T any](c *gin.Context, status int, contentType string, body T) {
	c.Data(status, contentType, encode(body))
}

func encode[T any](body T) []byte {
	text, _ := json.Marshal(body) // the API's types always marshal
	return append(text, '\n')
}
