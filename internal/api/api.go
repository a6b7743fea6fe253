// Package api serves the shop over HTTP. It routes and validates requests, maps errors to HTTP statuses, and limits the
// memory that request and response bodies use.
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

// Config holds the dependencies and settings of the routes.
type Config struct {
	Shop     *engine.Engine
	Feed     *feed.Feed
	Importer *catalog.Importer
	Metrics  *telemetry.Metrics
	Log      *slog.Logger
	// APIToken and AdminToken are both set or both empty.
	APIToken, AdminToken string
	// PreviousAPIToken and PreviousAdminToken are the old tokens during a rotation. If set, they are accepted too.
	PreviousAPIToken, PreviousAdminToken string
	// Dependencies are the servers that /readyz checks.
	Dependencies []Dependency
	// Stopping is closed when the instance has been asked to stop.
	Stopping <-chan struct{}
}

// A Dependency is a server that /readyz checks, such as PostgreSQL or Redis.
type Dependency struct {
	Name string
	Ping func(context.Context) error
	// Optional says that orders do not need the server. If it fails, /readyz says so, but the instance stays ready.
	Optional bool
}

type api struct {
	Config
	authorizer *authorizer
	probeCache probeCache
	// importSemaphore admits one import at a time, so that only one uploaded file is in memory.
	importSemaphore chan struct{}
}

// A handler serves one route. It does not write the response: toGinHandler sends the response or the error.
type handler func(*gin.Context) (response, error)

// readMethods are the methods of a route that changes nothing.
var readMethods = []string{http.MethodGet, http.MethodHead}

var errNoRoute = &order.Error{
	Code:   order.NotFound,
	Detail: "no such route; /openapi.yaml lists them, none ends in a slash, and a slash in a sku is written %2F",
}

// New returns the handler of all routes.
func New(config Config) http.Handler {
	a := &api{Config: config, authorizer: newAuthorizer(config), importSemaphore: make(chan struct{}, 1)}

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	// A SKU may contain a slash, so routes match the escaped path.
	router.UseEscapedPath = true
	// gin's own unescaping would turn a plus in a SKU into a space.
	router.UnescapePathValues = false
	router.HandleMethodNotAllowed = true
	router.RedirectTrailingSlash = false
	router.Use(logFailures(config.Log), newMemoryBudget().middleware, a.drain)

	a.addShopRoutes(router)

	// These routes need no token.
	metrics := promhttp.HandlerFor(config.Metrics.Registry, promhttp.HandlerOpts{})
	router.Match(readMethods, "/livez", serveLivez)
	router.Match(readMethods, "/readyz", a.serveReadyz)
	router.Match(readMethods, "/metrics", gin.WrapH(metrics))
	router.Match(readMethods, "/openapi.yaml", func(c *gin.Context) {
		c.Data(http.StatusOK, "application/yaml", openAPI)
	})

	router.NoRoute(a.toGinHandler("other", func(*gin.Context) (response, error) {
		return response{}, errNoRoute
	}))
	router.NoMethod(a.toGinHandler("other", func(c *gin.Context) (response, error) {
		allowed := c.Writer.Header().Get("Allow")
		return response{}, &order.Error{Code: codeMethodNotAllowed, Detail: "this route takes " + allowed}
	}))
	return router
}

// addShopRoutes adds the routes under /v1.
func (a *api) addShopRoutes(router *gin.Engine) {
	route := func(method, path string, required role, h handler) {
		methods := []string{method}
		if method == http.MethodGet {
			methods = readMethods
		} else if path != importsPath { // An import is the only change that takes query parameters.
			h = rejectQuery(method, h)
		}
		router.Match(methods, path, a.toGinHandler(method+" "+path, a.withRequestChecks(required, h)))
	}

	route(http.MethodPost, "/v1/products", adminRole, a.createProduct)
	route(http.MethodGet, "/v1/products", clientRole, requireRoomForPage(a.listProducts))
	route(http.MethodGet, "/v1/products/:sku", clientRole, a.getProduct)
	route(http.MethodPatch, "/v1/products/:sku", adminRole, a.changeProduct(parseEdit))
	route(http.MethodDelete, "/v1/products/:sku", adminRole, a.deleteProduct)
	route(http.MethodGet, "/v1/products/:sku/books", adminRole, a.getLedger)
	route(http.MethodPost, "/v1/products/:sku/adjust", adminRole, a.changeProduct(parseAdjustment))
	route(http.MethodPost, "/v1/products/:sku/decrement", clientRole, a.changeProduct(quantityParser(order.Decrement)))
	route(http.MethodPost, "/v1/products/:sku/restock", adminRole, a.changeProduct(quantityParser(order.Restock)))

	route(http.MethodPost, "/v1/orders", clientRole, a.placeOrder)
	route(http.MethodGet, "/v1/orders", clientRole, requireRoomForPage(a.listOrders))
	route(http.MethodGet, "/v1/orders/:id", clientRole, a.getOrder)
	route(http.MethodPut, "/v1/orders/:id/items", clientRole, a.changeOrder(parseAmend))
	route(http.MethodPost, "/v1/orders/:id/confirm", clientRole, a.changeOrder(parseConfirm))
	route(http.MethodPost, "/v1/orders/:id/cancel", clientRole, a.changeOrder(parseCancel))
	route(http.MethodPost, "/v1/orders/:id/extend", clientRole, a.changeOrder(parseExtend))
	route(http.MethodPost, "/v1/orders/:id/ship", clientRole, a.changeOrder(parseShip))
	route(http.MethodPost, "/v1/orders/:id/returns", clientRole, a.changeOrder(parseReturn))

	route(http.MethodPost, "/v1/keys/:key/close", clientRole, a.closeIdempotencyKey)
	route(http.MethodPost, importsPath, adminRole, a.importProducts)
	route(http.MethodGet, "/v1/events", clientRole, requireRoomForPage(a.listEvents))
}
