package batch

import (
	"cmp"
	"time"

	"shop/internal/stock"
)

// longestWaitForOne is how long one stuck key may be waited for while others have no batch.
const longestWaitForOne = time.Second

// learnFromWait takes in the outcome of a batch's first wait or try. The missed keys are stuck, and the others free.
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
			b.becomeCautious(now)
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

// learnFromTimeout gives back the keys of a batch that waited in vain, and cannot say for which of them.
// Those that seemed free are tried, to find out.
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
		b.becomeCautious(now)
	}
}

func (b *Batcher[R]) countMiss(batch *Batch[R], k *keyState[R]) {
	if batch.purpose == tryKeys {
		k.failedTries++
		return
	}
	k.failedWaits++
	k.firstMissedBy = cmp.Or(k.firstMissedBy, batch.number)
}

// lengthenTimeouts is for a request whose keys are all in demand, and so take longer to get than any one of them.
func (b *Batcher[R]) lengthenTimeouts(waiters []*Waiter[R]) {
	for _, w := range waiters {
		if !w.needsOnly((*keyState[R]).isFree) {
			w.misses++
		}
	}
}

// freeKeysMissedWith is for a stuck key that has come. Keys that were missed in the same wait probably had the same
// holder, who has now let go of all. A key that is missed again after that guess is not guessed at a second time.
func (b *Batcher[R]) freeKeysMissedWith(held *keyState[R]) {
	for k := range elements[*keyState[R]](&b.stuck) {
		if k.failedWaits == 1 && k.firstMissedBy == held.firstMissedBy {
			b.setStatus(k, free)
			b.changed = true
		}
	}
}

// startForStuckKeys gives stuck keys a batch each. Such a wait can be long, and keeps
// a database connection, so at most half the batches are of this kind.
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
		order := cmp.Or(cmp.Compare(max(k.failedWaits, 1), max(best.failedWaits, 1)), cmp.Compare(best.wanted, k.wanted))
		if order < 0 {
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
