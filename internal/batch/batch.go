package batch

import (
	"cmp"
	"slices"
	"time"

	"shop/internal/stock"
)

// A purpose is why a batch was started.
type purpose int

const (
	serveFree    purpose = iota // waits briefly for the keys of the oldest requests
	awaitStuck                  // waits long for one stuck key
	tryManyStuck                // tries many stuck keys, and waits for none
)

// A Batch is one attempt to serve some requests in one critical section.
// Its exported fields change only in Locked, so its own goroutine may read them freely.
type Batch[R any] struct {
	// ToLock are the keys to lock next, sorted. Locked takes the outcome.
	// If it is empty from the start, the batch cannot grow, and may save a round trip by locking as it reads.
	ToLock []stock.Key
	// Timeout bounds the wait for a key. With 0, the keys are only tried.
	Timeout time.Duration
	// Waiters are final once ToLock is empty, and then in order of arrival. Until then they are those for whom the batch began.
	Waiters []*Waiter[R]

	purpose purpose
	number  uint64
	keys    []*keyState[R]
	began   time.Time
	// overtakeAt is until when a crowd waits for this batch, and not for a new one.
	overtakeAt time.Time
	// waited says that the first Locked is past, and missed that some key did not come in it.
	waited, missed    bool
	sealed, cancelled bool
}

// ForStuckKeys reports whether the batch was started for keys that are stuck.
func (batch *Batch[R]) ForStuckKeys() bool { return batch.purpose != serveFree }

// startForFreeKeys starts batches for the requests whose keys are all free.
func (b *Batcher[R]) startForFreeKeys(now time.Time) {
	for len(b.running) < b.config.Concurrency && b.Len() > 0 {
		crowded := max(b.Len(), int(b.pace.crowd)) > b.config.Concurrency
		if crowded && slices.ContainsFunc(b.running, func(other *Batch[R]) bool { return now.Before(other.overtakeAt) }) {
			return
		}
		batch := &Batch[R]{number: b.started + 1}
		s := b.selectFor(now, batch, true)
		if len(s.waiters) == 0 {
			return
		}
		batch.Waiters, batch.Timeout = s.waiters, b.timeoutFor(s.waiters)
		b.start(now, batch, s.newKeys)
		if b.queues[Expiry].Len() > maxKeys { // a second batch would split their keys, and pass over those that need one of each
			batch.overtakeAt = now.Add(b.pace.lockTimeout())
		} else if !s.full {
			batch.overtakeAt = now.Add(b.pace.overtakeAfter())
		}
		if s.full || b.pace.crowd <= 1 || len(batch.keys) == 0 { // nobody is likely to join it while it waits
			b.seal(batch, s.waiters)
		}
	}
}

func (b *Batcher[R]) start(now time.Time, batch *Batch[R], keys []*keyState[R]) {
	b.started++
	batch.number, batch.began = b.started, now
	batch.own(keys)
	b.running, b.ready.Start = append(b.running, batch), append(b.ready.Start, batch)
}

func (batch *Batch[R]) own(keys []*keyState[R]) {
	for _, k := range keys {
		k.batch = batch
	}
	batch.keys, batch.ToLock = append(batch.keys, keys...), keysOf(keys)
}

// Locked reports that the batch holds ToLock, but for the missed keys. After the
// first wait it may ask to try a few more keys, for requests that have come meanwhile.
func (b *Batcher[R]) Locked(now time.Time, batch *Batch[R], missed []stock.Key) {
	first := !batch.waited
	if batch.waited = true; first {
		b.markStuck(batch, missed)
		b.misses.note(now, missed)
	}
	batch.keys = slices.DeleteFunc(batch.keys, func(k *keyState[R]) bool {
		if !slices.Contains(missed, k.key) {
			return false
		}
		b.giveBack(k)
		return true
	})
	b.changed = b.changed || first && (len(missed) > 0 || batch.ForStuckKeys())
	b.unstickKeysOf(batch)

	covered := b.selectFor(now, batch, false).waiters
	if first && len(batch.keys) > 0 {
		// A quarter more requests are worth one more round trip.
		if s := b.selectFor(now, batch, true); len(s.newKeys) > 0 && 4*len(s.waiters) >= 5*len(covered) {
			batch.own(s.newKeys)
			batch.Timeout = 0
			return
		}
	}
	b.seal(batch, covered)
}

