package keylock

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// waiters are the callers of one process that are in Acquire. The zero value is ready.
type waiters struct {
	pollOnly atomic.Bool // no notices arrive

	mu  sync.Mutex
	all []*waiter
}

type waiter struct {
	tags []uint32 // sorted
	wake chan struct{}
	// id and since are the Request's Waiter and Since. They are zero until the waiter is first refused.
	id    string
	since time.Time
}

// add registers a waiter. Call it before the first try, or a notice can be missed.
func (ws *waiters) add(keys []string) *waiter {
	w := &waiter{tags: tagsOf(keys), wake: make(chan struct{}, 1)}
	slices.Sort(w.tags)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = append(ws.all, w)
	return w
}

// refused records a waiter's place in the order, after the server has refused it.
func (ws *waiters) refused(w *waiter, id string, since time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.id = id
	w.since = since
}

// isFirst reports whether no older waiter wants one of w's keys.
func (ws *waiters) isFirst(w *waiter) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return !slices.ContainsFunc(ws.all, func(other *waiter) bool {
		return !other.since.IsZero() && other.since.Before(w.since) && slices.ContainsFunc(other.tags, w.wants)
	})
}

// remove unregisters w. It wakes the waiters behind w, who must now mark the keys and poll in its place.
func (ws *waiters) remove(w *waiter) {
	ws.mu.Lock()
	ws.all = slices.DeleteFunc(ws.all, func(other *waiter) bool { return other == w })
	ws.mu.Unlock()
	ws.wake(w.tags)
}

// wake wakes the oldest waiter for each tag, unless that waiter's id is in except.
// The younger waiters are not woken, because the oldest waiter's mark blocks them.
// A waiter whose first try is still under way has no place in the order yet, so it is woken too.
func (ws *waiters) wake(tags []uint32, except ...string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, tag := range tags {
		var oldest *waiter
		for _, w := range ws.all {
			switch {
			case !w.wants(tag):
			case w.since.IsZero():
				w.signal()
			case oldest == nil || w.since.Before(oldest.since):
				oldest = w
			}
		}
		if oldest != nil && !slices.Contains(except, oldest.id) {
			oldest.signal()
		}
	}
}

func (ws *waiters) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		w.signal()
	}
}

func (w *waiter) wants(tag uint32) bool {
	_, found := slices.BinarySearch(w.tags, tag)
	return found
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}
