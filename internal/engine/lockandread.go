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

// errEmptyBatch ends a batch in which no request has all its lock keys.
var errEmptyBatch = errors.New("the batch has no request to serve")

// lockAndRead locks the lock keys that the batcher asks for and reports the missed ones, until the batch's list of
// requests is final. Then it reads the rows that those requests need.
func (e *Engine) lockAndRead(
	ctx context.Context, b *runningBatch, section guard.Section, session *store.Session,
) (order.Snapshot, error) {
	for len(b.ToLock) > 0 {
		missed, err := lockNext(ctx, b, section, session)
		if err != nil {
			return order.Snapshot{}, err
		}
		e.queue.reportLockResult(b, missed)
	}
	if len(b.Waiters) == 0 {
		return order.Snapshot{}, errEmptyBatch
	}
	return section.Read(ctx, b.query())
}

// lockNext locks b.ToLock, and returns the lock keys that it missed.
func lockNext(
	ctx context.Context, b *runningBatch, section guard.Section, session *store.Session,
) (missed []stock.LockKey, err error) {
	lockKeys := b.ToLock
	if b.CheckRowLocks {
		// Under any strategy, a lock key can be stuck on a row lock.
		// Checking the row first avoids a useless request to the lock server.
		missed, err = session.CheckRowLocks(ctx, lockKeys, b.Timeout)
		lockKeys = withoutLockKeys(lockKeys, missed)
		if err != nil || len(lockKeys) == 0 {
			return missed, err
		}
	}
	notLocked, err := section.Lock(ctx, lockKeys, b.Timeout)
	if err == nil && b.MayGrow {
		// If the locks are in PostgreSQL, Lock may only have queued the statements that wait for them. Send those now,
		// before the batch's list of requests is final, so that requests that arrive during the wait can join it.
		err = session.Flush(ctx)
	}
	return append(missed, notLocked...), err
}

func withoutLockKeys(lockKeys, dropped []stock.LockKey) []stock.LockKey {
	isDropped := make(map[stock.LockKey]bool, len(dropped))
	for _, lockKey := range dropped {
		isDropped[lockKey] = true
	}
	return slices.DeleteFunc(slices.Clone(lockKeys), func(lockKey stock.LockKey) bool { return isDropped[lockKey] })
}
