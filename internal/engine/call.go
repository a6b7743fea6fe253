package engine

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// A call is a request from when it is queued until it has its result.
type call struct {
	request *order.Request
	// lockKeys has the lock keys that the request is known to need, sorted.
	// Only the call's own batch changes lockKeys, under the queue's mutex.
	lockKeys []stock.LockKey
	// read says that the call's batch has locked and read, and so no longer needs the lock server.
	read atomic.Bool

	// The queue's mutex guards the next four fields. waiter is nil once the call has ended.
	waiter *batch.Waiter[*call]
	// pinned says that the call's write is under way.
	// If a pinned call gives up, stopReason keeps the reason until the write's outcome is known.
	pinned     bool
	stopReason error
	// orderLocked says that a write for this call has timed out on the row lock of its order.
	orderLocked bool

	result order.Result
	done   chan struct{}
}

func requestsOf(calls []*call) []*order.Request {
	requests := make([]*order.Request, len(calls))
	for i, c := range calls {
		requests[i] = c.request
	}
	return requests
}

// A runningBatch is a batch that a goroutine is serving.
type runningBatch struct {
	*batch.Batch[*call]
	cancel context.CancelFunc
	// readOnly says that the batch has taken no lock, and must not write.
	readOnly bool
	readAt   time.Time
}

func (b *runningBatch) query() store.Query {
	q := store.Query{Timeout: b.Timeout, Requests: make([]*order.Request, len(b.Waiters))}
	seen := map[stock.LockKey]bool{}
	for i, w := range b.Waiters {
		q.Requests[i] = w.Request.request
		for _, lockKey := range w.Request.lockKeys {
			if !seen[lockKey] {
				seen[lockKey] = true
				q.LockKeys = append(q.LockKeys, lockKey)
			}
		}
	}
	stock.SortLockKeys(q.LockKeys)
	return q
}

func (b *runningBatch) markRead() {
	b.readAt = time.Now()
	for _, w := range b.Waiters {
		w.Request.read.Store(true)
	}
}

func union(a, b []stock.LockKey) []stock.LockKey { return stock.SortLockKeys(slices.Concat(a, b)) }
