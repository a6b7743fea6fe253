package api

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"

	"shop/internal/order"
	"shop/internal/telemetry"
)

const (
	requestIDHeader    = "X-Request-Id"
	maxRequestIDLength = 128
)

// SetRequestID sets the response's request id: the client's id if that is short and printable, or else a new id.
func SetRequestID(w http.ResponseWriter, r *http.Request) {
	id := r.Header.Get(requestIDHeader)
	if id == "" || len(id) > maxRequestIDLength || strings.ContainsFunc(id, notPrintableASCII) {
		id = uuid.NewString()
	}
	w.Header().Set(requestIDHeader, id)
}

func notPrintableASCII(r rune) bool { return r < ' ' || r > '~' }

// logFailures is the middleware that logs every 5xx response of sendProblem. It bypasses the suppression of repeated
// log lines, so that each failure can be found by its request id.
func logFailures(log *slog.Logger) gin.HandlerFunc {
	log = telemetry.Unthrottled(log)
	return func(c *gin.Context) {
		c.Next()
		for _, err := range c.Errors {
			if failure, ok := errors.AsType[*order.Error](err); ok {
				log.Warn("a request failed",
					"request_id", c.Writer.Header().Get(requestIDHeader),
					"method", c.Request.Method,
					"path", c.Request.URL.Path,
					"status", c.Writer.Status(),
					"code", failure.Code,
					"detail", failure.Detail)
			}
		}
	}
}
