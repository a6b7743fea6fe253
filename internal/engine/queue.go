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

// A queue drives the batcher, and supplies what the batcher lacks: a clock, a mutex and a goroutine for each batch.
type queue struct {
	config  batch.Config
	run     func(context.Context, *runningBatch) batch.Outcome
	running sync.WaitGroup

	mu      sync.Mutex
	batcher *batch.Batcher[*call]
	batches map[*batch.Batch[*call]]*runningBatch
	timer   *time.Timer
	wakeAt  time.Time
	// failing says that the latest batch or ping found a server failing. backoff spaces out the batches meanwhile.
	failing bool
	backoff backoff.ExponentialBackOff
}

func newQueue(config batch.Config, run func(context.Context, *runningBatch) batch.Outcome) *queue {
	q := &queue{
		config:  config,
		run:     run,
		batcher: batch.New[*call](config),
		batches: map[*batch.Batch[*call]]*runningBatch{},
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
	q.running.Go(func() {
		defer cancel()
		outcome := q.run(ctx, running)
		q.update(func(now time.Time) {
			if !running.readAt.IsZero() {
				for _, w := range b.Waiters {
					w.Request.read.Store(false)
				}
			}
			delete(q.batches, b)
			q.batcher.Finish(now, b, outcome)
		})
	})
}

// add queues a request. Unless exclusive is set, the batcher is not told the lock keys, and so may run the
// request at the same time as others for the same product.
func (q *queue) add(r *order.Request, class batch.Class, lockKeys []stock.LockKey, exclusive bool) *call {
	c := &call{request: r, lockKeys: lockKeys, done: make(chan struct{})}
	if !exclusive {
		lockKeys = nil
	}
	q.update(func(now time.Time) {
		added, evicted := q.batcher.Add(now, c, class, lockKeys)
		c.waiter = added
		if added == nil {
			c.end(order.Result{Err: q.errFull()})
		} else if evicted != nil {
			evicted.Request.end(order.Result{Err: q.errFull()})
		}
	})
	return c
}

func (q *queue) errFull() error {
	return order.Errorf(order.Busy, "%d requests are waiting already; nothing was changed", q.config.QueueMax)
}

// wait returns the call's result. A call that times out or is cancelled leaves at once, unless it is pinned.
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
		why := order.Errorf(order.Busy, "the product stayed busy for %s; nothing was changed", q.config.Wait)
		if q.failing && ctx.Err() == nil {
			why = errUnavailable
		} else if c.orderLocked {
			why = order.Errorf(order.Busy, "another transaction has the order's row locked; nothing was changed")
		}
		q.stop(now, c, why)
	})
	<-c.done
	return c.result
}

// giveUp ends a call that has had no effect.
func (q *queue) giveUp(c *call, why error) { q.update(func(now time.Time) { q.stop(now, c, why) }) }

func (q *queue) stop(now time.Time, c *call, why error) {
	if c.pinned {
		c.stopReason = why
	} else if c.waiter != nil {
		q.batcher.Abandon(now, c.waiter)
		c.end(order.Result{Err: why})
	}
}

func (c *call) end(result order.Result) {
	c.waiter = nil
	c.result = result
	close(c.done)
}

func (q *queue) locked(b *runningBatch, missed []stock.LockKey) {
	q.update(func(now time.Time) { q.batcher.Locked(now, b.Batch, missed) })
}

// pin returns the batch's calls that are still waiting. These calls cannot leave until answer is called.
func (q *queue) pin(b *runningBatch) []*call {
	q.mu.Lock()
	defer q.mu.Unlock()
	calls := make([]*call, 0, len(b.Waiters))
	for _, w := range b.Waiters {
		if c := w.Request; c.waiter != nil {
			c.pinned = true
			calls = append(calls, c)
		}
	}
	return calls
}

// answer ends each pinned call with its result, unless the result is a retry.
// answered counts the calls that got a result.
func (q *queue) answer(calls []*call, results []order.Result) (answered int) {
	q.update(func(now time.Time) {
		for i, c := range calls {
			c.pinned = false
			missing, retry := results[i].Missing()
			switch {
			case !retry:
				q.batcher.Remove(c.waiter)
				c.end(results[i])
				answered++
			case c.stopReason != nil:
				q.stop(now, c, c.stopReason)
			case missing != nil:
				c.lockKeys = union(c.lockKeys, missing)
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
				w.Request.orderLocked = true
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

// obstacles returns the orders of the calls that may have made a write fail, and the other calls' stuck products.
func (q *queue) obstacles(calls []*call) (orders []uuid.UUID, skus []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range calls {
		switch {
		case c.waiter == nil:
		case c.waiter.IsSuspect():
			orders = append(orders, c.request.OrderID)
		default:
			skus = append(skus, stock.NamesOfKind(c.waiter.StuckKeys(), stock.ProductKind)...)
		}
	}
	return orders, skus
}
