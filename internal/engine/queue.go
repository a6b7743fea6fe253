package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

// A queue drives the batcher, and supplies what the batcher lacks: a clock, a mutex, and goroutines to run the batches.
type queue struct {
	config     batch.Config
	runBatch   func(context.Context, *runningBatch) batch.Outcome
	goroutines sync.WaitGroup

	mu      sync.Mutex
	batcher *batch.Batcher[*call]
	batches map[*batch.Batch[*call]]*runningBatch
	timer   *time.Timer
	wakeAt  time.Time
	// serverIsFailing says that the latest batch or ping found a server failing.
	serverIsFailing bool
	// backoff gives the pause between batches while a server is failing.
	backoff backoff.ExponentialBackOff
}

func newQueue(config batch.Config, run func(context.Context, *runningBatch) batch.Outcome) *queue {
	q := &queue{
		config:   config,
		runBatch: run,
		batcher:  batch.New[*call](config),
		batches:  map[*batch.Batch[*call]]*runningBatch{},
		backoff: backoff.ExponentialBackOff{
			InitialInterval:     10 * time.Millisecond,
			Multiplier:          2,
			MaxInterval:         150 * time.Millisecond,
			RandomizationFactor: 0.3,
		},
	}
	// The first delay is a placeholder: update resets the timer whenever the batcher asks to be woken.
	q.timer = time.AfterFunc(time.Hour, func() { q.update(func(time.Time) {}) })
	return q
}

// update applies an event to the batcher, and then does what the batcher asks for.
func (q *queue) update(event func(now time.Time)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	event(now)
	ready := q.batcher.Ready(now)
	for _, b := range ready.Start {
		q.start(b)
	}
	for _, b := range ready.Cancel {
		q.batches[b].cancel()
	}
	if !ready.WakeAt.IsZero() && !ready.WakeAt.Equal(q.wakeAt) {
		q.wakeAt = ready.WakeAt
		q.timer.Reset(ready.WakeAt.Sub(now))
	}
}

func (q *queue) start(b *batch.Batch[*call]) {
	ctx, cancel := context.WithCancel(context.Background())
	running := &runningBatch{Batch: b, cancel: cancel}
	q.batches[b] = running
	q.goroutines.Go(func() {
		defer cancel()
		outcome := q.runBatch(ctx, running)
		q.update(func(now time.Time) {
			if !running.readAt.IsZero() {
				for _, w := range b.Waiters {
					w.Request.batchHasRead.Store(false)
				}
			}
			delete(q.batches, b)
			q.batcher.Finish(now, b, outcome)
		})
	})
}

// add queues a request, and tells the batcher its lock keys. The request's batch therefore never runs concurrently with
// another batch of this instance that needs one of those lock keys.
func (q *queue) add(r *order.Request, class batch.Class, lockKeys []stock.LockKey) *call {
	return q.enqueue(newCall(r, lockKeys), class, lockKeys)
}

// addConcurrent queues a request without telling the batcher its lock keys.
// The request may therefore run concurrently with other requests for the same product.
func (q *queue) addConcurrent(r *order.Request, class batch.Class, lockKeys []stock.LockKey) *call {
	return q.enqueue(newCall(r, lockKeys), class, nil)
}

func (q *queue) enqueue(c *call, class batch.Class, lockKeys []stock.LockKey) *call {
	q.update(func(now time.Time) {
		added, evicted := q.batcher.Add(now, c, class, lockKeys)
		c.waiter = added
		if added == nil {
			c.complete(order.Result{Err: q.queueFullError()})
		} else if evicted != nil {
			evicted.Request.complete(order.Result{Err: q.queueFullError()})
		}
	})
	return c
}

func (q *queue) queueFullError() error {
	return order.Errorf(order.Busy, "%d requests are waiting already; nothing was changed", q.config.QueueMax)
}

