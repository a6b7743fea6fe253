package batch

import (
	"container/list"
	"maps"
	"time"

	"shop/internal/stock"
)

// Waiting is too slow a way to find many stuck keys, as when an import has locked the whole catalogue.
// So a miss puts the batcher in try-first mode.
// In that mode, batches wait only for keys that a batch held recently, and try the other keys.
const (
	tryFirstLasts = time.Second
	// The stuck keys that no batch waits for are tried again this often, up to maxRetriedKeys of them at a time.
	retryStuckEvery = 100 * time.Millisecond
	maxRetriedKeys  = 1024
)

// tryFirst is the state of try-first mode.
type tryFirst struct {
	until time.Time
	// lockedAt keeps keyState.lockedAt for the keys that nobody wants any more. It is nil outside try-first mode.
	lockedAt map[stock.LockKey]time.Time
}

func (mode *tryFirst) remember(key stock.LockKey, lockedAt time.Time) {
	if mode.lockedAt != nil && !lockedAt.IsZero() {
		mode.lockedAt[key] = lockedAt
	}
}

// enterTryFirst enters try-first mode, and marks every available key untried unless a batch held it recently.
func (b *Batcher[R]) enterTryFirst(now time.Time) {
	b.extendTryFirst(now)
	b.changed = true
	for class := range classes {
		for w := range b.queue(class) {
			for _, k := range w.keys {
				b.markUntriedIfTryFirst(now, k)
			}
		}
	}
}

func (b *Batcher[R]) extendTryFirst(now time.Time) {
	b.tryFirst.until = now.Add(tryFirstLasts)
	if b.tryFirst.lockedAt == nil {
		b.tryFirst.lockedAt = map[stock.LockKey]time.Time{}
	}
	maps.DeleteFunc(b.tryFirst.lockedAt, func(_ stock.LockKey, at time.Time) bool { return !b.isRecent(at, now) })
}

func (b *Batcher[R]) isRecent(lockedAt, now time.Time) bool {
	return now.Sub(lockedAt) <= b.estimates.lockTimeout()
}

func (b *Batcher[R]) markUntriedIfTryFirst(now time.Time, k *keyState[R]) {
	if !now.Before(b.tryFirst.until) {
		b.tryFirst.lockedAt = nil
	} else if k.isAvailable() && !b.isRecent(k.lockedAt, now) {
		b.setStatus(k, untried)
	}
}

// startTry starts a batch that tries the oldest untried keys, and the stuck keys if their retry is due.
// Only one such batch runs at a time.
func (b *Batcher[R]) startTry(now time.Time) {
	if b.stuck.Len() == 0 {
		b.retryStuckAt = time.Time{}
	} else if b.retryStuckAt.IsZero() {
		b.retryStuckAt = now.Add(retryStuckEvery)
	}
	if b.count(tryKeys) > 0 {
		return
	}
	keys := firstKeys[R](&b.untried, maxKeys)
	if isDue(b.retryStuckAt, now) {
		b.retryStuckAt = now.Add(retryStuckEvery)
		for _, batch := range b.longWaits(now, longestWaitForOne) {
			b.cancel(batch) // This gives other stuck keys their turn.
		}
		keys = append(keys, firstKeys[R](&b.stuck, maxRetriedKeys)...)
	}
	if len(keys) > 0 {
		b.start(now, &Batch[R]{purpose: tryKeys, CheckRows: true, MayGrow: true}, keys)
	}
}

func firstKeys[R any](from *list.List, limit int) (keys []*keyState[R]) {
	for k := range elements[*keyState[R]](from) {
		if len(keys) == limit {
			break
		}
		keys = append(keys, k)
	}
	return keys
}

// learnFromTry adapts to how many stuck keys a try has locked. The missed keys no longer belong to the batch.
func (b *Batcher[R]) learnFromTry(now time.Time, batch *Batch[R]) {
	// stillStuck counts the keys that at least two tries have missed.
	// newlyStuck counts the keys that exactly two tries have missed.
	var released, stillStuck, newlyStuck int
	for _, k := range batch.keys {
		switch {
		case k.batch == batch && k.status == stuck:
			released++
		case k.batch != batch && k.failedTries == 2:
			stillStuck++
			newlyStuck++
		case k.batch != batch && k.failedTries > 2:
			stillStuck++
		}
	}
	if released > stillStuck {
		// The holder of the released keys has probably released the other stuck keys too.
		b.retryStuckAt = now
	}
	if newlyStuck > released && len(b.longWaits(now, tryFirstLasts/2)) > 0 {
		// New requests keep naming keys that are stuck, and not merely busy.
		b.extendTryFirst(now)
	}
}
