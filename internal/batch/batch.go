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
	serveFreeKeys purpose = iota // waits briefly for the keys of the oldest requests
	awaitStuckKey                // waits long for one stuck key
	tryKeys                      // tries many untried and stuck keys, and waits for none
)

// A Batch is one attempt to serve some requests in one critical section. Its exported fields change only in KeysLocked.
// Only the goroutine that serves the batch calls KeysLocked, so that goroutine may read them without a mutex.
type Batch[R any] struct {
	// ToLock has the keys to lock next, sorted. The driver reports the outcome to KeysLocked.
	ToLock []stock.LockKey
	// Timeout is the longest wait for a key. If it is 0, a key is locked only if nobody holds it. Once ToLock is
	// empty, Timeout limits the waits for row locks during the read and the write.
	Timeout time.Duration
	// CheckRowLocks says that the keys in ToLock may be stuck, so the driver must first check their database rows. A
	// key counts as missed if another transaction holds its row lock.
	CheckRowLocks bool
	// MayGrow says that more requests are likely to arrive while the batch waits for its keys. The driver should then
	// call KeysLocked only after the wait has ended, so that the batch can include those requests. Otherwise the driver
	// may call KeysLocked at once, and save a round trip by pipelining the lock request with the read.
	MayGrow bool
	// Waiters starts as the requests for which the batch was started. Once ToLock is empty, it is the final list of
	// requests to serve, in order of arrival.
	Waiters []*Waiter[R]

	purpose purpose
	// number is the batch's serial number, from 1.
	number uint64
	// keys has the keys that are assigned to the batch, whether or not it has locked them yet.
	keys      []*keyState[R]
	startedAt time.Time
	// runsAloneUntil is the time before which no other batch starts, if many requests are waiting.
	runsAloneUntil time.Time
	// hasLockResult says that KeysLocked has been called. missedAKey says that the first call reported a missed key.
	hasLockResult, missedAKey bool
	// isSealed says that Waiters is final. isCancelled says that the driver has been told to cancel the batch.
	isSealed, isCancelled bool
}

// startForFreeKeys starts batches for the requests whose keys are all free.
func (b *Batcher[R]) startForFreeKeys(now time.Time) {
	for b.hasRoomForBatch() && b.Len() > 0 && !b.shouldAwaitRunningBatch(now) {
		batch := &Batch[R]{number: b.batchesStarted + 1}
		s := b.selectWaiters(now, batch, true)
		if len(s.waiters) == 0 {
			return
		}
		batch.Waiters = s.waiters
		batch.Timeout = b.timeoutFor(s.waiters)
		batch.MayGrow = !s.reachedLimit && b.estimates.queueLength > 1
		b.start(now, batch, s.newKeys)
		switch {
		case b.queues[Expiry].Len() > maxKeys:
			// With a backlog of expiries, this batch runs alone. Two batches would each lock some of the keys,
			// and neither could serve an expiry that needs keys from both.
			batch.runsAloneUntil = now.Add(b.estimates.lockTimeout())
		case !s.reachedLimit:
			batch.runsAloneUntil = now.Add(b.estimates.runAloneDuration())
		}
		if len(batch.keys) == 0 {
			// There is nothing to wait for.
			// With engine.Config.NeverBatches, the driver adds requests without their keys.
			b.seal(batch, s.waiters)
		}
	}
}

// hasRoomForBatch reports whether Config.Concurrency allows another batch that waits for keys.
func (b *Batcher[R]) hasRoomForBatch() bool {
	return len(b.running)-b.countRunning(tryKeys) < b.config.Concurrency
}

// shouldAwaitRunningBatch reports whether a new batch should be delayed because the instance is under load and a
// running batch should still run alone. See estimates.runAloneDuration.
func (b *Batcher[R]) shouldAwaitRunningBatch(now time.Time) bool {
	manyWaiting := max(b.Len(), int(b.estimates.queueLength)) > b.config.Concurrency
	mustRunAlone := func(batch *Batch[R]) bool { return now.Before(batch.runsAloneUntil) }
	return manyWaiting && slices.ContainsFunc(b.running, mustRunAlone)
}