// wait returns the call's result. A call that times out or is cancelled fails at once, unless its write is in flight.
func (q *queue) wait(ctx context.Context, c *call) order.Result {
	timer := time.NewTimer(q.config.Wait)
	defer timer.Stop()
	select {
	case <-c.done:
		return c.result
	case <-timer.C:
	case <-ctx.Done():
	}
	q.update(func(now time.Time) {
		reason := order.Errorf(order.Busy, "the product stayed busy for %s; nothing was changed", q.config.Wait)
		if q.serverIsFailing && ctx.Err() == nil {
			reason = errUnavailable
		} else if c.orderRowIsLocked {
			reason = order.Errorf(order.Busy, "another transaction has the order's row locked; nothing was changed")
		}
		q.abandon(now, c, reason)
	})
	<-c.done
	return c.result
}

// failCall removes a call that has had no effect from the queue, and fails it with the given reason.
func (q *queue) failCall(c *call, reason error) {
	q.update(func(now time.Time) { q.abandon(now, c, reason) })
}

// abandon is failCall for a caller that holds the mutex. For a pinned call, it only records the reason.
func (q *queue) abandon(now time.Time, c *call, reason error) {
	if c.isPinned {
		c.abandonReason = reason
	} else if c.waiter != nil {
		q.batcher.Abandon(now, c.waiter)
		c.complete(order.Result{Err: reason})
	}
}

func (c *call) complete(result order.Result) {
	c.waiter = nil
	c.result = result
	close(c.done)
}

func (q *queue) reportLockResult(b *runningBatch, missed []stock.LockKey) {
	q.update(func(now time.Time) { q.batcher.KeysLocked(now, b.Batch, missed) })
}

// pinCalls returns the batch's calls that are still queued. Until answer is called, these calls cannot time out or be
// cancelled, since their write may commit.
func (q *queue) pinCalls(b *runningBatch) []*call {
	q.mu.Lock()
	defer q.mu.Unlock()
	calls := make([]*call, 0, len(b.Waiters))
	for _, w := range b.Waiters {
		if c := w.Request; c.waiter != nil {
			c.isPinned = true
			calls = append(calls, c)
		}
	}
	return calls
}

// answer unpins the calls, and completes each call with its result. A call whose result is an order.Retry stays queued
// for another batch, unless it timed out or was cancelled while pinned. answer returns the number of calls that
// received their result.
func (q *queue) answer(calls []*call, results []order.Result) (answered int) {
	q.update(func(now time.Time) {
		for i, c := range calls {
			c.isPinned = false
			missing, retry := results[i].NeedsRetry()
			switch {
			case !retry:
				q.batcher.Remove(c.waiter)
				c.complete(results[i])
				answered++
			case c.abandonReason != nil:
				q.abandon(now, c, c.abandonReason)
			case missing != nil:
				c.lockKeys = unionOfLockKeys(c.lockKeys, missing)
				q.batcher.SetKeys(now, c.waiter, c.lockKeys)
			}
		}
	})
	return answered
}

// blockOrders pauses the batch's calls that concern any of the locked orders.
func (q *queue) blockOrders(b *runningBatch, locked []uuid.UUID) {
	q.update(func(now time.Time) {
		for _, w := range b.Waiters {
			if slices.Contains(locked, w.Request.request.OrderID) {
				w.Request.orderRowIsLocked = true
				q.batcher.Block(now, w)
			}
		}
	})
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.batcher.Len()
}

// suspectOrdersAndStuckSKUs returns what is delaying the given calls: the orders of the calls that may have caused a
// write to fail, and the stuck products of the other calls.
func (q *queue) suspectOrdersAndStuckSKUs(calls []*call) (orders []uuid.UUID, skus []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range calls {
		switch {
		case c.waiter == nil: // The call has already completed.
		case c.waiter.IsSuspect():
			orders = append(orders, c.request.OrderID)
		default:
			skus = append(skus, stock.NamesOfKind(c.waiter.StuckKeys(), stock.ProductKind)...)
		}
	}
	return orders, skus
}
