// Package batch decides which waiting requests are served together.
//
// A Batcher is a state machine with no clock, goroutine or I/O. Its driver (the engine's queue) reports events, and
// after each event calls Ready to learn what to do:
//
//	a request arrives, is answered or gives up   Add, Remove, Abandon
//	a batch has tried to lock its keys           KeysLocked
//	a batch has ended                            Block, Finish
//
// In this package a key is a lock key, which names a product or a limit group. A request can be served only while all
// its keys are locked. A batch waits briefly for the keys of the oldest requests, and then serves the requests whose
// keys it has locked, up to a limit. No two running batches have a key in common.
//
// A batch "misses" a key if it fails to lock the key before its timeout. The key is then "stuck", and other batches
// skip the requests that need it. A stuck key gets a dedicated batch, which holds no other key while it waits. For a
// second after a miss, a key that was not locked recently is "tried", that is, locked only if nobody holds it, before
// any batch waits for it. So any number of stuck keys delay the other requests by only one short wait.
//
// If the database rejects a write because of one request, all the requests of that batch become "suspects". The
// suspects are retried in halves until the request that causes the failure is alone in its batch.
//
// The transcripts in testdata show an example of each rule.
package batch

import (
	"container/list"
	"iter"
	"time"

	"shop/internal/stock"
)

// A Class is a request's priority under overload. Each class has a queue.
type Class int

const (
	// Purchase is a new order or a decrement. When the queue is full, purchases are the first to be refused as busy.
	Purchase Class = iota
	// Settlement is any other change that a client requests, such as a confirmation, a cancellation or a restock.
	// Batches select settlements and purchases alternately. If the queue is full, a settlement evicts a purchase.
	Settlement
	// Expiry is the leader's request to expire or redate an order. Expiries are selected first, since the units of an
	// overdue order cannot be sold until it is expired. The leader limits how many expiries it queues, so they count
	// toward neither QueueMax nor BatchMax.
	Expiry
	// suspect is a request that may have caused a write to fail. See split.
	suspect
	// blocked is a request whose write needs a row that another transaction has locked.
	// The request is skipped for a while, and is then retried as a suspect.
	blocked
	classCount
)

// Config has the limits of a Batcher.
type Config struct {
	// BatchMax is the most requests in one batch. QueueMax is the most requests that may be queued.
	// Expiries count toward neither limit.
	BatchMax, QueueMax int
	// Wait is how long a request may stay queued before it times out.
	Wait time.Duration
	// Concurrency is the most batches that may run at once, not counting the one batch that only tries keys.
	Concurrency int
}

// A Batcher groups one instance's waiting requests into batches. A Batcher is not safe for concurrent use.
type Batcher[R any] struct {
	config Config
	queues [classCount]list.List
	// expiryCount counts the waiters that were added as Expiry, including those that have since become suspects.
	expiryCount int

	// keys has the state of every key that a waiter needs or that is assigned to a batch.
	keys map[stock.LockKey]*keyState[R]
	// hottestKey is approximately the key that the most waiters need.
	hottestKey *keyState[R]
	// untriedKeys and stuckKeys list the keys with those two statuses, in the order in which they will be tried. A key
	// that is assigned to a batch is in neither list.
	untriedKeys, stuckKeys list.List
	tryFirst               tryFirst
	missLog                missLog

	running   []*Batch[R]
	estimates estimates
	// lastBatchHadSuspects makes batches of suspects alternate with batches of other requests, so that a long search
	// for bad requests does not starve the good ones.
	lastBatchHadSuspects bool

	// These counters supply the serial numbers of waiters, batches, scans of the queues, and retry groups.
	waitersAdded, batchesStarted, currentScan, lastRetryGroup uint64
	// needsScan says that an event may have made a new batch possible, so Ready must scan the queues.
	needsScan bool
	// retryStuckAt and retryBlockedAt are when the stuck keys and the blocked requests are next retried, or zero.
	retryStuckAt, retryBlockedAt time.Time
	// ready collects the actions that the next call of Ready returns.
	ready Ready[R]
}

// Ready lists the actions that the driver must take.
type Ready[R any] struct {
	// Start has new batches. Each batch must be served, and then given to Finish.
	Start []*Batch[R]
	// Cancel has running batches that should stop. Each must still be given to Finish.
	Cancel []*Batch[R]
	// WakeAt is when the driver must call Ready again, if no event occurs first. Zero means that no timer is needed.
	WakeAt time.Time
}

// New returns an empty Batcher.
func New[R any](config Config) *Batcher[R] {
	return &Batcher[R]{
		config:  config,
		keys:    map[stock.LockKey]*keyState[R]{},
		missLog: missLog{firstMissedAt: map[stock.LockKey]time.Time{}},
	}
}

// Ready returns what the driver must do now, given the events so far.
func (b *Batcher[R]) Ready(now time.Time) Ready[R] {
	b.retryBlockedIfDue(now)
	b.startForStuckKeys(now)
	if b.needsScan || isDue(b.ready.WakeAt, now) {
		b.startForFreeKeys(now)
	}
	b.startTry(now)
	b.ready.WakeAt = b.nextWake(now)

	ready := b.ready
	b.ready.Start = nil
	b.ready.Cancel = nil
	b.needsScan = false
	return ready
}

func (b *Batcher[R]) nextWake(now time.Time) time.Time {
	wake := b.retryBlockedAt
	if b.retryStuckAt.After(now) {
		wake = earlier(wake, b.retryStuckAt)
	}
	for _, batch := range b.running {
		if batch.runsAloneUntil.After(now) {
			wake = earlier(wake, batch.runsAloneUntil)
		}
	}
	return wake
}

// isDue reports whether the time at has been reached. The zero time means never.
func isDue(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

// earlier returns the earlier of two times. The first time may be zero, for never.
func earlier(first, second time.Time) time.Time {
	if first.IsZero() || second.Before(first) {
		return second
	}
	return first
}

// Len counts the waiting requests, including those in batches.
func (b *Batcher[R]) Len() (waiting int) {
	for i := range b.queues {
		waiting += b.queues[i].Len()
	}
	return waiting
}

// ArrivedBefore yields the queued requests that arrived before t. The caller may remove requests during the iteration.
func (b *Batcher[R]) ArrivedBefore(t time.Time) iter.Seq[R] {
	return func(yield func(R) bool) {
		for class := range classCount {
			for w := range b.waitersIn(class) {
				// Suspects can be in any order. The other queues are in order of arrival.
				if !w.arrivedAt.Before(t) && !w.IsSuspect() {
					break
				}
				if w.arrivedAt.Before(t) && !yield(w.Request) {
					return
				}
			}
		}
	}
}

func (b *Batcher[R]) waitersIn(class Class) iter.Seq[*Waiter[R]] {
	return elements[*Waiter[R]](&b.queues[class])
}

// elements yields the values of a list. The caller may remove the current value during the iteration.
func elements[T any](l *list.List) iter.Seq[T] {
	return func(yield func(T) bool) {
		for e := l.Front(); e != nil; {
			value := e.Value.(T)
			e = e.Next()
			if !yield(value) {
				return
			}
		}
	}
}
