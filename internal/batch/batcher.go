// Package batch decides which waiting requests are served together.
//
// A Batcher is a state machine with no clock, goroutine or I/O. Its driver reports events, and after each asks Ready what to do:
//
//	a request arrives, is answered or gives up   Add, Remove, Abandon
//	a batch has tried to lock its keys           Locked
//	a batch has ended                            Finish
//
// Each request has lock keys, all of which it needs. A batch waits briefly for the keys of the oldest
// requests, and then serves every request that those cover. No two batches have a key in common.
//
// A key that does not come in time is stuck, and its requests are passed over. It gets a batch to
// itself, which waits for it and holds nothing else. So a stuck key costs the other requests one brief wait.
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
	// Purchase is the class of which floods are made.
	Purchase Class = iota
	// Settlement finishes earlier business, as a confirmation does. It alternates with purchases, and pushes one out of a full queue.
	Settlement
	// Expiry goes first, since units that are not given back cannot be sold. Its
	// sender bounds its number, so it takes no room in the queue and none of BatchMax.
	Expiry
	// suspect is a request of a batch that was split, to find the request at fault.
	suspect
	classes
)

// Config bounds a Batcher.
type Config struct {
	// BatchMax bounds the requests of a batch, and QueueMax those that wait.
	BatchMax, QueueMax int
	// Wait is how long a request waits before it gives up.
	Wait time.Duration
	// Concurrency bounds the batches under way, but for one that only tries stuck keys.
	Concurrency int
}

// A Batcher has one instance's waiting requests. It is not safe for concurrent use.
type Batcher[R any] struct {
	config Config
	queues [classes]list.List
	// keys has those that a waiter wants or a batch has, and hottest about the most wanted.
	keys    map[stock.Key]*keyState[R]
	hottest *keyState[R]
	stuck   []*keyState[R]
	misses  misses
	running []*Batch[R]
	pace    pace
	// othersFirst says that a batch of suspects has just ended. They alternate with the other requests, so that many bad ones delay nobody for long.
	othersFirst bool

	// These number the waiters, the batches and the passes over the queues.
	added, started, scans uint64
	// arrived and changed say what Ready must look at again: only new requests, or everything.
	arrived, changed bool
	retryStuckAt     time.Time
	ready            Ready[R]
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
		config: config, keys: map[stock.Key]*keyState[R]{}, misses: misses{since: map[stock.Key]time.Time{}},
	}
}

// Ready returns what the events so far, and the time, call for.
func (b *Batcher[R]) Ready(now time.Time) Ready[R] {
	if !b.ready.WakeAt.IsZero() && !now.Before(b.ready.WakeAt) {
		b.changed = true
	}
	if b.changed {
		b.startForStuckKeys(now)
	}
	if b.changed || b.arrived {
		b.startForFreeKeys(now)
		b.ready.WakeAt = b.nextWake(now)
	}
	ready := b.ready
	b.ready.Start, b.ready.Cancel, b.arrived, b.changed = nil, nil, false, false
	return ready
}

func (b *Batcher[R]) nextWake(now time.Time) time.Time {
	wake := b.retryStuckAt
	for _, batch := range b.running {
		if batch.overtakeAt.After(now) && (wake.IsZero() || batch.overtakeAt.Before(wake)) {
			wake = batch.overtakeAt
		}
	}
	return wake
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
				if !w.arrived.Before(t) && class != suspect { // the other queues are in order of arrival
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
	return func(yield func(*Waiter[R]) bool) {
		for e := b.queues[class].Front(); e != nil; {
			w := e.Value.(*Waiter[R])
			if e = e.Next(); !yield(w) {
				return
			}
		}
	}
}
