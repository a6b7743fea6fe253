package schedule

import (
	"container/list"
	"iter"
	"math/bits"
	"time"
)

// namesMax bounds what one frozen holder can block. A single request may have more.
const namesMax = 128

// A pick is the requests that a turn could serve.
type pick[R Request] struct {
	tickets []*ticket[R]
	// more are the names that they need, beyond those that the turn has.
	more []*name[R]
	// full says that a limit kept the pick from growing.
	full bool
}

// pick goes through the queue for requests that need only the turn's names, and with widen, free ones.
func (q *Queue[R]) pick(turn *Turn[R], widen bool) (p pick[R]) {
	q.scans++
	now := time.Now()
	has := func(n *name[R]) bool { return n.turn == turn || n.picked == q.scans }
	usable := func(n *name[R]) bool { return n.reserved != q.scans && (has(n) || widen && n.free()) }
	for t := range q.candidates(turn, &p, now) {
		if !t.needsOnly(usable) {
			if widen && now.Sub(t.arrived) > q.pace.patience() {
				q.reserve(turn, t)
			}
			continue
		}
		known := len(p.more)
		for _, n := range t.names {
			if !has(n) {
				p.more = append(p.more, n)
			}
		}
		if len(p.more) > known && len(turn.names)+len(p.more) > namesMax && len(p.tickets) > 0 {
			p.more, p.full = p.more[:known], true
			continue
		}
		for _, n := range p.more[known:] {
			n.picked = q.scans
		}
		if p.tickets = append(p.tickets, t); len(p.tickets) == q.config.BatchMax {
			p.full = true
			break
		}
	}
	return p
}

// reserve keeps younger requests off a blocked one's names, if it is next in line
// for a name of another turn. Without this, a cart's products could be in use by turns for ever.
func (q *Queue[R]) reserve(turn *Turn[R], t *ticket[R]) {
	if t.turn != nil || !t.needsOnly(func(n *name[R]) bool { return !n.isAside() }) {
		return
	}
	next := false
	for _, n := range t.names {
		if n.turn != nil && n.turn != turn && n.queuedFor != q.scans {
			n.queuedFor, next = q.scans, true
		}
	}
	for _, n := range t.names {
		if next && n.free() && n.picked != q.scans {
			n.reserved = q.scans
		}
	}
}

// firstLine is 0 for half the turns and 1 for the others, in a pattern that never repeats.
// With odd and even, one of two products that sell in step would always get the same line.
func (t *Turn[R]) firstLine() int { return bits.OnesCount64(t.number) % 2 }

// candidates yields each line's tickets oldest first, and changes lines whenever p has gained one.
// Those that would probably leave before their write come last: under overload the oldest
// is always about to, and serving it first would waste every turn.
func (q *Queue[R]) candidates(turn *Turn[R], p *pick[R], now time.Time) iter.Seq[*ticket[R]] {
	return func(yield func(*ticket[R]) bool) {
		tooOld := now.Add(-q.pace.usefulAge(q.config.Wait, now))
		var doomed []*ticket[R]
		next := [2]*list.Element{q.purchases.Front(), q.settlements.Front()}
		for next[0] != nil || next[1] != nil {
			side := (turn.firstLine() + len(p.tickets)) % 2
			if next[side] == nil {
				side = 1 - side
			}
			t := next[side].Value.(*ticket[R])
			next[side] = next[side].Next()
			if t.arrived.Before(tooOld) {
				doomed = append(doomed, t)
				continue
			}
			if !yield(t) {
				return
			}
		}
		for _, t := range doomed {
			if !yield(t) {
				return
			}
		}
	}
}
