package engine

import (
	"context"
	"errors"
	"slices"

	"shop/internal/guard"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// errNobodyToServe ends a batch none of whose requests has all its keys.
var errNobodyToServe = errors.New("the batch has no request to serve")

// acquire is the one step that locks. It locks the keys that the batcher asks for, and tells it which were missed,
// until that has settled who is in the batch. Then it reads what those requests need.
func (e *Engine) acquire(
	ctx context.Context, b *runningBatch, section guard.Section, session *store.Session,
) (order.Snapshot, error) {
	for len(b.ToLock) > 0 {
		missed, err := lockNext(ctx, b, section, session)
		if err != nil {
			return order.Snapshot{}, err
		}
		e.queue.locked(b, missed)
	}
	if len(b.Waiters) == 0 {
		return order.Snapshot{}, errNobodyToServe
	}
	return section.Read(ctx, b.query())
}

// lockNext locks b.ToLock, and returns the keys that did not come.
func lockNext(
	ctx context.Context, b *runningBatch, section guard.Section, session *store.Session,
) (missed []stock.LockKey, err error) {
	keys := b.ToLock
	if b.CheckRows {
		// A key can be stuck on its row, whatever the strategy. Asking for the row first spares the lock server.
		missed, err = session.CheckRows(ctx, keys, b.Timeout)
		keys = without(keys, missed)
		if err != nil || len(keys) == 0 {
			return missed, err
		}
	}
	notLocked, err := section.Lock(ctx, keys, b.Timeout)
	if err == nil && b.MayGrow {
		err = session.Flush(ctx)
	}
	return append(missed, notLocked...), err
}

func without(keys, dropped []stock.LockKey) []stock.LockKey {
	isDropped := make(map[stock.LockKey]bool, len(dropped))
	for _, key := range dropped {
		isDropped[key] = true
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key stock.LockKey) bool { return isDropped[key] })
}
