// Package batch decides which waiting requests are served together.
//
// A Batcher is a state machine with no clock, goroutine or I/O.
// Its driver reports events, and after each event asks Ready what to do:
//
//	a request arrives, is answered or gives up   Add, Remove, Abandon
//	a batch has tried to lock its keys           Locked
//	a batch has ended                            Block, Finish
//
// A request needs all of its lock keys. A batch waits briefly for the keys of the oldest requests,
// and then serves every request that those keys cover. No two batches have a key in common.
//
// A key that is not locked in time is missed, and is then stuck: other batches skip its requests.
// A stuck key gets a batch to itself, which waits for that key and holds nothing else.
// For a while after a miss, keys are tried (locked only if free at once) before any batch waits for them.
// So stuck keys, however many, cost the other requests one brief wait.
//
// The transcripts in testdata show each of these rules at work.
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
	// Settlement is any other request of a client, such as a confirmation or a restock.
	// Settlements alternate with purchases, and evict a purchase from a full queue.
	Settlement
	// Expiry goes first, since units that are not given back cannot be sold.
	// The sender bounds the number of expiries, so they count toward neither QueueMax nor BatchMax.
	Expiry
	// suspect is a request of a batch that was split, to find the request at fault.
	suspect
	// blocked is a request that needs a row that someone has locked.
	// The request pauses, and then becomes a suspect again.
	blocked
	classes
)

// Config bounds a Batcher.
type Config struct {
	// BatchMax bounds the requests of a batch. QueueMax bounds the waiting requests.
	BatchMax, QueueMax int
	// Wait is how long a request waits before it gives up.
	Wait time.Duration
	// Concurrency bounds the batches under way, not counting the batch that only tries keys.
	Concurrency int
}

// A Batcher groups one instance's waiting requests into batches. A Batcher is not safe for concurrent use.
type Batcher[R any] struct {
	config Config
	queues [classes]list.List
	// expiries counts the waiters that were added as Expiry, in whichever queue they are now.
	expiries int

	// keys has every key that a waiter wants or a batch has.
	// hottest is approximately the key that the most waiters need.
	keys    map[stock.LockKey]*keyState[R]
	hottest *keyState[R]
	// untried and stuck list the keys of each status, in the order in which to try the keys.
	// A key that a batch has is in neither list.
	untried, stuck list.List
	tryFirst       tryFirst
	misses         misses

	running   []*Batch[R]
	estimates estimates
	// othersFirst says that the last batch served suspects.
	// Suspects alternate with the other requests, so that many bad requests delay nobody for long.
	othersFirst bool

	// These counters number the waiters, the batches, the scans of the queues and the halves of split batches.
	added, started, scans, halves uint64
	// changed says that some request may have become able to start a batch, so the queues are worth a scan.
	changed                      bool
	retryStuckAt, retryBlockedAt time.Time
	ready                        Ready[R]
}

// Ready is what the driver must do.
type Ready[R any] struct {
	// Start has new batches. Each batch must be served, and then given to Finish.
	Start []*Batch[R]
	// Cancel has batches that should stop waiting.
	Cancel []*Batch[R]
	// WakeAt is when to call Ready again, if no event comes first. It is zero for never.
	WakeAt time.Time
}

// New returns an empty Batcher.
func New[R any](config Config) *Batcher[R] {
	return &Batcher[R]{
		config: config,
		keys:   map[stock.LockKey]*keyState[R]{},
		misses: misses{since: map[stock.LockKey]time.Time{}},
	}
}

// Ready returns what the driver must do now, given the events so far.
func (b *Batcher[R]) Ready(now time.Time) Ready[R] {
	b.retryBlockedIfDue(now)
	b.startForStuckKeys(now)
	if b.changed || isDue(b.ready.WakeAt, now) {
		b.startForFreeKeys(now)
	}
	b.startTry(now)
	b.ready.WakeAt = b.nextWake(now)

	ready := b.ready
	b.ready.Start = nil
	b.ready.Cancel = nil
	b.changed = false
	return ready
}

func (b *Batcher[R]) nextWake(now time.Time) time.Time {
	wake := b.retryBlockedAt
	if b.retryStuckAt.After(now) {
		wake = earlier(wake, b.retryStuckAt)
	}
	for _, batch := range b.running {
		if batch.overtakeAt.After(now) {
			wake = earlier(wake, batch.overtakeAt)
		}
	}
	return wake
}

// isDue reports whether a time has come. The zero time stands for never.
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

// ArrivedBefore yields the requests that have waited since before a time.
// The caller may remove requests during the iteration.
func (b *Batcher[R]) ArrivedBefore(t time.Time) iter.Seq[R] {
	return func(yield func(R) bool) {
		for class := range classes {
			for w := range b.queue(class) {
				// Suspects can be in any order. The other queues are in order of arrival.
				if !w.arrived.Before(t) && !w.IsSuspect() {
					break
				}
				if w.arrived.Before(t) && !yield(w.Request) {
					return
				}
			}
		}
	}
}

func (b *Batcher[R]) queue(class Class) iter.Seq[*Waiter[R]] {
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
