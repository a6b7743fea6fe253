// Package api is the HTTP face of the shop: routes, validation and statuses.
package api

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"shop/internal/catalog"
	"shop/internal/engine"
	"shop/internal/feed"
	"shop/internal/order"
	"shop/internal/telemetry"
)

//go:embed openapi.yaml
var openAPI []byte

// Config is what the routes need.
type Config struct {
	Shop     *engine.Engine
	Feed     *feed.Feed
	Importer *catalog.Importer
	Metrics  *telemetry.Metrics
	Log      *slog.Logger
	// Tokens are both set or both empty.
	APIToken, AdminToken string
	// The previous tokens, if set, are accepted too.
	PreviousAPIToken, PreviousAdminToken string
	Servers                              []Server
	// Stopping closes when the instance has been asked to stop.
	Stopping <-chan struct{}
}

// A Server is something that /readyz asks after.
type Server struct {
	Name string
	Ping func(context.Context) error
	// Optional servers are reported, but sales go on without them.
	Optional bool
}

type api struct {
	Config
	readiness readiness
	// importing has a value while an import's file is in memory.
	importing chan struct{}
}

type handler func(*gin.Context) (reply, error)

// New returns the handler of all routes.
func New(config Config) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	a, router := &api{Config: config, importing: make(chan struct{}, 1)}, gin.New()
	// A SKU may hold a slash. gin's own unescaping would turn its plus into a space.
	router.UseEscapedPath, router.UnescapePathValues = true, false
	router.HandleMethodNotAllowed, router.RedirectTrailingSlash = true, false

	router.Use(logFailures(config.Log), newBudget().meter, a.drain)

	access, reads := newAccess(config), []string{http.MethodGet, http.MethodHead}
	route := func(method, path string, needs role, h handler) {
		methods := []string{method}
		if method == http.MethodGet {
			methods = reads
		}
		router.Match(methods, path, a.serve(method+" "+path, func(c *gin.Context) (reply, error) {
			if err := cmp.Or(access.check(c.Request, needs), checkHeaders(c.Request)); err != nil {
				return reply{}, err
			}
			if query := c.Request.URL.RawQuery; method != http.MethodGet && path != importsPath && query != "" { // ?quantity=1 must not cancel the whole order
				name, _, _ := strings.Cut(query, "=")
				return reply{}, invalid(name, "unknown parameter; a "+method+" takes none")
			}
			return h(c)
		}))
	}
	route(http.MethodPost, "/v1/products", admin, a.createProduct)
	route(http.MethodGet, "/v1/products", ordinary, ifRoomForPage(a.listProducts))
	route(http.MethodGet, "/v1/products/:sku", ordinary, a.getProduct)
	route(http.MethodPatch, "/v1/products/:sku", admin, a.onProduct(editProduct))
	route(http.MethodDelete, "/v1/products/:sku", admin, a.deleteProduct)
	route(http.MethodGet, "/v1/products/:sku/books", admin, a.getLedger)
	route(http.MethodPost, "/v1/products/:sku/adjust", admin, a.onProduct(adjustStock))
	route(http.MethodPost, "/v1/products/:sku/decrement", ordinary, a.onProduct(byQuantity(order.Decrement)))
	route(http.MethodPost, "/v1/products/:sku/restock", admin, a.onProduct(byQuantity(order.Restock)))
	route(http.MethodPost, "/v1/orders", ordinary, a.placeOrder)
	route(http.MethodGet, "/v1/orders", ordinary, ifRoomForPage(a.listOrders))
	route(http.MethodGet, "/v1/orders/:id", ordinary, a.getOrder)
	route(http.MethodPut, "/v1/orders/:id/items", ordinary, a.onOrder(amendOrder))
	route(http.MethodPost, "/v1/orders/:id/confirm", ordinary, a.onOrder(confirmOrder))
	route(http.MethodPost, "/v1/orders/:id/cancel", ordinary, a.onOrder(cancelOrder))
	route(http.MethodPost, "/v1/orders/:id/extend", ordinary, a.onOrder(extendOrder))
	route(http.MethodPost, "/v1/orders/:id/ship", ordinary, a.onOrder(shipOrder))
	route(http.MethodPost, "/v1/orders/:id/returns", ordinary, a.onOrder(returnItems))
	route(http.MethodPost, "/v1/keys/:key/close", ordinary, a.closeKey)
	route(http.MethodPost, importsPath, admin, a.importProducts)
	route(http.MethodGet, "/v1/events", ordinary, ifRoomForPage(a.listEvents))

	router.Match(reads, "/livez", live)
	router.Match(reads, "/readyz", a.ready)
	router.Match(reads, "/metrics", gin.WrapH(promhttp.HandlerFor(config.Metrics.Registry, promhttp.HandlerOpts{})))
	router.Match(reads, "/openapi.yaml", func(c *gin.Context) { c.Data(http.StatusOK, "application/yaml", openAPI) })
	router.NoRoute(a.serve("other", func(*gin.Context) (reply, error) {
		return reply{}, &order.Error{Code: order.NotFound, Detail: "no such route; /openapi.yaml lists them, none ends in a slash, and a slash in a sku is written %2F"}
	}))
	router.NoMethod(a.serve("other", func(c *gin.Context) (reply, error) {
		return reply{}, &order.Error{Code: wrongMethod, Detail: "this route takes " + c.Writer.Header().Get("Allow")}
	}))
	return router
}

// serve writes and counts a handler's answer.
func (a *api) serve(route string, h handler) gin.HandlerFunc {
	seconds := a.Metrics.RequestSeconds.WithLabelValues(route)
	a.Metrics.StartAtZero(route, outcomes())
	return func(c *gin.Context) {
		began, outcome := time.Now(), "ok"
		r, err := a.recovered(c, h)
		if err == nil {
			err = sendReply(c, r)
		}
		if err != nil {
			outcome = string(sendProblem(c, err))
			if c.Writer.Status() == http.StatusServiceUnavailable && exchangeOf(c).abandoned(c.Request) {
				outcome = "abandoned" // the client hung up, and no server is at fault
			}
		} else if r.replayed {
			outcome = "replayed"
		}
		a.Metrics.Requests.WithLabelValues(route, outcome).Inc()
		seconds.Observe(time.Since(began).Seconds())
	}
}

func (a *api) recovered(c *gin.Context, h handler) (r reply, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			a.Log.Error("a handler panicked", "request_id", c.Writer.Header().Get(requestIDHeader), "error", err, "stack", string(debug.Stack()))
		}
	}()
	return h(c)
}
