package batch

import (
	"container/list"
	"slices"
	"time"

	"shop/internal/stock"
)

// A Waiter is a request in the queue.
type Waiter[R any] struct {
	Request R

	// class names the waiter's current queue. isExpiry stays true if an expiry moves to another queue.
	class    Class
	isExpiry bool
	number   uint64
	keys     []*keyState[R]
	// element is nil once the waiter has left the queue.
	element *list.Element
	// batch is the sealed batch that is serving the waiter, if any.
	batch *Batch[R]
	// misses counts the batches that missed one of the waiter's keys. Each miss doubles the waiter's timeout.
	misses int
	// half numbers a half of a split batch. Suspects with the same number are tried together.
	half               uint64
	arrived, abandoned time.Time
}

// StuckKeys lists the waiter's keys that are stuck.
func (w *Waiter[R]) StuckKeys() (keys []stock.LockKey) {
	for _, k := range w.keys {
		if k.status == stuck {
			keys = append(keys, k.key)
		}
	}
	return keys
}

func (w *Waiter[R]) needsOnly(usable func(*keyState[R]) bool) bool {
	for _, k := range w.keys {
		if !usable(k) {
			return false
		}
	}
	return true
}

// Add queues a request, whose keys must be distinct.
// If the queue is full, either added is nil, or evicted has lost its place to the request and must be refused.
func (b *Batcher[R]) Add(now time.Time, request R, class Class, keys []stock.LockKey) (added, evicted *Waiter[R]) {
	customers := b.Len() - b.expiries
	if class != Expiry && customers >= b.config.QueueMax {
		evicted = b.chooseToEvict(class, keys)
		if evicted == nil {
			return nil, nil
		}
		b.Abandon(now, evicted)
	}
	b.estimates.observeArrival(b.Len())
	b.added++
	w := &Waiter[R]{Request: request, class: class, isExpiry: class == Expiry, number: b.added, arrived: now}
	w.element = b.queues[class].PushBack(w)
	if w.isExpiry {
		b.expiries++
	}
	b.SetKeys(now, w, keys)
	b.changed = b.changed || w.needsOnly((*keyState[R]).isAvailable)
	return w, evicted
}

// chooseToEvict returns the waiter that must make room for a new request, or nil if the new request is refused.
// It evicts the newest waiter for the hottest key, unless the new request needs a key at least half as wanted.
// A Settlement may evict any Purchase.
func (b *Batcher[R]) chooseToEvict(newcomer Class, keys []stock.LockKey) *Waiter[R] {
	hottest := b.hottest
	newest := func(class Class, onlyHottest bool) *Waiter[R] {
		for e := b.queues[class].Back(); e != nil; e = e.Prev() {
			w := e.Value.(*Waiter[R])
			if w.batch == nil && (!onlyHottest || slices.Contains(w.keys, hottest)) {
				return w
			}
		}
		return nil
	}
	newcomerIsHot := hottest == nil || hottest.wanted < 2 || slices.ContainsFunc(keys, func(key stock.LockKey) bool {
		return b.keys[key] != nil && 2*b.keys[key].wanted >= hottest.wanted
	})
	var w *Waiter[R]
	if newcomer == Settlement || !newcomerIsHot {
		w = newest(Purchase, true)
	}
	if w == nil && newcomer == Settlement {
		w = newest(Purchase, false)
	}
	if w == nil && !newcomerIsHot {
		w = newest(Settlement, true)
	}
	return w
}

// SetKeys replaces the keys of a waiter whose batch has found that the waiter needs other keys.
// The waiter keeps its place.
func (b *Batcher[R]) SetKeys(now time.Time, w *Waiter[R], keys []stock.LockKey) {
	before := w.keys
	w.keys = make([]*keyState[R], len(keys))
	for i, key := range keys {
		w.keys[i] = b.want(now, key)
	}
	b.unwant(before)
}

// Remove takes a request out of the queue once it has its answer.
func (b *Batcher[R]) Remove(w *Waiter[R]) {
	b.queues[w.class].Remove(w.element)
	w.element = nil
	if w.isExpiry {
		b.expiries--
	}
	b.unwant(w.keys)
}

// Abandon removes a request that was not served, and cancels any batch that only this request still needed.
func (b *Batcher[R]) Abandon(now time.Time, w *Waiter[R]) {
	b.Remove(w)
	w.abandoned = now
	if w.batch != nil && !w.batch.isNeeded() {
		b.cancel(w.batch)
	}
	for _, k := range w.keys {
		if k.batch != nil && k.wanted == 0 && !k.batch.isNeeded() {
			b.cancel(k.batch)
		}
	}
}

// move puts a waiter at the end of another queue.
func (b *Batcher[R]) move(w *Waiter[R], to Class) {
	b.queues[w.class].Remove(w.element)
	w.class = to
	w.element = b.queues[to].PushBack(w)
}
