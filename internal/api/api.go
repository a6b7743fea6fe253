// Package api serves the shop over HTTP: it has the routes, their validation and their statuses.
package api

import (
	"context"
	_ "embed"
	"log/slog"
	"net/http"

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
	// APIToken and AdminToken are both set or both empty.
	APIToken, AdminToken string
	// The previous tokens, if set, are accepted too.
	PreviousAPIToken, PreviousAdminToken string
	Servers                              []Server
	// Stopping closes when the instance has been asked to stop.
	Stopping <-chan struct{}
}

// A Server is a dependency that /readyz checks.
type Server struct {
	Name string
	Ping func(context.Context) error
	// Optional servers are reported, but sales go on without them.
	Optional bool
}

type api struct {
	Config
	access    *access
	readiness readiness
	// importing is a semaphore that lets one import at a time have its file in memory.
	importing chan struct{}
}

type handler func(*gin.Context) (reply, error)

// readMethods are the methods of a route that changes nothing.
var readMethods = []string{http.MethodGet, http.MethodHead}

var errNoRoute = &order.Error{
	Code:   order.NotFound,
	Detail: "no such route; /openapi.yaml lists them, none ends in a slash, and a slash in a sku is written %2F",
}

// New returns the handler of all routes.
func New(config Config) http.Handler {
	a := &api{Config: config, access: newAccess(config), importing: make(chan struct{}, 1)}

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	// A SKU may contain a slash, so routes match the escaped path.
	router.UseEscapedPath = true
	// gin's own unescaping would turn a plus in a SKU into a space.
	router.UnescapePathValues = false
	router.HandleMethodNotAllowed = true
	router.RedirectTrailingSlash = false
	router.Use(logFailures(config.Log), newBudget().attachExchange, a.drain)

	a.addShopRoutes(router)

	// These routes need no token.
	metrics := promhttp.HandlerFor(config.Metrics.Registry, promhttp.HandlerOpts{})
	router.Match(readMethods, "/livez", live)
	router.Match(readMethods, "/readyz", a.ready)
	router.Match(readMethods, "/metrics", gin.WrapH(metrics))
	router.Match(readMethods, "/openapi.yaml", func(c *gin.Context) {
		c.Data(http.StatusOK, "application/yaml", openAPI)
	})

	router.NoRoute(a.serve("other", func(*gin.Context) (reply, error) {
		return reply{}, errNoRoute
	}))
	router.NoMethod(a.serve("other", func(c *gin.Context) (reply, error) {
		return reply{}, &order.Error{Code: wrongMethod, Detail: "this route takes " + c.Writer.Header().Get("Allow")}
	}))
	return router
}

// addShopRoutes adds the routes under /v1.
func (a *api) addShopRoutes(router *gin.Engine) {
	route := func(method, path string, needs role, h handler) {
		methods := []string{method}
		if method == http.MethodGet {
			methods = readMethods
		} else if path != importsPath {
			h = withoutQuery(method, h)
		}
		router.Match(methods, path, a.serve(method+" "+path, a.checked(needs, h)))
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

	route(http.MethodPost, "/v1/keys/:key/close", ordinary, a.closeIdempotencyKey)
	route(http.MethodPost, importsPath, admin, a.importProducts)
	route(http.MethodGet, "/v1/events", ordinary, ifRoomForPage(a.listEvents))
}
