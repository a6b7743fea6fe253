package batch

import (
	"container/list"
	"maps"
	"time"

	"shop/internal/stock"
)

// If many keys are stuck, as when an import has locked the whole catalogue, finding each by a timeout would be too
// slow. So a miss puts the batcher in try-first mode for tryFirstDuration. In that mode, a batch waits only for keys
// that this instance locked recently. Any other key is first tried without waiting.
const (
	tryFirstDuration = time.Second
	// The stuck keys that no batch waits for are tried again this often, up to maxRetriedKeys of them at a time.
	stuckRetryInterval = 100 * time.Millisecond
	maxRetriedKeys     = 1024
)

// tryFirst is the state of try-first mode.
type tryFirst struct {
	until time.Time
	// lockedAt preserves keyState.lockedAt for keys whose state has been deleted. It is nil outside try-first mode.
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
	b.needsScan = true
	for class := range classCount {
		for w := range b.waitersIn(class) {
			for _, k := range w.keys {
				b.markUntriedIfTryFirst(now, k)
			}
		}
	}
}

func (b *Batcher[R]) extendTryFirst(now time.Time) {
	b.tryFirst.until = now.Add(tryFirstDuration)
	if b.tryFirst.lockedAt == nil {
		b.tryFirst.lockedAt = map[stock.LockKey]time.Time{}
	}
	maps.DeleteFunc(b.tryFirst.lockedAt, func(_ stock.LockKey, at time.Time) bool { return !b.isRecent(at, now) })
}

// isRecent reports whether lockedAt is at most one lock timeout ago. This is what "recently" means in this package.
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
	if b.stuckKeys.Len() == 0 {
		b.retryStuckAt = time.Time{}
	} else if b.retryStuckAt.IsZero() {
		b.retryStuckAt = now.Add(stuckRetryInterval)
	}
	if b.countRunning(tryKeys) > 0 {
		return
	}
	keys := firstKeys[R](&b.untriedKeys, maxKeys)
	if isDue(b.retryStuckAt, now) {
		b.retryStuckAt = now.Add(stuckRetryInterval)
		for _, batch := range b.longWaitingBatches(now, maxWaitPerStuckKey) {
			b.cancel(batch) // This makes room for a batch that waits for another stuck key.
		}
		keys = append(keys, firstKeys[R](&b.stuckKeys, maxRetriedKeys)...)
	}
	if len(keys) > 0 {
		b.start(now, &Batch[R]{purpose: tryKeys, CheckRowLocks: true, MayGrow: true}, keys)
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

// handleTry adjusts the next retry and the end of try-first mode to the result of a try. The keys that the try missed
// have already been unassigned from the batch.
func (b *Batcher[R]) handleTry(now time.Time, batch *Batch[R]) {
	// released counts the stuck keys that this try has locked. stillStuck counts the keys that at least two tries have
	// missed. newlyStuck counts the keys that exactly two tries have missed. One missed try may only mean that a key is
	// contended.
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
	if newlyStuck > released && len(b.longWaitingBatches(now, tryFirstDuration/2)) > 0 {
		// More stuck keys keep appearing, and a long wait confirms that the cause is not ordinary contention.
		b.extendTryFirst(now)
	}
}
