package keylock

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A waiterSet has the attempts of one process that are in Acquire. The zero value is an empty set.
type waiterSet struct {
	mustPoll atomic.Bool // true if the last call of Client.SetListening passed false

	mu  sync.Mutex
	all []*waiter
}

// A waiter is one attempt in a waiterSet.
type waiter struct {
	tags   []uint32      // the tags of the attempt's keys, sorted
	wakeUp chan struct{} // receives a value when the attempt should try again
	// id and since are Request.WaiterID and Request.WaitingSince. They are zero until the first refusal.
	id    string
	since time.Time
}

// add registers a waiter. Call it before the first try, or a notice can be missed.
func (ws *waiterSet) add(keys []string) *waiter {
	w := &waiter{tags: tagsOf(keys), wakeUp: make(chan struct{}, 1)}
	slices.Sort(w.tags)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = append(ws.all, w)
	return w
}

// recordRefusal stores w's id and the time at which w began to wait. The server reports that time when it refuses a
// try.
func (ws *waiterSet) recordRefusal(w *waiter, id string, since time.Time) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.id = id
	w.since = since
}

// isOldest reports whether no older waiter wants one of w's keys.
func (ws *waiterSet) isOldest(w *waiter) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return !slices.ContainsFunc(ws.all, func(other *waiter) bool {
		isOlder := !other.since.IsZero() && other.since.Before(w.since)
		return isOlder && slices.ContainsFunc(other.tags, w.wantsTag)
	})
}

// remove unregisters w, and wakes the next waiter for each of its keys. Such a waiter may have been polling rarely, and
// must now poll often enough to renew its own mark.
func (ws *waiterSet) remove(w *waiter) {
	ws.mu.Lock()
	ws.all = slices.DeleteFunc(ws.all, func(other *waiter) bool { return other == w })
	ws.mu.Unlock()
	ws.wakeOldest(w.tags)
}

// wakeOldest wakes the oldest waiter for each tag, unless that waiter's id is in except. The younger waiters are not
// woken, because the oldest waiter's mark blocks them. A waiter whose first try is still in flight has no known age
// yet, so it is always woken.
func (ws *waiterSet) wakeOldest(tags []uint32, except ...string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, tag := range tags {
		var oldest *waiter
		for _, w := range ws.all {
			switch {
			case !w.wantsTag(tag):
				continue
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

func (ws *waiterSet) wakeAll() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		w.signal()
	}
}

func (w *waiter) wantsTag(tag uint32) bool {
	_, found := slices.BinarySearch(w.tags, tag)
	return found
}

func (w *waiter) signal() {
	select {
	case w.wakeUp <- struct{}{}:
	default:
	}
}
