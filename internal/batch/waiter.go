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
	// number is the waiter's serial number, which gives the order of arrival.
	number uint64
	keys   []*keyState[R]
	// element is nil once the waiter has left the queue.
	element *list.Element
	// batch is the sealed batch that is serving the waiter, if any.
	batch *Batch[R]
	// missCount counts the batches that missed one of the waiter's keys. Each miss doubles the waiter's lock timeout.
	missCount int
	// retryGroup is set for a suspect. Suspects share a batch only if they have the same retryGroup.
	retryGroup             uint64
	arrivedAt, abandonedAt time.Time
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

func (w *Waiter[R]) isQueued() bool { return w.element != nil }

func (w *Waiter[R]) allKeysAre(condition func(*keyState[R]) bool) bool {
	for _, k := range w.keys {
		if !condition(k) {
			return false
		}
	}
	return true
}

// Add queues a request, whose keys must be distinct. If the queue is full, Add either refuses the request and returns
// two nils, or evicts another waiter to make room. The caller must answer the evicted request.
func (b *Batcher[R]) Add(now time.Time, request R, class Class, keys []stock.LockKey) (added, evicted *Waiter[R]) {
	fromClients := b.Len() - b.expiryCount
	if class != Expiry && fromClients >= b.config.QueueMax {
		evicted = b.chooseToEvict(class, keys)
		if evicted == nil {
			return nil, nil
		}
		b.Abandon(now, evicted)
	}
	b.estimates.observeArrival(b.Len())
	b.waitersAdded++
	w := &Waiter[R]{Request: request, class: class, isExpiry: class == Expiry, number: b.waitersAdded, arrivedAt: now}
	w.element = b.queues[class].PushBack(w)
	if w.isExpiry {
		b.expiryCount++
	}
	b.SetKeys(now, w, keys)
	b.needsScan = b.needsScan || w.allKeysAre((*keyState[R]).isAvailable)
	return w, evicted
}

// chooseToEvict returns the waiter to evict from a full queue, or nil if the new request must be refused.
//
// The aim is that a flood of requests for one product does not crowd out the others. So the newest waiter for the
// hottest key is evicted, unless the new request is a part of the flood. A Settlement may also evict any Purchase.
func (b *Batcher[R]) chooseToEvict(newcomer Class, keys []stock.LockKey) *Waiter[R] {
	hottest := b.hottestKey
	newest := func(class Class, onlyHottest bool) *Waiter[R] {
		for e := b.queues[class].Back(); e != nil; e = e.Prev() {
			w := e.Value.(*Waiter[R])
			if w.batch == nil && (!onlyHottest || slices.Contains(w.keys, hottest)) {
				return w
			}
		}
		return nil
	}
	// A key is hot if it has at least half as many waiters as the hottest key.
	isHot := func(key stock.LockKey) bool {
		return b.keys[key] != nil && 2*b.keys[key].waiterCount >= hottest.waiterCount
	}
	hasFlood := hottest != nil && hottest.waiterCount >= 2
	displacesFlood := hasFlood && !slices.ContainsFunc(keys, isHot)

	var w *Waiter[R]
	if newcomer == Settlement || displacesFlood {
		w = newest(Purchase, true)
	}
	if w == nil && newcomer == Settlement {
		w = newest(Purchase, false)
	}
	if w == nil && displacesFlood {
		w = newest(Settlement, true)
	}
	return w
}

// SetKeys replaces a waiter's keys, for example after its batch has found that it also needs a limit group. The waiter
// keeps its position in the queue.
func (b *Batcher[R]) SetKeys(now time.Time, w *Waiter[R], keys []stock.LockKey) {
	before := w.keys
	w.keys = make([]*keyState[R], len(keys))
	for i, key := range keys {
		w.keys[i] = b.referenceKey(now, key)
	}
	b.unreferenceKeys(before)
}

// Remove takes a request out of the queue once it has its answer.
func (b *Batcher[R]) Remove(w *Waiter[R]) {
	b.queues[w.class].Remove(w.element)
	w.element = nil
	if w.isExpiry {
		b.expiryCount--
	}
	b.unreferenceKeys(w.keys)
}

// Abandon removes a request that was not served, and cancels any batch that only this request still needed.
func (b *Batcher[R]) Abandon(now time.Time, w *Waiter[R]) {
	b.Remove(w)
	w.abandonedAt = now
	if w.batch != nil && !w.batch.isNeeded() {
		b.cancel(w.batch)
	}
	for _, k := range w.keys {
		if k.batch != nil && k.waiterCount == 0 && !k.batch.isNeeded() {
			b.cancel(k.batch)
		}
	}
}

// moveToQueue puts a waiter at the end of another queue.
func (b *Batcher[R]) moveToQueue(w *Waiter[R], to Class) {
	b.queues[w.class].Remove(w.element)
	w.class = to
	w.element = b.queues[to].PushBack(w)
}