func (b *Batcher[R]) countRunning(p purpose) (batches int) {
	for _, batch := range b.running {
		if batch.purpose == p {
			batches++
		}
	}
	return batches
}

func (b *Batcher[R]) start(now time.Time, batch *Batch[R], keys []*keyState[R]) {
	b.batchesStarted++
	batch.number = b.batchesStarted
	batch.startedAt = now
	b.assignKeys(batch, keys)
	b.running = append(b.running, batch)
	b.ready.Start = append(b.ready.Start, batch)
}

// KeysLocked records that the batch has locked the keys in ToLock, except for the missed keys. The first call may set
// ToLock to more keys to try, for requests that arrived during the wait. Otherwise KeysLocked empties ToLock and makes
// Waiters final.
func (b *Batcher[R]) KeysLocked(now time.Time, batch *Batch[R], missed []stock.LockKey) {
	isFirstCall := !batch.hasLockResult
	batch.hasLockResult = true
	batch.CheckRowLocks = false
	if isFirstCall {
		b.handleFirstWait(now, batch, missed)
	} else {
		// These keys were only tried in order to grow the batch. Another instance may hold them just briefly, so they
		// do not become stuck.
		for _, key := range missed {
			b.unassignKey(b.keys[key], free)
		}
	}
	batch.keys = slices.DeleteFunc(batch.keys, func(k *keyState[R]) bool { return k.batch != batch })
	if len(batch.keys) == 0 {
		b.seal(batch, nil)
		return
	}

	servable := b.selectWaiters(now, batch, false).waiters
	if isFirstCall && batch.MayGrow {
		// One more round trip is worthwhile if the batch gains at least a quarter more requests.
		grown := b.selectWaiters(now, batch, true)
		growsByAQuarter := 4*len(grown.waiters) >= 5*len(servable)
		if len(grown.newKeys) > 0 && growsByAQuarter {
			b.assignKeys(batch, grown.newKeys)
			batch.Timeout = 0
			return
		}
	}
	b.seal(batch, servable)
}

// seal makes the batch's list of requests final. A batch reads the database only after it is sealed, so every request
// sees the writes that committed before the request arrived.
func (b *Batcher[R]) seal(batch *Batch[R], waiters []*Waiter[R]) {
	slices.SortFunc(waiters, func(v, w *Waiter[R]) int { return cmp.Compare(v.number, w.number) })
	for _, w := range waiters {
		w.batch = batch
	}
	if len(waiters) > 0 {
		b.lastBatchHadSuspects = waiters[0].class == suspect
	}
	batch.ToLock = nil
	batch.Waiters = waiters
	batch.isSealed = true
	batch.Timeout = b.timeoutFor(waiters)
}

// timeoutFor returns the lock timeout for a batch of these waiters. The usual timeout is doubled n times, where n is
// the highest missCount among the waiters.
func (b *Batcher[R]) timeoutFor(waiters []*Waiter[R]) time.Duration {
	misses := 0
	for _, w := range waiters {
		misses = max(misses, w.missCount)
	}
	const maxDoublings = 10
	timeout := b.estimates.lockTimeout() << min(misses, maxDoublings)
	return min(timeout, b.config.Wait/2)
}

// isNeeded reports whether any queued request still depends on the batch.
func (batch *Batch[R]) isNeeded() bool {
	if batch.isSealed {
		return slices.ContainsFunc(batch.Waiters, func(w *Waiter[R]) bool { return w.isQueued() })
	}
	return slices.ContainsFunc(batch.keys, func(k *keyState[R]) bool { return k.waiterCount > 0 })
}

func (b *Batcher[R]) cancel(batch *Batch[R]) {
	if !batch.isCancelled {
		batch.isCancelled = true
		b.ready.Cancel = append(b.ready.Cancel, batch)
	}
}
