package schedule

import (
	"context"
	"slices"
	"time"
)

type kind int

const (
	together kind = iota // waits briefly for the names of the oldest requests
	alone                // waits long for one name that was set aside
	recheck              // tries many names that were set aside
)

// A Turn is one attempt to serve a batch. Its methods are for the goroutine that serves it, in this order:
//
//	Names, Took     wait for the names; only if Early
//	Widen, Forgo    try for those of requests that have come meanwhile; optional
//	Close           fix the batch, before anything is read
//	Held            the read has succeeded
//	Pin, Answer     around the write
//
// It may stop at any point but between the last two. Until it is pinned a request
// may leave, so the write must cover only what Pin returned.
type Turn[R Request] struct {
	queue    *Queue[R]
	kind     kind
	number   uint64
	cancel   context.CancelFunc
	patience time.Duration

	names []*name[R]
	// planned are the tickets for which it began, and batch those that it closed on.
	planned, batch, pinned []*ticket[R]
	// growing says that more requests are likely to come while it waits, and leading that they should wait for it.
	growing, leading bool
	overtake         *time.Timer
	// taken says that the wait for its names is over, and missed that some did not come.
	taken, missed           bool
	began, heldAt, pinnedAt time.Time
}

// Early says that the names should be taken before the batch is closed, so that it
// can grow during the wait. Otherwise taking them with the read may save a round trip.
func (t *Turn[R]) Early() bool { return t.growing || t.Doubtful() }

// Doubtful says that the turn's names were set aside, and may be stuck.
func (t *Turn[R]) Doubtful() bool { return t.kind != together }

// Names are the turn's, sorted, and how long to wait for them. A patience of 0 means a try.
func (t *Turn[R]) Names() (names []string, patience time.Duration) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	return texts(t.names), t.patience
}

// Took ends the wait: the missed names are set aside, and the turn holds the others.
// It reports whether there are any.
func (t *Turn[R]) Took(missed []string) bool {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	t.taken = true
	t.miss(missed, t.planned)
	if len(missed) == len(t.names) { // the end of the turn gives them back
		return false
	}
	t.drop(missed)
	if t.kind == alone {
		// Names that were missed together probably had one holder, which has now let go.
		by := t.names[0].asideBy
		for _, n := range q.unattended() {
			if n.asideBy == by {
				q.bringBack(n)
			}
		}
	}
	for _, n := range t.names {
		q.bringBack(n)
	}
	if len(missed) > 0 {
		q.startAlone()
	}
	return true
}

// Widen adds the free names that would bring more requests into the batch, and returns them, sorted.
// It adds none if too few requests would gain to be worth a round trip.
func (t *Turn[R]) Widen() []string {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	p := q.pick(t, true)
	if len(p.more) == 0 || 4*len(p.tickets) < 5*len(q.pick(t, false).tickets) {
		return nil
	}
	t.add(p.more)
	return texts(p.more)
}

// Forgo gives back names from Widen that were not free after all.
func (t *Turn[R]) Forgo(missed []string) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.drop(missed)
}

// A Batch is the requests that one read and one write will serve.
type Batch[R Request] struct {
	// Requests are in order of arrival, and Names are theirs, sorted.
	Requests []R
	Names    []string
	// Patience bounds each further wait for those names.
	Patience time.Duration
}

// Close fixes the batch: the requests that need no names but the turn's.
func (t *Turn[R]) Close() Batch[R] {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	t.taken, t.batch = true, q.pick(t, false).tickets
	slices.SortStableFunc(t.batch, func(a, b *ticket[R]) int { return a.arrived.Compare(b.arrived) })
	q.scans++
	var names []*name[R]
	for _, ticket := range t.batch {
		ticket.turn = t
		for _, n := range ticket.names {
			if n.picked != q.scans {
				n.picked, names = q.scans, append(names, n)
			}
		}
	}
	return Batch[R]{Requests: requests(t.batch), Names: texts(names), Patience: q.patienceOf(t.batch)}
}

// Blocked sets aside names that the read or the write waited for in vain. The turn must then end.
func (t *Turn[R]) Blocked(missed []string) {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.miss(missed, t.batch)
	t.pinnedAt = time.Time{} // its length was our own patience, and says nothing of how long holds take
}

// Held says that the batch's names are held and read, but for the withheld.
// It returns the requests that can go on. The others wait for a later turn.
func (t *Turn[R]) Held(withheld []string) []R {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.heldAt = time.Now()
	t.batch = slices.DeleteFunc(t.batch, func(ticket *ticket[R]) bool {
		if ticket.needsOnly(func(n *name[R]) bool { return !slices.Contains(withheld, n.text) }) {
			return false
		}
		ticket.turn = nil
		return true
	})
	return requests(t.batch)
}

// Pin returns the batch's requests that still wait, and keeps them from leaving until Answer.
func (t *Turn[R]) Pin() []R {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.pinnedAt, t.pinned = time.Now(), make([]*ticket[R], 0, len(t.batch))
	for _, ticket := range t.batch {
		if ticket.place != nil {
			ticket.pinned, t.pinned = true, append(t.pinned, ticket)
		}
	}
	return requests(t.pinned)
}

// Answer wakes the sender of each pinned request for which answered returns true. The others keep their place.
func (t *Turn[R]) Answer(answered func(R) bool) {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, ticket := range t.pinned {
		ticket.pinned = false
		switch {
		case answered(ticket.request):
			q.finish(ticket, nil)
		case ticket.giveUp != nil:
			q.fail(ticket, ticket.giveUp)
		default:
			q.want(ticket)
		}
	}
	t.pinned = nil
}

// The rest of this file needs the queue's mutex.

func (t *Turn[R]) add(names []*name[R]) {
	for _, n := range names {
		n.turn = t
	}
	t.names = append(t.names, names...)
}

func (t *Turn[R]) drop(missed []string) {
	t.names = slices.DeleteFunc(t.names, func(n *name[R]) bool {
		if !slices.Contains(missed, n.text) {
			return false
		}
		n.turn = nil
		t.queue.tidy(n)
		return true
	})
}

// miss sets names aside, and makes the tickets that waited for them more patient.
func (t *Turn[R]) miss(missed []string, waited []*ticket[R]) {
	if len(missed) == 0 {
		return
	}
	t.missed = true
	for _, n := range t.names {
		if slices.Contains(missed, n.text) {
			t.queue.setAside(n, t)
		}
	}
	for _, ticket := range waited {
		if slices.ContainsFunc(ticket.names, (*name[R]).isAside) {
			ticket.misses++
		}
	}
}

func (t *Turn[R]) needed() bool {
	if t.batch != nil {
		return slices.ContainsFunc(t.batch, func(ticket *ticket[R]) bool { return ticket.place != nil })
	}
	return slices.ContainsFunc(t.names, func(n *name[R]) bool { return n.wanted > 0 })
}

func requests[R Request](tickets []*ticket[R]) []R {
	all := make([]R, len(tickets))
	for i, t := range tickets {
		all[i] = t.request
	}
	return all
}
