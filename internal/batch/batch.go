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
// Its exported fields change only in Locked, so its own goroutine may read them freely.
type Batch[R any] struct {
	// ToLock are the keys to lock next, sorted. Locked takes the outcome.
	ToLock []stock.LockKey
	// Timeout bounds the wait for a key. With 0, the keys are only tried.
	Timeout time.Duration
	// CheckRows says that ToLock may be stuck. Each counts as missed if someone has its row locked.
	CheckRows bool
	// MayGrow says that requests are likely to come while it waits, so Locked should be called when the wait is over.
	// Otherwise the driver may call it at once, and send the wait with the read.
	MayGrow bool
	// Waiters are those for whom the batch began. Once ToLock is empty they are final, and in order of arrival.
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

// startForFreeKeys starts batches for the requests whose keys are all free.
func (b *Batcher[R]) startForFreeKeys(now time.Time) {
	for b.hasRoom() && b.Len() > 0 && !b.crowdAwaitsABatch(now) {
		batch := &Batch[R]{number: b.started + 1}
		s := b.selectFor(now, batch, true)
		if len(s.waiters) == 0 {
			return
		}
		batch.Waiters = s.waiters
		batch.Timeout = b.timeoutFor(s.waiters)
		batch.MayGrow = !s.full && b.pace.crowd > 1
		b.start(now, batch, s.newKeys)
		switch {
		case b.queues[Expiry].Len() > maxKeys:
			// A second batch would split their keys, and pass over the expiries that need one of each.
			batch.overtakeAt = now.Add(b.pace.lockTimeout())
		case !s.full:
			batch.overtakeAt = now.Add(b.pace.overtakeAfter())
		}
		if len(batch.keys) == 0 {
			b.seal(batch, s.waiters)
		}
	}
}

// hasRoom reports whether one more batch may wait for keys.
func (b *Batcher[R]) hasRoom() bool { return len(b.running)-b.count(tryKeys) < b.config.Concurrency }

func (b *Batcher[R]) crowdAwaitsABatch(now time.Time) bool {
	crowded := max(b.Len(), int(b.pace.crowd)) > b.config.Concurrency
	return crowded && slices.ContainsFunc(b.running, func(batch *Batch[R]) bool { return now.Before(batch.overtakeAt) })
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
	batch.number, batch.began = b.started, now
	b.take(batch, keys)
	b.running = append(b.running, batch)
	b.ready.Start = append(b.ready.Start, batch)
}

// Locked reports that the batch holds ToLock, but for the missed keys. After the
// first wait it may ask to try a few more keys, for requests that have come meanwhile.
func (b *Batcher[R]) Locked(now time.Time, batch *Batch[R], missed []stock.LockKey) {
	first := !batch.waited
	batch.waited, batch.CheckRows = true, false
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
		// A quarter more requests are worth one more round trip.
		grown := b.selectFor(now, batch, true)
		if len(grown.newKeys) > 0 && 4*len(grown.waiters) >= 5*len(covered) {
			b.take(batch, grown.newKeys)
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
	if len(waiters) > 0 {
		b.othersFirst = waiters[0].class == suspect
	}
	batch.ToLock, batch.Waiters, batch.sealed = nil, waiters, true
	batch.Timeout = b.timeoutFor(waiters)
}

// timeoutFor is that of the waiter who has missed most often.
func (b *Batcher[R]) timeoutFor(waiters []*Waiter[R]) time.Duration {
	misses := 0
	for _, w := range waiters {
		misses = max(misses, w.misses)
	}
	return min(b.pace.lockTimeout()<<min(misses, 10), b.config.Wait/2)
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
