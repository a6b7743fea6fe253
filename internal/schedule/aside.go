package schedule

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// A wait for a name that is set aside can be long, and keeps a database connection.
// So at most half the turns wait alone. The names that get no such turn are tried now and then, all at once.
const (
	recheckEvery = 100 * time.Millisecond
	// loneSlice is how long a name may be waited for while others have no waiter.
	loneSlice = time.Second
)

// Aside lists the names that are set aside.
func (q *Queue[R]) Aside() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return texts(q.aside)
}

// The rest of this file needs the queue's mutex.

func (q *Queue[R]) setAside(n *name[R], by *Turn[R]) {
	if !n.isAside() {
		n.asideBy, q.aside = by.number, append(q.aside, n)
	}
}

func (q *Queue[R]) bringBack(n *name[R]) {
	if n.isAside() {
		n.asideBy, n.loneWaits = 0, 0
		q.aside = slices.DeleteFunc(q.aside, func(other *name[R]) bool { return other == n })
	}
}

// unattended lists the names that are set aside and have no turn, those waited for least first.
func (q *Queue[R]) unattended() []*name[R] {
	names := slices.DeleteFunc(slices.Clone(q.aside), func(n *name[R]) bool { return n.turn != nil })
	slices.SortStableFunc(names, func(a, b *name[R]) int {
		return cmp.Or(cmp.Compare(a.loneWaits, b.loneWaits), cmp.Compare(b.wanted, a.wanted))
	})
	return names
}

func (q *Queue[R]) count(kind kind) (turns int) {
	for _, t := range q.turns {
		if t.kind == kind {
			turns++
		}
	}
	return turns
}

// startAlone gives the names that are set aside a waiter each, as far as the turns go.
func (q *Queue[R]) startAlone() {
	for _, n := range q.unattended() {
		if len(q.turns) >= q.config.Turns || q.count(alone) == q.config.Turns/2 {
			if q.recheck == nil {
				q.recheck = time.AfterFunc(recheckEvery, q.startRecheck)
			}
			return
		}
		t := q.newTurn(alone)
		t.patience = q.config.Wait
		q.start(t, []*name[R]{n})
	}
}

// startRecheck tries the names that have no waiter, and makes way for them to get one.
func (q *Queue[R]) startRecheck() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.recheck = nil
	names := q.unattended()
	if len(names) == 0 {
		return
	}
	for _, t := range q.turns {
		if t.kind == alone && !t.taken && time.Since(t.began) > loneSlice {
			t.cancel()
		}
	}
	if q.count(recheck) == 0 {
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		q.start(q.newTurn(recheck), names[:min(len(names), namesMax)])
	}
	q.startAlone()
}
