package batch

import (
	"slices"
	"time"
)

// An Outcome is how a batch ended.
type Outcome struct {
	// ReadAt is when the batch had locked and read. It is zero if the batch's timing is not typical of batches.
	ReadAt  time.Time
	Failure Failure
}

// A Failure is a reason for a batch's end that the next batches must avoid.
type Failure int

const (
	// NoFailure also covers failures that a plain retry may escape, such as a lost race.
	NoFailure Failure = iota
	// TimedOut says that the wait for one of the batch's keys, or for that key's row, timed out.
	// The batch does not know which key.
	TimedOut
	// WriteBlocked says that the write timed out on a row that is not the row of a key.
	// Only some of the requests need that row.
	WriteBlocked
	// Rejected says that the database refused the write because of some of the requests.
	Rejected
)

// Finish frees the batch's keys. The batch's waiters that were not removed keep their place in the queue.
func (b *Batcher[R]) Finish(now time.Time, batch *Batch[R], outcome Outcome) {
	b.running = slices.DeleteFunc(b.running, func(other *Batch[R]) bool { return other == batch })
	b.changed = b.changed || batch.purpose != tryKeys || len(batch.keys) > 0
	b.noteOutcome(now, batch, outcome)
	if !outcome.ReadAt.IsZero() {
		usualWait := !batch.missed && batch.purpose == serveFree
		b.estimates.observeBatch(outcome.ReadAt.Sub(batch.began), now.Sub(outcome.ReadAt), usualWait)
	}
	if batch.sealed {
		b.unseal(now, batch)
	}

	switch {
	case outcome.Failure == WriteBlocked && len(batch.Waiters) == 1:
		b.Block(now, batch.Waiters[0])
	case outcome.Failure == WriteBlocked || outcome.Failure == Rejected:
		b.split(batch)
	case outcome.Failure == TimedOut:
		b.learnFromTimeout(now, batch)
		return
	}
	for _, k := range batch.keys {
		if batch.waited {
			k.markLocked(now)
		} else if batch.purpose == awaitStuck {
			k.failedWaits++
		}
		b.giveBack(k, k.status)
	}
}

// unseal makes the batch's waiters available to other batches, and records which of them gave up.
func (b *Batcher[R]) unseal(now time.Time, batch *Batch[R]) {
	var ages []time.Duration
	for _, w := range batch.Waiters {
		w.batch = nil
		if !w.abandoned.IsZero() {
			ages = append(ages, w.abandoned.Sub(w.arrived))
		}
	}
	b.estimates.observeAbandoned(now, ages, len(batch.Waiters))
}
