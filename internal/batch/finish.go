package batch

import (
	"slices"
	"time"
)

// An Outcome is how a batch ended.
type Outcome struct {
	// ReadAt is when the batch finished its read. It is zero if the batch did not read, or if its timing should be left
	// out of the estimates.
	ReadAt  time.Time
	Failure Failure
}

// A Failure is a cause of a failed batch that affects how the next batches are chosen.
type Failure int

const (
	// NoFailure also covers failures that need only a plain retry, such as a write conflict.
	NoFailure Failure = iota
	// TimedOut says that the wait for one of the batch's keys, or for that key's row, timed out.
	// The batch does not know which key.
	TimedOut
	// WriteBlocked says that the write timed out on a locked row that is not a product or a limit group, such as a row
	// of holdings. Only some of the requests need that row.
	WriteBlocked
	// Rejected says that the database refused the write because of some of the requests.
	Rejected
)

// Finish records that a batch has ended, and unassigns its keys so that other batches can use them.
// The batch's waiters that were not removed keep their place in the queue.
func (b *Batcher[R]) Finish(now time.Time, batch *Batch[R], outcome Outcome) {
	b.running = slices.DeleteFunc(b.running, func(other *Batch[R]) bool { return other == batch })
	// A try that locked nothing frees neither a key nor a concurrency slot, so it makes no new batch possible.
	wasEmptyTry := batch.purpose == tryKeys && len(batch.keys) == 0
	b.needsScan = b.needsScan || !wasEmptyTry
	b.updateMissLog(now, batch, outcome)
	if !outcome.ReadAt.IsZero() {
		waitIsTypical := !batch.missedAKey && batch.purpose == serveFreeKeys
		lockWait, holdTime := outcome.ReadAt.Sub(batch.startedAt), now.Sub(outcome.ReadAt)
		b.estimates.observeBatch(lockWait, holdTime, waitIsTypical)
	}
	if batch.isSealed {
		b.unseal(now, batch)
	}

	switch {
	case outcome.Failure == WriteBlocked && len(batch.Waiters) == 1:
		b.Block(now, batch.Waiters[0])
	case outcome.Failure == WriteBlocked || outcome.Failure == Rejected:
		b.split(batch)
	case outcome.Failure == TimedOut:
		b.handleTimeout(now, batch)
		return
	}
	for _, k := range batch.keys {
		if batch.hasLockResult {
			k.recordLocked(now)
		} else if batch.purpose == awaitStuckKey {
			k.failedWaits++
		}
		b.unassignKey(k, k.status)
	}
}

// unseal makes the batch's waiters available to other batches, and records which of them gave up.
func (b *Batcher[R]) unseal(now time.Time, batch *Batch[R]) {
	var ages []time.Duration
	for _, w := range batch.Waiters {
		w.batch = nil
		if !w.abandonedAt.IsZero() {
			ages = append(ages, w.abandonedAt.Sub(w.arrivedAt))
		}
	}
	b.estimates.observeAbandoned(now, ages, len(batch.Waiters))
}
