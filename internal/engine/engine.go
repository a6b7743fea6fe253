// Package engine runs an instance's requests.
//
// Every change of stock joins one queue (queue.go), and is served with others by the one function in serve.go.
// Creating a product or a limit group, and closing an idempotency key, go round that queue (unlocked.go).
// Reads that arrive together share a query (shared.go). The leader also expires overdue orders (sweep.go).
// Every error that it returns is an *order.Error or a *stock.Invalid.
package engine

import (
	"context"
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
	lines  *lines

	products     *sharedRead[string, stock.Product]
	productPages *sharedRead[store.ProductQuery, store.Page[stock.Product]]
	groups       *sharedRead[string, struct{}]
	orders       *sharedRead[uuid.UUID, order.Order]
	// orderKeys is apart from orders, so that a crowd that polls its orders does not delay payments.
	orderKeys *sharedRead[uuid.UUID, []stock.LockKey]
	slowReads atomic.Int64

	stopWatching func()
}

// New returns an engine that must be closed.
func New(s *store.Store, config Config) *Engine {
	e := &Engine{
		config: config, store: s, lines: newLines(maxWaitingWrites),
		products:     newSharedRead(s.Products, lookupsPerQuery, config.LockWait),
		productPages: newSharedRead(s.ProductPages, pagesPerQuery, config.LockWait),
		groups:       newSharedRead(s.StoredGroups, lookupsPerQuery, config.LockWait),
		orders:       newSharedRead(s.Orders, lookupsPerQuery, config.LockWait),
		orderKeys:    newSharedRead(s.OrderLockKeys, config.QueueMax, config.LockWait),
	}
	e.queue = newQueue(batch.Config{
		BatchMax: config.batchMax(s.LockTTL), QueueMax: config.QueueMax, Wait: config.LockWait, Concurrency: s.Writes.Size(),
	}, e.run)
	s.Metrics.ReportWaiting(func() int { return e.queue.len() + e.lines.len() })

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