// seal fixes the batch's requests. It comes before the read, so the read falls within each of them.
func (b *Batcher[R]) seal(batch *Batch[R], waiters []*Waiter[R]) {
	slices.SortFunc(waiters, func(v, w *Waiter[R]) int { return cmp.Compare(v.number, w.number) })
	for _, w := range waiters {
		w.batch = batch
	}
	b.othersFirst = b.othersFirst && areSuspects(waiters)
	batch.ToLock, batch.Waiters, batch.Timeout, batch.sealed = nil, waiters, b.timeoutFor(waiters), true
}

func areSuspects[R any](waiters []*Waiter[R]) bool {
	return len(waiters) > 0 && waiters[0].class == suspect
}

// timeoutFor is that of the waiter who has missed most often.
func (b *Batcher[R]) timeoutFor(waiters []*Waiter[R]) time.Duration {
	misses := 0
	for _, w := range waiters {
		misses = max(misses, w.misses)
	}
	return min(b.pace.lockTimeout()<<min(misses, 10), b.config.Wait/2)
}

// An Outcome is how a batch ended.
type Outcome struct {
	// ReadAt is when it had locked and read. It is zero if the batch did not get to decide, or if its write then timed out.
	ReadAt time.Time
	// Stuck are keys for which its read or its write waited in vain.
	Stuck []stock.Key
	// TimedOut says that it waited in vain for a lock. Stuck may be empty even so, as when a whole table is locked.
	TimedOut bool
	// Split says that one of its requests kept the write from committing, and that it is not known which.
	Split bool
}

// Finish frees the batch's keys. Its waiters that were not removed keep their place.
func (b *Batcher[R]) Finish(now time.Time, batch *Batch[R], outcome Outcome) {
	b.markStuck(batch, outcome.Stuck)
	b.noteOutcome(now, batch, outcome)
	if !outcome.ReadAt.IsZero() {
		b.pace.observeBatch(outcome.ReadAt.Sub(batch.began), now.Sub(outcome.ReadAt), !batch.missed && !batch.ForStuckKeys())
	}
	if batch.sealed {
		b.unseal(now, batch, outcome.Split)
	}
	for _, k := range batch.keys {
		b.giveBack(k)
	}
	b.running = slices.DeleteFunc(b.running, func(other *Batch[R]) bool { return other == batch })
	b.changed = true
}

// unseal frees the batch's waiters. With split they are tried again in two halves, until the one at fault is alone.
func (b *Batcher[R]) unseal(now time.Time, batch *Batch[R], split bool) {
	b.othersFirst = b.othersFirst || areSuspects(batch.Waiters)
	var ages []time.Duration
	for i, w := range batch.Waiters {
		if w.batch = nil; !w.abandoned.IsZero() {
			ages = append(ages, w.abandoned.Sub(w.arrived))
		}
		if split && w.element != nil {
			b.queues[w.class].Remove(w.element)
			w.class, w.half = suspect, 2*batch.number+uint64(2*i/len(batch.Waiters))
			w.element = b.queues[suspect].PushBack(w)
		}
	}
	b.pace.observeAbandoned(now, ages, len(batch.Waiters))
}

func (b *Batcher[R]) giveBack(k *keyState[R]) {
	if k.batch.purpose == awaitStuck && k.isStuck() {
		k.loneWaits++
	}
	k.batch = nil
	b.forgetIfUnused(k)
}

func (batch *Batch[R]) isNeeded() bool {
	if batch.sealed {
		return slices.ContainsFunc(batch.Waiters, func(w *Waiter[R]) bool { return w.element != nil })
	}
	return slices.ContainsFunc(batch.keys, func(k *keyState[R]) bool { return k.wanted > 0 })
}

func (b *Batcher[R]) cancel(batch *Batch[R]) {
	if !batch.cancelled {
		batch.cancelled, b.ready.Cancel = true, append(b.ready.Cancel, batch)
	}
}
