package api

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
)

// toGinHandler adapts a handler to gin. The returned function sends the handler's response, and records the request in
// the metrics, with route as a label.
func (a *api) toGinHandler(route string, h handler) gin.HandlerFunc {
	latency := a.Metrics.RequestSeconds.WithLabelValues(route)
	a.Metrics.InitRequestCounters(route, outcomeLabels())

	return func(c *gin.Context) {
		start := time.Now()
		outcome := a.respond(c, h)
		a.Metrics.Requests.WithLabelValues(route, outcome).Inc()
		latency.Observe(time.Since(start).Seconds())
	}
}

// respond calls a handler, and sends its response or its error. It returns the outcome label for the metrics.
func (a *api) respond(c *gin.Context, h handler) (outcome string) {
	r, err := a.callWithRecover(c, h)
	if err == nil {
		err = sendResponse(c, r)
	}

	if err != nil {
		code := sendProblem(c, err)
		if c.Writer.Status() == http.StatusServiceUnavailable && budgetedIOOf(c).clientDisconnected(c.Request) {
			return "abandoned" // The client disconnected, so the 503 does not indicate a failing server.
		}
		return string(code)
	}
	if r.replayed {
		return "replayed"
	}
	return "ok"
}

// callWithRecover calls a handler, and turns a panic into an error.
func (a *api) callWithRecover(c *gin.Context, h handler) (r response, err error) {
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

// withRequestChecks calls h only if the request has the required role, and has no header that shop cannot honour.
func (a *api) withRequestChecks(required role, h handler) handler {
	return func(c *gin.Context) (response, error) {
		if err := a.authorizer.authorize(c.Request, required); err != nil {
			return response{}, err
		}
		if err := checkHeaders(c.Request); err != nil {
			return response{}, err
		}
		return h(c)
	}
}

// rejectQuery refuses a request that has a query string. If the query string were ignored, a cancellation with
// ?quantity=1 would cancel the whole order.
func rejectQuery(method string, h handler) handler {
	return func(c *gin.Context) (response, error) {
		if query := c.Request.URL.RawQuery; query != "" {
			name, _, _ := strings.Cut(query, "=")
			return response{}, invalid(name, "unknown parameter; a "+method+" takes none")
		}
		return h(c)
	}
}
