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
	// probeTimeout limits a probe, which is one round of pings.
	probeTimeout = 1500 * time.Millisecond
	// probeTTL is how long /readyz reuses a probe's result. A probe commits a transaction and tests the lock server,
	// and anyone may call /readyz.
	probeTTL = 500 * time.Millisecond
)

type healthBody struct {
	Status  string            `json:"status"`
	Servers map[string]string `json:"servers,omitempty"`
}

// A ProbeResult is the outcome of one round of pings. Both /readyz and the gauge shop_ready report it.
type ProbeResult struct {
	body healthBody
	// requiredDown names the failing servers that a sale needs.
	requiredDown []string
}

// IsReady reports whether every server that a sale needs has responded.
func (p ProbeResult) IsReady() bool { return len(p.requiredDown) == 0 }

// ProbeDependencies pings all the servers concurrently, and logs the error of each one that fails.
func ProbeDependencies(ctx context.Context, servers []Dependency, log *slog.Logger) ProbeResult {
	pingCtx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	failures := make([]error, len(servers))
	var pings sync.WaitGroup
	for i, server := range servers {
		pings.Go(func() { failures[i] = server.Ping(pingCtx) })
	}
	pings.Wait()

	probe := ProbeResult{body: healthBody{Status: "ok", Servers: map[string]string{}}}
	for i, server := range servers {
		if failures[i] == nil {
			probe.body.Servers[server.Name] = "ok"
			continue
		}
		if ctx.Err() == nil {
			log.Error("a server does not answer", "server", server.Name, "error", failures[i])
		}
		probe.body.Status = "degraded"
		probe.body.Servers[server.Name] = "unreachable"
		if !server.Optional {
			probe.requiredDown = append(probe.requiredDown, server.Name)
		}
	}
	return probe
}

// A probeCache holds the result of the last probe that /readyz made.
type probeCache struct {
	mu       sync.Mutex // mu is held during a probe, so that concurrent callers share its result.
	probedAt time.Time
	last     ProbeResult
}

// cachedProbe probes the servers, unless the last result is younger than probeTTL.
// The probe ignores the cancellation of ctx, since other callers share its result.
func (a *api) cachedProbe(ctx context.Context) ProbeResult {
	cache := &a.probeCache
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if time.Since(cache.probedAt) >= probeTTL {
		cache.last = ProbeDependencies(context.WithoutCancel(ctx), a.Dependencies, a.Log)
		cache.probedAt = time.Now()
	}
	return cache.last
}

// serveReadyz serves /readyz. The route needs no token, so the response names a failing server, but only the log has
// the error.
func (a *api) serveReadyz(c *gin.Context) {
	probe := a.cachedProbe(c.Request.Context())
	if !probe.IsReady() {
		sendProblem(c, order.Errorf(order.Unavailable,
			"not answering: %s (unreachable, or refusing locks or writes; the log has the error)",
			strings.Join(probe.requiredDown, ", ")))
		return
	}
	sendJSON(c, http.StatusOK, "application/json", probe.body)
}

func serveLivez(c *gin.Context) {
	sendJSON(c, http.StatusOK, "application/json", healthBody{Status: "ok"})
}

// StartupHandler returns the handler of an instance that is waiting for its database to be migrated.
// The handler serves /livez, and responds to every other request with 503.
func StartupHandler(log *slog.Logger) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.RedirectTrailingSlash = false
	router.Use(logFailures(log))
	router.Match(readMethods, "/livez", serveLivez)
	router.NoRoute(func(c *gin.Context) {
		sendProblem(c, &order.Error{
			Code:   order.Unavailable,
			Detail: "the instance is starting, and waits for the database's schema; nothing was changed",
		})
	})
	return router
}
