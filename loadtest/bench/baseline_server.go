package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// serveCmd runs one instance of a baseline. Its environment variables have the same names as those of `shop serve`, so
// that package stack can start either program. LOCK_STRATEGY names the baseline.
type serveCmd struct {
	LockStrategy     string   `env:"LOCK_STRATEGY"`
	ListenAddr       string   `env:"LISTEN_ADDR"`
	DatabaseURL      string   `env:"DATABASE_URL"`
	LockPrefix       string   `env:"LOCK_PREFIX"`
	RedisURL         string   `env:"REDIS_URL"`
	RedlockURLs      []string `env:"REDLOCK_URLS"`
	EtcdEndpoints    []string `env:"ETCD_ENDPOINTS"`
	ZookeeperServers []string `env:"ZOOKEEPER_SERVERS"`
}

// An item is one line of an order. The types item, order and product imitate the JSON of shop's API.
type item struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	Returned int64  `json:"returned"`
}

type order struct {
	ID         uuid.UUID `json:"id"`
	CustomerID string    `json:"customer_id"`
	Items      []item    `json:"items"`
	Status     string    `json:"status"`
	CreatedAt  time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at"`
	Reference  *string   `json:"reference"`

	idempotencyKey string
}

type product struct {
	SKU              string     `json:"sku"`
	Name             string     `json:"name"`
	Stocked          int64      `json:"stocked"`
	Available        int64      `json:"available"`
	LimitPerCustomer *int64     `json:"limit_per_customer"`
	OnSale           bool       `json:"on_sale"`
	OpensAt          *time.Time `json:"opens_at"`
	ClosesAt         *time.Time `json:"closes_at"`
	LimitGroup       *string    `json:"limit_group"`
}

// A seller stores an order and subtracts its units from the stock, or returns errSoldOut.
type seller func(context.Context, *order) error

var errSoldOut = errors.New("sold_out")

// An addRoutesFunc adds a baseline's handlers to an instance.
type addRoutesFunc func(context.Context, *serveCmd, *gin.Engine) error

// noOpRoutes adds a route that answers each order with 201 and stores nothing. That baseline shows the highest request
// rate that this machine can serve.
func noOpRoutes(_ context.Context, _ *serveCmd, engine *gin.Engine) error {
	engine.POST("/v1/orders", func(g *gin.Context) { g.Status(http.StatusCreated) })
	return nil
}

// sellingRoutes returns a function that adds three routes. The route that places an order calls the seller from
// newSeller. The routes that confirm an order and read a product use shop's tables directly.
func sellingRoutes(newSeller func(*serveCmd, shopDB) (seller, error)) addRoutesFunc {
	return func(ctx context.Context, c *serveCmd, engine *gin.Engine) error {
		db, err := c.connect(ctx)
		if err != nil {
			return err
		}
		sell, err := newSeller(c, db)
		if err != nil {
			return err
		}
		engine.POST("/v1/orders", placeOrder(sell))
		engine.POST("/v1/orders/:id/confirm", confirmOrder(db))
		engine.GET("/v1/products/:sku", getProduct(db))
		return nil
	}
}

func (c *serveCmd) Run(ctx context.Context) error {
	i := slices.Index(namesOf(baselines), c.LockStrategy)
	if i < 0 {
		return fmt.Errorf("there is no baseline %q", c.LockStrategy)
	}
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.GET("/readyz", func(g *gin.Context) { g.Status(http.StatusOK) })
	err := baselines[i].addRoutes(ctx, c, engine)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: c.ListenAddr, Handler: engine, ReadHeaderTimeout: 5 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	err = server.ListenAndServe()
	if !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (c *serveCmd) connect(ctx context.Context) (shopDB, error) {
	config, err := pgxpool.ParseConfig(c.DatabaseURL)
	if err != nil {
		return shopDB{}, err
	}
	// A baseline gets the same planner settings as shop.
	maps.Copy(config.ConnConfig.RuntimeParams, map[string]string{
		"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "enable_bitmapscan": "off", "jit": "off",
	})
	pool, err := pgxpool.NewWithConfig(ctx, config)
	return shopDB{pool}, err
}

func placeOrder(sell seller) gin.HandlerFunc {
	return func(g *gin.Context) {
		var o order
		bindErr := g.ShouldBindJSON(&o)
		if bindErr != nil || len(o.Items) == 0 {
			g.JSON(http.StatusBadRequest, gin.H{"code": "invalid_request"})
			return
		}
		slices.SortFunc(o.Items, func(a, b item) int { return strings.Compare(a.SKU, b.SKU) })
		o.ID = uuid.Must(uuid.NewV7())
		o.Status = "reserved"
		o.idempotencyKey = g.GetHeader("Idempotency-Key")
		o.CreatedAt = time.Now()
		o.ExpiresAt = o.CreatedAt.Add(15 * time.Minute)

		err := sell(context.WithoutCancel(g.Request.Context()), &o)
		switch {
		case errors.Is(err, errSoldOut):
			g.JSON(http.StatusConflict, gin.H{"code": err.Error()})
		case err != nil:
			g.JSON(http.StatusInternalServerError, gin.H{"code": err.Error()})
		default:
			g.Header("Location", "/v1/orders/"+o.ID.String())
			g.JSON(http.StatusCreated, o)
		}
	}
}

func confirmOrder(db shopDB) gin.HandlerFunc {
	return func(g *gin.Context) {
		id, err := uuid.Parse(g.Param("id"))
		if err != nil {
			g.JSON(http.StatusNotFound, gin.H{"code": "not_found"})
			return
		}
		o, err := db.confirm(context.WithoutCancel(g.Request.Context()), id)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			g.JSON(http.StatusConflict, gin.H{"code": "closed"})
		case err != nil:
			g.JSON(http.StatusInternalServerError, gin.H{"code": err.Error()})
		default:
			g.JSON(http.StatusOK, o)
		}
	}
}

func getProduct(db shopDB) gin.HandlerFunc {
	return func(g *gin.Context) {
		p, err := db.product(context.WithoutCancel(g.Request.Context()), g.Param("sku"))
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			g.JSON(http.StatusNotFound, gin.H{"code": "not_found"})
		case err != nil:
			g.JSON(http.StatusInternalServerError, gin.H{"code": err.Error()})
		default:
			g.JSON(http.StatusOK, p)
		}
	}
}
