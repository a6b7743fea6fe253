// Package engine runs an instance's requests.
//
// Every change of stock joins one queue (queue.go), and is served in a batch (serve.go).
// Creating a product or a limit group, and closing an idempotency key, bypass that queue (directwrite.go).
// Reads that arrive together share a query (sharedread.go). The leader also expires overdue orders (expiry.go).
// Every error that the engine returns, except from Ping, is an *order.Error or a *stock.FieldError.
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

// Config has the locking strategy and the engine's settings. BatchMax is the setting BATCH_MAX, and so on.
type Config struct {
	Guard guard.Guard
	// PingLock checks that the server that stores the leases responds. It is nil unless the strategy uses leases.
	PingLock func(context.Context) error
	// NeverBatches serves each request alone, and lets requests for the same product run concurrently. The engine then
	// never calls Section.Lock, so NeverBatches is only for the strategy "none". BATCH_MAX=1 is different: an instance
	// then still serves one request at a time for each product, whatever the strategy.
	NeverBatches bool

	BatchMax, QueueMax                   int
	LockWait                             time.Duration
	SimulatedWork, SimulatedWorkPerOrder time.Duration
	Reservations                         order.ReservationPolicy
	// Barrier is nil outside the lab.
	Barrier *Barrier
}

// batchMax returns the batch size limit, lowered so that a batch's simulated work takes at most a quarter of lockTTL
// and of LockWait. A batch that exceeded either would fail, and under overload every later batch would fail too.
func (c Config) batchMax(lockTTL time.Duration) int {
	switch {
	case c.NeverBatches:
		return 1
	case c.SimulatedWorkPerOrder == 0:
		return c.BatchMax
	}
	workLimit := min(lockTTL, c.LockWait) / 4
	ordersThatFit := int(workLimit / c.SimulatedWorkPerOrder)
	return max(1, min(c.BatchMax, ordersThatFit))
}

// An Engine runs the requests of one instance.
type Engine struct {
	config       Config
	store        *store.Store
	queue        *queue
	productHints productHints
	rowQueues    *rowQueues

	products     *sharedRead[string, stock.Product]
	productPages *sharedRead[store.ProductQuery, store.Page[stock.Product]]
	groups       *sharedRead[string, struct{}]
	orders       *sharedRead[uuid.UUID, order.Order]
	// orderLockKeys is separate from orders, so that clients polling their orders do not delay payments.
	orderLockKeys *sharedRead[uuid.UUID, []stock.LockKey]
	// orderPageReads counts the calls of Orders that are in progress.
	orderPageReads atomic.Int64

	stopWatching func()
}

// New returns an engine that must be closed.
func New(s *store.Store, config Config) *Engine {
	e := &Engine{
		config:        config,
		store:         s,
		rowQueues:     newRowQueues(maxWaitingWrites),
		products:      newSharedRead(s.Products, lookupsPerQuery, config.LockWait),
		productPages:  newSharedRead(s.ProductPages, pagesPerQuery, config.LockWait),
		groups:        newSharedRead(s.StoredGroups, lookupsPerQuery, config.LockWait),
		orders:        newSharedRead(s.Orders, lookupsPerQuery, config.LockWait),
		orderLockKeys: newSharedRead(s.OrderLockKeys, config.QueueMax, config.LockWait),
	}
	e.queue = newQueue(batch.Config{
		BatchMax:    config.batchMax(s.LockTTL),
		QueueMax:    config.QueueMax,
		Wait:        config.LockWait,
		Concurrency: s.WritePool.Size(),
	}, e.runBatch)
	s.Metrics.RegisterWaitingGauge(func() int { return e.queue.len() + e.rowQueues.len() })

	var ctx context.Context
	ctx, e.stopWatching = context.WithCancel(context.Background())
	e.queue.goroutines.Go(func() { e.watchServers(ctx) })
	return e
}

// Close returns once every lock is released. All calls of the engine's other methods must have returned.
func (e *Engine) Close() {
	e.stopWatching()
	e.queue.goroutines.Wait()
}

// Do queues a change of stock, and waits for its result.
func (e *Engine) Do(ctx context.Context, r *order.Request) (order.Result, error) {
	lockKeys, err := e.lockKeysFor(ctx, r)
	if err != nil {
		return order.Result{}, err
	}
	class := batch.Settlement
	if r.IsPurchase {
		class = batch.Purchase
	}
	var queued *call
	if e.config.NeverBatches {
		queued = e.queue.addConcurrent(r, class, lockKeys)
	} else {
		queued = e.queue.add(r, class, lockKeys)
	}
	result := e.queue.wait(ctx, queued)
	return result, result.Err
}
