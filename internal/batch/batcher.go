// Package batch decides which waiting requests are served together.
//
// A Batcher is a state machine with no clock, goroutine or I/O.
// Its driver reports events, and after each asks Ready what to do:
//
//	a request arrives, is answered or gives up   Add, Remove, Abandon
//	a batch has tried to lock its keys           Locked
//	a batch has ended                            Block, Finish
//
// Each request has lock keys, all of which it needs. A batch waits briefly for the keys of the oldest
// requests, and then serves every request that those cover. No two batches have a key in common.
//
// A key that does not come in time is stuck, and its requests are passed over. It gets a batch to itself, which waits
// for it and holds nothing else. For a while after that, keys are tried before any batch waits for them.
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

// A Class says how a request fares when more come than can be served. Each class has a queue.
type Class int

const (
	// Purchase is a new order or a decrement. These get busy first when the queue is full.
	Purchase Class = iota
	// Settlement finishes earlier business, as a confirmation does.
	// It alternates with purchases, and pushes one out of a full queue.
	Settlement
	// Expiry goes first, since units that are not given back cannot be sold. Its
	// sender bounds its number, so it takes no room in the queue and none of BatchMax.
	Expiry
	// suspect is a request of a batch that was split, to find the request at fault.
	suspect
	// blocked is a request that is at fault because it needs a locked row. It pauses before it is a suspect again.
	blocked
	classes
)

// Config bounds a Batcher.
type Config struct {
	// BatchMax bounds the requests of a batch, and QueueMax those that wait.
	BatchMax, QueueMax int
	// Wait is how long a request waits before it gives up.
	Wait time.Duration
	// Concurrency bounds the batches under way, but for one that only tries keys.
	Concurrency int
}

// A Batcher has one instance's waiting requests. It is not safe for concurrent use.
type Batcher[R any] struct {
	config Config
	queues [classes]list.List
	// expiries counts the waiters that were added as such, in whichever queue they are now.
	expiries int

	// keys has those that a waiter wants or a batch has, and hottest about the most wanted.
	keys    map[stock.LockKey]*keyState[R]
	hottest *keyState[R]
	// untried and stuck have the keys of that status that no batch has, in the order in which they are to be tried.
	untried, stuck list.List
	caution        caution
	misses         misses

	running []*Batch[R]
	pace    pace
	// othersFirst says that the last batch was of suspects.
	// They alternate with the other requests, so that many bad ones delay nobody for long.
	othersFirst bool

	// These number the waiters, the batches, the passes over the queues and the halves of split batches.
	added, started, scans, halves uint64
	// changed says that some request may have become able to start a batch, so the queues are worth a scan.
	changed                      bool
	retryStuckAt, retryBlockedAt time.Time
	ready                        Ready[R]
}

// Ready is what the driver must do.
type Ready[R any] struct {
	// Start has new batches. Each must be served, and then given to Finish.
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

// Ready returns what the events so far, and the time, call for.
func (b *Batcher[R]) Ready(now time.Time) Ready[R] {
	b.retryBlockedIfDue(now)
	b.startForStuckKeys(now)
	if b.changed || isDue(b.ready.WakeAt, now) {
		b.startForFreeKeys(now)
	}
	b.startTry(now)
	b.ready.WakeAt = b.nextWake(now)

	ready := b.ready
	b.ready.Start, b.ready.Cancel, b.changed = nil, nil, false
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

// earlier returns the earlier of two times. The first may be zero, for never.
func earlier(first, second time.Time) time.Time {
	if first.IsZero() || second.Before(first) {
		return second
	}
	return first
}

// Len counts the waiting requests, those in batches too.
func (b *Batcher[R]) Len() (waiting int) {
	for i := range b.queues {
		waiting += b.queues[i].Len()
	}
	return waiting
}

// ArrivedBefore yields the requests that have waited since before a time. The caller may remove them as it goes.
func (b *Batcher[R]) ArrivedBefore(t time.Time) iter.Seq[R] {
	return func(yield func(R) bool) {
		for class := range classes {
			for w := range b.queue(class) {
				if !w.arrived.Before(t) && !w.IsSuspect() { // the other queues are in order of arrival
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

// elements yields the values of a list. The caller may remove each as it goes.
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
