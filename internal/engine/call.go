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
	// batchHasRead says that the call's batch has locked and read its rows, and so no longer needs the lock server.
	batchHasRead atomic.Bool

	// The queue's mutex guards the next four fields. waiter is nil once the call has ended.
	waiter *batch.Waiter[*call]
	// isPinned says that the call's write is in flight, so the call must stay queued until the outcome is known.
	isPinned bool
	// abandonReason is set if a pinned call timed out or was cancelled. The call fails with it if the write had no
	// effect.
	abandonReason error
	// orderRowIsLocked says that a write for this call has timed out on the row lock of its order.
	orderRowIsLocked bool

	result order.Result
	done   chan struct{}
}

func newCall(r *order.Request, lockKeys []stock.LockKey) *call {
	return &call{request: r, lockKeys: lockKeys, done: make(chan struct{})}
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
	// isReadOnly says that the batch takes no lock, and must not write.
	isReadOnly bool
	// readAt is when the batch finished its read, or zero.
	readAt time.Time
}

// query describes what the batch must read for its requests. It does not access the database.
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

// markRead records that the batch has finished its read.
func (b *runningBatch) markRead() {
	b.readAt = time.Now()
	for _, w := range b.Waiters {
		w.Request.batchHasRead.Store(true)
	}
}

func unionOfLockKeys(a, b []stock.LockKey) []stock.LockKey {
	return stock.SortLockKeys(slices.Concat(a, b))
}
