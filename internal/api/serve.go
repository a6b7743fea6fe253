package api

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
)

// serve sends a handler's answer, and records the request in the metrics.
func (a *api) serve(route string, h handler) gin.HandlerFunc {
	latency := a.Metrics.RequestSeconds.WithLabelValues(route)
	a.Metrics.StartAtZero(route, outcomes())

	return func(c *gin.Context) {
		began := time.Now()
		outcome := a.answer(c, h)
		a.Metrics.Requests.WithLabelValues(route, outcome).Inc()
		latency.Observe(time.Since(began).Seconds())
	}
}

// answer calls a handler, and sends its reply or its error. It returns the outcome for the metrics.
func (a *api) answer(c *gin.Context, h handler) (outcome string) {
	r, err := a.callRecovering(c, h)
	if err == nil {
		err = sendReply(c, r)
	}

	if err != nil {
		code := sendProblem(c, err)
		if c.Writer.Status() == http.StatusServiceUnavailable && exchangeOf(c).abandoned(c.Request) {
			return "abandoned" // The client hung up, and no server is at fault.
		}
		return string(code)
	}
	if r.replayed {
		return "replayed"
	}
	return "ok"
}

// callRecovering calls a handler, and turns a panic into an error.
func (a *api) callRecovering(c *gin.Context, h handler) (r reply, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			a.Log.Error("a handler panicked",
				"request_id", c.Writer.Header().Get(requestIDHeader),
				"error", err,
				"stack", string(debug.Stack()))
		}
	}()
	return h(c)
}

// checked calls h only if the request has the role, and has no header that shop cannot honour.
func (a *api) checked(needs role, h handler) handler {
	return func(c *gin.Context) (reply, error) {
		if err := a.access.check(c.Request, needs); err != nil {
			return reply{}, err
		}
		if err := checkHeaders(c.Request); err != nil {
			return reply{}, err
		}
		return h(c)
	}
}

// withoutQuery refuses a request that has a query. If the query were ignored, ?quantity=1 would cancel a whole order.
func withoutQuery(method string, h handler) handler {
	return func(c *gin.Context) (reply, error) {
		if query := c.Request.URL.RawQuery; query != "" {
			name, _, _ := strings.Cut(query, "=")
			return reply{}, invalid(name, "unknown parameter; a "+method+" takes none")
		}
		return h(c)
	}
}
