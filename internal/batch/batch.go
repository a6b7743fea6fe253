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
	serveFree  purpose = iota // waits briefly for the keys of the oldest requests
	awaitStuck                // waits long for one stuck key
	tryKeys                   // tries many untried and stuck keys, and waits for none
)

// A Batch is one attempt to serve some requests in one critical section.
// Its exported fields change only in Locked, so the batch's own goroutine may read them freely.
type Batch[R any] struct {
	// ToLock are the keys to lock next, sorted. The driver reports the outcome to Locked.
	ToLock []stock.LockKey
	// Timeout bounds the wait for a key. With 0, the keys are only tried.
	Timeout time.Duration
	// CheckRows says that the keys in ToLock may be stuck. A key counts as missed if someone holds its row lock.
	CheckRows bool
	// MayGrow says that more requests are likely to arrive during the wait, so the driver should call Locked when
	// the wait is over. Otherwise the driver may call Locked at once, and send the wait together with the read.
	MayGrow bool
	// Waiters are the requests for which the batch began.
	// Once ToLock is empty, Waiters is final and in order of arrival.
	Waiters []*Waiter[R]

	purpose purpose
	number  uint64
	keys    []*keyState[R]
	began   time.Time
	// overtakeAt is when another batch may start beside this batch, if many requests are waiting.
	overtakeAt time.Time
	// waited says that Locked has been called. missed says that the first call of Locked reported a missed key.
	waited, missed bool
	// sealed says that Waiters is final.
	sealed, cancelled bool
}

// startForFreeKeys starts batches for the requests whose keys are all free.
func (b *Batcher[R]) startForFreeKeys(now time.Time) {
	for b.hasRoom() && b.Len() > 0 && !b.shouldAwaitRunningBatch(now) {
		batch := &Batch[R]{number: b.started + 1}
		s := b.selectFor(now, batch, true)
		if len(s.waiters) == 0 {
			return
		}
		batch.Waiters = s.waiters
		batch.Timeout = b.timeoutFor(s.waiters)
		batch.MayGrow = !s.full && b.estimates.queueLength > 1
		b.start(now, batch, s.newKeys)
		switch {
		case b.queues[Expiry].Len() > maxKeys:
			// A second batch would divide the expiries' keys, and expiries with keys in both would be skipped.
			batch.overtakeAt = now.Add(b.estimates.lockTimeout())
		case !s.full:
			batch.overtakeAt = now.Add(b.estimates.overtakeAfter())
		}
		if len(batch.keys) == 0 {
			b.seal(batch, s.waiters)
		}
	}
}

// hasRoom reports whether one more batch may wait for keys.
func (b *Batcher[R]) hasRoom() bool { return len(b.running)-b.count(tryKeys) < b.config.Concurrency }

// shouldAwaitRunningBatch reports whether so many requests are waiting that a new batch should be held back.
func (b *Batcher[R]) shouldAwaitRunningBatch(now time.Time) bool {
	manyWaiting := max(b.Len(), int(b.estimates.queueLength)) > b.config.Concurrency
	tooEarlyToOvertake := func(batch *Batch[R]) bool { return now.Before(batch.overtakeAt) }
	return manyWaiting && slices.ContainsFunc(b.running, tooEarlyToOvertake)
}

func (b *Batcher[R]) count(p purpose) (batches int) {
	for _, batch := range b.running {
		if batch.purpose == p {
			batches++
		}
	}
	return batches
}

func (b *Batcher[R]) start(now time.Time, batch *Batch[R], keys []*keyState[R]) {
	b.started++
	batch.number = b.started
	batch.began = now
	b.take(batch, keys)
	b.running = append(b.running, batch)
	b.ready.Start = append(b.ready.Start, batch)
}

// Locked reports that the batch holds ToLock, except for the missed keys.
// After the first wait, Locked may set ToLock to a few more keys to try, for requests that arrived during the wait.
func (b *Batcher[R]) Locked(now time.Time, batch *Batch[R], missed []stock.LockKey) {
	first := !batch.waited
	batch.waited = true
	batch.CheckRows = false
	if first {
		b.learnFromWait(now, batch, missed)
	} else {
		for _, key := range missed {
			b.giveBack(b.keys[key], free)
		}
	}
	batch.keys = slices.DeleteFunc(batch.keys, func(k *keyState[R]) bool { return k.batch != batch })
	if len(batch.keys) == 0 {
		b.seal(batch, nil)
		return
	}

	covered := b.selectFor(now, batch, false).waiters
	if first && batch.MayGrow {
		// One more round trip is worthwhile if the batch gains at least a quarter more requests.
		grown := b.selectFor(now, batch, true)
		if len(grown.newKeys) > 0 && 4*len(grown.waiters) >= 5*len(covered) {
			b.take(batch, grown.newKeys)
			batch.Timeout = 0
			return
		}
	}
	b.seal(batch, covered)
}

// seal makes the batch's requests final.
// A batch reads only after it is sealed, so the read starts after all the requests have arrived.
func (b *Batcher[R]) seal(batch *Batch[R], waiters []*Waiter[R]) {
	slices.SortFunc(waiters, func(v, w *Waiter[R]) int { return cmp.Compare(v.number, w.number) })
	for _, w := range waiters {
		w.batch = batch
	}
	if len(waiters) > 0 {
		b.othersFirst = waiters[0].class == suspect
	}
	batch.ToLock = nil
	batch.Waiters = waiters
	batch.sealed = true
	batch.Timeout = b.timeoutFor(waiters)
}

// timeoutFor returns the lock timeout, doubled for each miss of the waiter that has missed most often.
func (b *Batcher[R]) timeoutFor(waiters []*Waiter[R]) time.Duration {
	misses := 0
	for _, w := range waiters {
		misses = max(misses, w.misses)
	}
	const maxDoublings = 10
	timeout := b.estimates.lockTimeout() << min(misses, maxDoublings)
	return min(timeout, b.config.Wait/2)
}

func (batch *Batch[R]) isNeeded() bool {
	if batch.sealed {
		return slices.ContainsFunc(batch.Waiters, func(w *Waiter[R]) bool { return w.element != nil })
	}
	return slices.ContainsFunc(batch.keys, func(k *keyState[R]) bool { return k.wanted > 0 })
}

func (b *Batcher[R]) cancel(batch *Batch[R]) {
	if !batch.cancelled {
		batch.cancelled = true
		b.ready.Cancel = append(b.ready.Cancel, batch)
	}
}
