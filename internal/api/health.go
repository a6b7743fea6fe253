package api

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"shop/internal/order"
)

const (
	probeTimeout = 1500 * time.Millisecond
	// probeTTL is how long /readyz reuses a probe. A probe takes a lock and commits, and anyone may call /readyz.
	probeTTL = 500 * time.Millisecond
)

type health struct {
	Status  string            `json:"status"`
	Servers map[string]string `json:"servers,omitempty"`
}

// A Probe is what the servers answered in one round of pings. Both /readyz and the gauge shop_ready report a Probe.
type Probe struct {
	health health
	// down names the failing servers that a sale needs.
	down []string
}

// Ready reports whether every server that a sale needs has answered.
func (p Probe) Ready() bool { return len(p.down) == 0 }

// ProbeServers asks all servers at once, and logs why any of them fails.
func ProbeServers(ctx context.Context, servers []Server, log *slog.Logger) Probe {
	bounded, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	failures := make([]error, len(servers))
	var pings sync.WaitGroup
	for i, server := range servers {
		pings.Go(func() { failures[i] = server.Ping(bounded) })
	}
	pings.Wait()

	probe := Probe{health: health{Status: "ok", Servers: map[string]string{}}}
	for i, server := range servers {
		if failures[i] == nil {
			probe.health.Servers[server.Name] = "ok"
			continue
		}
		if ctx.Err() == nil {
			log.Error("a server does not answer", "server", server.Name, "error", failures[i])
		}
		probe.health.Status = "degraded"
		probe.health.Servers[server.Name] = "unreachable"
		if !server.Optional {
			probe.down = append(probe.down, server.Name)
		}
	}
	return probe
}

// A readiness is the last probe that /readyz made.
type readiness struct {
	mu   sync.Mutex // held while the servers are asked, so that all callers share one round
	at   time.Time
	last Probe
}

func (a *api) probe(ctx context.Context) Probe {
	r := &a.readiness
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) >= probeTTL {
		r.last = ProbeServers(context.WithoutCancel(ctx), a.Servers, a.Log)
		r.at = time.Now()
	}
	return r.last
}

// ready serves /readyz. The route needs no token, so the answer names a failing server but only the log says why.
func (a *api) ready(c *gin.Context) {
	probe := a.probe(c.Request.Context())
	if !probe.Ready() {
		sendProblem(c, order.Errorf(order.Unavailable,
			"not answering: %s (silent, or refusing locks or writes; the log says which)",
			strings.Join(probe.down, ", ")))
		return
	}
	send(c, http.StatusOK, "application/json", probe.health)
}

func live(c *gin.Context) { send(c, http.StatusOK, "application/json", health{Status: "ok"}) }

// Starting returns the handler of an instance that is waiting for its schema.
// The handler serves /livez, and answers every other request with 503.
func Starting(log *slog.Logger) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.RedirectTrailingSlash = false
	router.Use(logFailures(log))
	router.Match(readMethods, "/livez", live)
	router.NoRoute(func(c *gin.Context) {
		sendProblem(c, &order.Error{
			Code:   order.Unavailable,
			Detail: "the instance is starting, and waits for the database's schema; nothing was changed",
		})
	})
	return router
}
