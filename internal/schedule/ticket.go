package schedule

import (
	"container/list"
	"errors"
	"slices"
	"time"
)

// Everything in this file needs the queue's mutex.

// A ticket is a request's place in the queue.
type ticket[R Request] struct {
	request R
	class   Class
	names   []*name[R]
	arrived time.Time
	place   *list.Element // nil once it has left
	// misses counts the turns that waited in vain for one of its names. Each doubles its patience.
	misses int

	turn   *Turn[R] // whose batch it is in
	pinned bool
	giveUp error // why it wants to leave, while pinned

	left time.Time
	err  error
	done chan struct{}
}

func (t *ticket[R]) needs(n *name[R]) bool { return slices.Contains(t.names, n) }

func (t *ticket[R]) needsOnly(usable func(*name[R]) bool) bool {
	for _, n := range t.names {
		if !usable(n) {
			return false
		}
	}
	return true
}

// A name is what the queue knows of one lock.
type name[R Request] struct {
	text   string
	wanted int      // by this many tickets
	turn   *Turn[R] // that holds it, or waits for it
	// asideBy is the number of the turn that set it aside, or 0.
	asideBy uint64
	// loneWaits counts the turns that have waited for it alone, in vain.
	loneWaits int
	// Each of these is the number of the last scan in which that happened to the name.
	picked, queuedFor, reserved uint64
}

func (n *name[R]) isAside() bool { return n.asideBy != 0 }

func (n *name[R]) free() bool { return n.turn == nil && !n.isAside() }

func texts[R Request](names []*name[R]) []string {
	all := make([]string, len(names))
	for i, n := range names {
		all[i] = n.text
	}
	slices.Sort(all)
	return all
}

func (q *Queue[R]) line(t *ticket[R]) *list.List {
	if t.class == Purchase {
		return &q.purchases
	}
	return &q.settlements
}

// want registers the ticket's interest in the names that its request now has.
func (q *Queue[R]) want(t *ticket[R]) {
	before, wanted := t.names, t.request.Names()
	t.names = make([]*name[R], len(wanted))
	for i, text := range wanted {
		n := q.names[text]
		if n == nil || q.config.Heedless {
			n = &name[R]{text: text}
			q.names[text] = n
		}
		n.wanted++
		if q.hottest == nil || n.wanted > q.hottest.wanted {
			q.hottest = n
		}
		t.names[i] = n
	}
	q.unwant(before)
}

func (q *Queue[R]) unwant(names []*name[R]) {
	for _, n := range names {
		n.wanted--
		q.tidy(n)
	}
}

// tidy forgets a name that nobody has a use for.
func (q *Queue[R]) tidy(n *name[R]) {
	if n.wanted == 0 && n.turn == nil {
		q.bringBack(n)
		delete(q.names, n.text)
	}
}

// finish wakes the ticket's sender.
func (q *Queue[R]) finish(t *ticket[R], err error) {
	q.line(t).Remove(t.place)
	if t.class == Chore {
		q.chores--
	}
	q.unwant(t.names)
	t.place, t.err = nil, err
	close(t.done)
}

// fail ends a request that had no effect, and any turn that has no purpose without it.
func (q *Queue[R]) fail(t *ticket[R], why error) {
	if t.place == nil {
		return
	}
	if errors.Is(why, ErrLate) && q.fault != nil {
		why = q.fault
	}
	t.left = time.Now()
	q.finish(t, why)
	for _, n := range t.names {
		if turn := n.turn; turn != nil && (n.wanted == 0 || t.turn == turn) && !turn.needed() {
			turn.cancel()
		}
	}
}
