package batch

import (
	"slices"
	"time"
)

// An Outcome is how a batch ended.
type Outcome struct {
	// ReadAt is when it had locked and read. It is zero if the batch's times say nothing of how long batches take.
	ReadAt  time.Time
	Failure Failure
}

// A Failure is one that the next batches must avoid.
type Failure int

const (
	// NoFailure is also for one that the same batch may well escape next time, such as a lost race.
	NoFailure Failure = iota
	// TimedOut says that it waited in vain for one of its keys, or for the row of one. It is not known which.
	TimedOut
	// WriteBlocked says that its write waited in vain for another row, which only some of its requests need.
	WriteBlocked
	// Rejected says that the database refused its write because of some of its requests.
	Rejected
)

// Finish frees the batch's keys. Its waiters that were not removed keep their place.
func (b *Batcher[R]) Finish(now time.Time, batch *Batch[R], outcome Outcome) {
	b.running = slices.DeleteFunc(b.running, func(other *Batch[R]) bool { return other == batch })
	b.changed = b.changed || batch.purpose != tryKeys || len(batch.keys) > 0
	b.noteOutcome(now, batch, outcome)
	if !outcome.ReadAt.IsZero() {
		usualWait := !batch.missed && batch.purpose == serveFree
		b.pace.observeBatch(outcome.ReadAt.Sub(batch.began), now.Sub(outcome.ReadAt), usualWait)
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
			k.lockedAt, k.failedWaits, k.failedTries, k.firstMissedBy = now, 0, 0, 0
		} else if batch.purpose == awaitStuck {
			k.failedWaits++
		}
		b.giveBack(k, k.status)
	}
}

// unseal frees the batch's waiters.
func (b *Batcher[R]) unseal(now time.Time, batch *Batch[R]) {
	var ages []time.Duration
	for _, w := range batch.Waiters {
		w.batch = nil
		if !w.abandoned.IsZero() {
			ages = append(ages, w.abandoned.Sub(w.arrived))
		}
	}
	b.pace.observeAbandoned(now, ages, len(batch.Waiters))
}
