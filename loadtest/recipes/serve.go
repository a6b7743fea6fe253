package recipes

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Serve runs the recipe on 127.0.0.1:$PORT until ctx ends, with its servers' addresses from the environment.
//
//	PUT  /goods/{sku}/units/{number}     sets the stock to number, and deletes the product's orders
//	POST /goods/{sku}/buyers/{number}    sells a unit to that buyer; answers 201, or 409 if refused
//	GET  /goods/{sku}/orders             returns the number of the product's orders
func (r Recipe) Serve(ctx context.Context) error {
	shop, err := r.connect(ctx)
	if err != nil {
		return err
	}
	_, err = shop.DB.Exec(ctx, schema)
	if err != nil {
		return err
	}
	addr := net.JoinHostPort("127.0.0.1", os.Getenv("PORT"))
	if r.RunWorker != nil {
		go r.RunWorker(shop, ctx, addr)
	}

	routes := http.NewServeMux()
	restock := func(s *Shop, ctx context.Context, sku, units int64) error { return s.restock(ctx, r, sku, units) }
	routes.Handle("PUT /goods/{sku}/units/{number}", handle(shop, http.StatusOK, restock))
	routes.Handle("POST /goods/{sku}/buyers/{number}", handle(shop, http.StatusCreated, r.Sell))
	routes.HandleFunc("GET /goods/{sku}/orders", shop.countOrders)
	server := &http.Server{Addr: addr, Handler: routes, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	err = server.ListenAndServe()
	if !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (r Recipe) connect(ctx context.Context) (*Shop, error) {
	db, dbErr := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	options, redisErr := redis.ParseURL(os.Getenv("REDIS_URL"))
	err := errors.Join(dbErr, redisErr)
	if err != nil {
		return nil, err
	}
	shop := &Shop{DB: db, Redis: redis.NewClient(options)}
	switch {
	case r.NeedsEtcd:
		shop.Etcd, err = clientv3.New(clientv3.Config{Endpoints: strings.Split(os.Getenv("ETCD_ENDPOINTS"), ",")})
	case r.NeedsZooKeeper:
		shop.ZooKeeper, _, err = zk.Connect(strings.Split(os.Getenv("ZOOKEEPER_SERVERS"), ","), Lease)
	}
	return shop, err
}

// handle returns a handler that calls action with the path's SKU and number. The action is not cancelled if the client
// disconnects.
func handle(shop *Shop, successStatus int, action func(*Shop, context.Context, int64, int64) error) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		sku, skuErr := strconv.ParseInt(request.PathValue("sku"), 10, 64)
		number, numberErr := strconv.ParseInt(request.PathValue("number"), 10, 64)
		if skuErr != nil || numberErr != nil {
			http.Error(w, "the SKU and the number in the path must be integers", http.StatusBadRequest)
			return
		}

		err := action(shop, context.WithoutCancel(request.Context()), sku, number)
		switch {
		case err == nil:
			w.WriteHeader(successStatus)
		case errors.Is(err, ErrSoldOut), errors.Is(err, ErrTryAgain):
			http.Error(w, err.Error(), http.StatusConflict)
		default:
			log.Print(err)
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

// restock sets a product's units and deletes its orders. It also increments the row's version, since some recipes check
// the version.
func (s *Shop) restock(ctx context.Context, r Recipe, sku, units int64) error {
	_, err := s.DB.Exec(ctx, `
		WITH cleared AS (DELETE FROM orders WHERE sku = $1)
		INSERT INTO goods (sku, units) VALUES ($1, $2)
		ON CONFLICT (sku) DO UPDATE SET units = $2, version = goods.version + 1`, sku, units)
	if err != nil || r.Restock == nil {
		return err
	}
	return r.Restock(s, ctx, sku, units)
}

func (s *Shop) countOrders(w http.ResponseWriter, request *http.Request) {
	var orders int64
	const countQuery = `SELECT count(*) FROM orders WHERE sku = $1::text::bigint`
	err := s.DB.QueryRow(request.Context(), countQuery, request.PathValue("sku")).Scan(&orders)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprintln(w, orders)
}

func lockKey(sku int64) string { return fmt.Sprint("lock:", sku) }
