package batch

import (
	"time"

	"shop/internal/stock"
)

// longestWaitForOne is how long a batch may wait for one stuck key while other stuck keys have no batch.
const longestWaitForOne = time.Second

// learnFromWait records the outcome of a batch's first wait or try.
// The missed keys are stuck, and the other keys are free.
func (b *Batcher[R]) learnFromWait(now time.Time, batch *Batch[R], missed []stock.LockKey) {
	batch.missed = len(missed) > 0
	b.misses.note(now, missed)
	for _, key := range missed {
		b.countMiss(batch, b.keys[key])
		b.giveBack(b.keys[key], stuck)
	}
	switch batch.purpose {
	case serveFree:
		if batch.missed {
			b.lengthenTimeouts(batch.Waiters)
			b.enterTryFirst(now)
		}
	case awaitStuck:
		if !batch.missed {
			b.freeKeysMissedWith(batch.keys[0])
		}
	case tryKeys:
		b.learnFromTry(now, batch)
	}
	for _, k := range batch.keys {
		if k.batch == batch {
			b.setStatus(k, free)
		}
	}
}

// learnFromTimeout gives back the keys of a batch that timed out without knowing on which key.
// The keys that seemed free become untried, so that a try finds the stuck key.
func (b *Batcher[R]) learnFromTimeout(now time.Time, batch *Batch[R]) {
	for _, k := range batch.keys {
		b.countMiss(batch, k)
		if k.isFree() {
			b.giveBack(k, untried)
		} else {
			b.giveBack(k, stuck)
		}
	}
	if batch.waited || batch.purpose == serveFree {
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

// lengthenTimeouts doubles the next timeout of each waiter that needs a key that is not free.
// Several busy keys take longer to lock than any one of them.
func (b *Batcher[R]) lengthenTimeouts(waiters []*Waiter[R]) {
	for _, w := range waiters {
		if !w.needsOnly((*keyState[R]).isFree) {
			w.misses++
		}
	}
}

// freeKeysMissedWith frees the keys that were missed in the same wait as held, a stuck key that is now locked.
// They probably had the same holder, who has released all of the keys.
// A key that is missed again is not freed this way.
func (b *Batcher[R]) freeKeysMissedWith(held *keyState[R]) {
	for k := range elements[*keyState[R]](&b.stuck) {
		if k.failedWaits == 1 && k.firstMissedBy == held.firstMissedBy {
			b.setStatus(k, free)
			b.changed = true
		}
	}
}

// startForStuckKeys starts a separate batch for each stuck key, while there is room.
// Such a batch can keep a database connection for long, so at most half the batches are of this kind.
func (b *Batcher[R]) startForStuckKeys(now time.Time) {
	for b.stuck.Len() > 0 && b.hasRoom() && b.count(awaitStuck) < b.config.Concurrency/2 {
		batch := &Batch[R]{purpose: awaitStuck, Timeout: b.config.Wait, CheckRows: true, MayGrow: true}
		b.start(now, batch, []*keyState[R]{b.nextToWaitFor()})
	}
}

// nextToWaitFor returns the most wanted of the stuck keys that were waited for least often.
// The wait that found a key stuck does not count.
func (b *Batcher[R]) nextToWaitFor() *keyState[R] {
	var best *keyState[R]
	for k := range elements[*keyState[R]](&b.stuck) {
		if best == nil {
			best = k
		}
		waits, bestWaits := max(k.failedWaits, 1), max(best.failedWaits, 1)
		if waits < bestWaits || (waits == bestWaits && k.wanted > best.wanted) {
			best = k
		}
	}
	return best
}

// longWaits returns the batches that have been waiting for a stuck key for longer than a time.
func (b *Batcher[R]) longWaits(now time.Time, longerThan time.Duration) (batches []*Batch[R]) {
	for _, batch := range b.running {
		if batch.purpose == awaitStuck && !batch.waited && now.Sub(batch.began) > longerThan {
			batches = append(batches, batch)
		}
	}
	return batches
}
