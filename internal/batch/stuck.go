package batch

import (
	"time"

	"shop/internal/stock"
)

// maxWaitPerStuckKey is how long a batch may wait for one stuck key while other stuck keys have no batch.
const maxWaitPerStuckKey = time.Second

// handleFirstWait records the outcome of a batch's first wait or try.
// The missed keys are stuck, and the other keys are free.
func (b *Batcher[R]) handleFirstWait(now time.Time, batch *Batch[R], missed []stock.LockKey) {
	batch.missedAKey = len(missed) > 0
	b.missLog.record(now, missed)
	for _, key := range missed {
		b.countMiss(batch, b.keys[key])
		b.unassignKey(b.keys[key], stuck)
	}
	switch batch.purpose {
	case serveFreeKeys:
		if batch.missedAKey {
			b.lengthenTimeouts(batch.Waiters)
			b.enterTryFirst(now)
		}
	case awaitStuckKey:
		if !batch.missedAKey {
			b.freeKeysMissedWith(batch.keys[0])
		}
	case tryKeys:
		b.handleTry(now, batch)
	}
	for _, k := range batch.keys {
		if k.batch == batch {
			b.setStatus(k, free)
		}
	}
}

// handleTimeout unassigns the keys of a batch that timed out without learning which key it missed. The keys that were
// free become untried, so that a try finds out which key is stuck.
func (b *Batcher[R]) handleTimeout(now time.Time, batch *Batch[R]) {
	for _, k := range batch.keys {
		b.countMiss(batch, k)
		if k.isFree() {
			b.unassignKey(k, untried)
		} else {
			b.unassignKey(k, stuck)
		}
	}
	if batch.hasLockResult || batch.purpose == serveFreeKeys {
		b.lengthenTimeouts(batch.Waiters)
		b.enterTryFirst(now)
	}
}

func (b *Batcher[R]) countMiss(batch *Batch[R], k *keyState[R]) {
	if batch.purpose == tryKeys {
		k.failedTries++
		return
	}
	k.failedWaits++
	if k.firstMissedBy == 0 {
		k.firstMissedBy = batch.number
	}
}

// lengthenTimeouts doubles the next lock timeout of each waiter that needs a stuck or untried key. The waiter's keys
// may only be contended, and locking several contended keys takes longer than locking any one of them.
func (b *Batcher[R]) lengthenTimeouts(waiters []*Waiter[R]) {
	for _, w := range waiters {
		if !w.allKeysAre((*keyState[R]).isFree) {
			w.missCount++
		}
	}
}

// freeKeysMissedWith marks as free the keys that were missed in the same wait as held, a stuck key that a batch has
// just locked. Those keys probably had the same holder, and were released together. A key that has been missed in more
// than one wait stays stuck.
func (b *Batcher[R]) freeKeysMissedWith(held *keyState[R]) {
	for k := range elements[*keyState[R]](&b.stuckKeys) {
		if k.failedWaits == 1 && k.firstMissedBy == held.firstMissedBy {
			b.setStatus(k, free)
			b.needsScan = true
		}
	}
}

// startForStuckKeys starts a dedicated batch for each stuck key, as far as Config.Concurrency allows. Such a batch can
// occupy a database connection for a long time, so such batches may use only half of Config.Concurrency.
func (b *Batcher[R]) startForStuckKeys(now time.Time) {
	for b.stuckKeys.Len() > 0 && b.hasRoomForBatch() && b.countRunning(awaitStuckKey) < b.config.Concurrency/2 {
		batch := &Batch[R]{purpose: awaitStuckKey, Timeout: b.config.Wait, CheckRowLocks: true, MayGrow: true}
		b.start(now, batch, []*keyState[R]{b.nextStuckKeyToAwait()})
	}
}

// nextStuckKeyToAwait returns the stuck key with the fewest failed waits. Among equals, it prefers the key with the
// most waiters. Zero failed waits count as one, so that keys found stuck by a try and by a wait rank equally.
func (b *Batcher[R]) nextStuckKeyToAwait() *keyState[R] {
	var best *keyState[R]
	for k := range elements[*keyState[R]](&b.stuckKeys) {
		if best == nil {
			best = k
		}
		waits, bestWaits := max(k.failedWaits, 1), max(best.failedWaits, 1)
		if waits < bestWaits || (waits == bestWaits && k.waiterCount > best.waiterCount) {
			best = k
		}
	}
	return best
}

// longWaitingBatches returns the batches that have been waiting for a stuck key for more than longerThan.
func (b *Batcher[R]) longWaitingBatches(now time.Time, longerThan time.Duration) (batches []*Batch[R]) {
	for _, batch := range b.running {
		if batch.purpose == awaitStuckKey && !batch.hasLockResult && now.Sub(batch.startedAt) > longerThan {
			batches = append(batches, batch)
		}
	}
	return batches
}
