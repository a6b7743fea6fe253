package api

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"shop/internal/order"
)

type health struct {
	Status  string            `json:"status"`
	Servers map[string]string `json:"servers,omitempty"`
}

// ready needs no token, so it names a failing server and leaves the reason to the log.
func (a *api) ready(c *gin.Context) {
	ctx, cancel := context.WithTimeout(c.Request.Context(), 1500*time.Millisecond)
	defer cancel()
	failures := make([]error, len(a.Servers))
	var pings sync.WaitGroup
	for i, server := range a.Servers {
		pings.Go(func() { failures[i] = server.Ping(ctx) })
	}
	pings.Wait()

	report := health{Status: "ok", Servers: map[string]string{}}
	var down []string
	for i, server := range a.Servers {
		report.Servers[server.Name] = "ok"
		if failures[i] == nil {
			continue
		}
		a.Log.Warn("a server does not answer", "server", server.Name, "error", failures[i])
		report.Status, report.Servers[server.Name] = "degraded", "unreachable"
		if !server.Optional {
			down = append(down, server.Name)
		}
	}
	if down != nil {
		sendProblem(c, &order.Error{Code: order.Unavailable, Detail: "not answering: " + strings.Join(down, ", ")})
		return
	}
	send(c, http.StatusOK, "application/json", report)
}
