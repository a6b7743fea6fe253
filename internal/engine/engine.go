// Package engine runs an instance's requests.
//
// Every change of stock joins one queue (queue.go), and is served with others by the one function in serve.go.
// Reads that arrive together share a query (shared.go). The leader also expires overdue orders (sweep.go).
// Every error that it returns is an *order.Error or a *stock.Invalid.
package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"shop/internal/batch"
	"shop/internal/guard"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// Config holds the strategy, and the settings of the same names.
type Config struct {
	Guard guard.Guard
	// PingLock, if the strategy has a lock server, reports whether that works.
	PingLock func(context.Context) error
	// Unbatched serves each request at once and by itself, since batching would keep one instance's writers apart.
	Unbatched bool

	BatchMax, QueueMax                   int
	LockWait                             time.Duration
	SimulatedWork, SimulatedWorkPerOrder time.Duration
	Reservations                         order.Policy
	// Barrier is nil outside the lab.
	Barrier *Barrier
}

// batchMax keeps a batch's work well within the TTL and its requests' wait. A batch
// that outlasted either would be lost, and under overload the next would be as large.
func (c Config) batchMax(ttl time.Duration) int {
	switch {
	case c.Unbatched:
		return 1
	case c.SimulatedWorkPerOrder == 0:
		return c.BatchMax
	}
	return max(1, min(c.BatchMax, int(min(ttl, c.LockWait)/4/c.SimulatedWorkPerOrder)))
}

// An Engine is one instance's shop.
type Engine struct {
	config Config
	store  *store.Store
	queue  *queue
	hints  hints

	products     *sharedRead[string, stock.Product]
	productPages *sharedRead[store.ProductQuery, store.Page[stock.Product]]
	orders       *sharedRead[uuid.UUID, order.Order]
	// orderKeys is apart from orders, so that a crowd that polls its orders does not delay payments.
	orderKeys *sharedRead[uuid.UUID, []stock.Key]
	slowReads atomic.Int64

	stopWatching func()
}

// New returns an engine that must be closed.
func New(s *store.Store, config Config) *Engine {
	e := &Engine{
		config: config, store: s,
		products:     newSharedRead(s.Products, lookupsPerQuery, config.LockWait),
		productPages: newSharedRead(s.ProductPages, pagesPerQuery, config.LockWait),
		orders:       newSharedRead(s.Orders, lookupsPerQuery, config.LockWait),
		orderKeys:    newSharedRead(s.OrderKeys, config.QueueMax, config.LockWait),
	}
	e.queue = newQueue(batch.Config{
		BatchMax: config.batchMax(s.LockTTL), QueueMax: config.QueueMax, Wait: config.LockWait, Concurrency: s.Writes.Size(),
	}, e.run)
	s.Metrics.ReportWaiting(e.queue.len)

	var ctx context.Context
	ctx, e.stopWatching = context.WithCancel(context.Background())
	e.queue.running.Go(func() { e.watchServers(ctx) })
	return e
}

// Close returns once every lock is released. All calls must have returned.
func (e *Engine) Close() {
	e.stopWatching()
	e.queue.running.Wait()
}

// Do queues a change of stock, and waits for its result.
func (e *Engine) Do(ctx context.Context, r *order.Request) (order.Result, error) {
	keys, err := e.keysFor(ctx, r)
	if err != nil {
		return order.Result{}, err
	}
	class := batch.Settlement
	if r.Purchase {
		class = batch.Purchase
	}
	result := e.queue.wait(ctx, e.queue.add(r, class, keys, !e.config.Unbatched))
	return result, result.Err
}

// keysFor returns the keys that a request probably needs. If it turns out to need more, it waits for another batch.
func (e *Engine) keysFor(ctx context.Context, r *order.Request) ([]stock.Key, error) {
	keys := r.Keys
	if r.OrderID != uuid.Nil {
		ofOrder, found, err := e.orderKeys.get(ctx, r.OrderID)
		if err != nil || !found {
			return nil, e.readError(err, order.NoOrder(r.OrderID))
		}
		keys = union(keys, ofOrder)
	}
	for _, group := range stock.Names(keys, stock.GroupKind) { // one that a product is to join
		if _, err := e.Product(ctx, keys[0].Name); err != nil {
			return nil, err
		}
		if err := e.inSession(ctx, func(s *store.Session) error { return s.AddGroup(ctx, group) }); err != nil {
			return nil, err
		}
	}
	if r.ChecksLimits {
		keys = e.hints.withGroups(keys)
	}
	return keys, nil
}

// CreateProduct adds a product. After a replay it returns the product as it now stands.
func (e *Engine) CreateProduct(ctx context.Context, idempotencyKey string, p stock.Product) (result order.Result, err error) {
	result.Product = p
	err = e.inSession(ctx, func(s *store.Session) (err error) {
		once := store.Idempotency{Key: idempotencyKey, Fingerprint: order.CreateFingerprint(p)}
		result.Replayed, err = s.CreateProduct(ctx, once, &result.Product)
		if errors.Is(err, store.ErrFenced) {
			return order.Errorf(order.AlreadyExists, "a product with the sku %q exists already", p.SKU)
		}
		return err
	})
	if err == nil && result.Replayed {
		result.Product, err = e.Product(ctx, p.SKU)
	}
	return result, err
}

// CloseKey settles every attempt with an idempotency key, and says what became of it. ownKey is that of this request.
func (e *Engine) CloseKey(ctx context.Context, ownKey, key string) (use order.KeyUse, replayed bool, err error) {
	if ownKey == key { // the client sends a checkout's key with each of its requests
		ownKey = ""
	}
	err = e.inSession(ctx, func(s *store.Session) (err error) {
		use, replayed, err = s.CloseKey(ctx, store.Idempotency{Key: ownKey, Fingerprint: order.CloseFingerprint(key)}, key)
		return err
	})
	return use, replayed, err
}

// inSession runs a write that needs no lock on a product.
func (e *Engine) inSession(ctx context.Context, write func(*store.Session) error) error {
	waiting, cancel := context.WithTimeout(ctx, e.config.LockWait)
	defer cancel()
	session, err := e.store.NewSession(waiting)
	if err == nil {
		defer session.Close(ctx)
		err = write(session)
	}
	return e.Explain(err)
}
