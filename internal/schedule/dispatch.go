package schedule

import (
	"context"
	"slices"
	"time"
)

// Everything in this file needs the queue's mutex.

// startTogether starts turns for the requests whose names are all free.
func (q *Queue[R]) startTogether() {
	for len(q.turns) < q.config.Turns && q.waiting() > 0 {
		crowded := max(q.waiting(), int(q.pace.crowd)) > q.config.Turns
		if crowded && slices.ContainsFunc(q.turns, func(t *Turn[R]) bool { return t.leading }) {
			return
		}
		t := q.newTurn(together)
		p := q.pick(t, true)
		if len(p.tickets) == 0 {
			return
		}
		t.planned, t.patience = p.tickets, q.patienceOf(p.tickets)
		t.growing = !p.full && q.pace.crowd > 1
		if t.leading = !p.full; t.leading {
			t.overtake = time.AfterFunc(q.pace.overtakeAfter(), t.giveWay)
		}
		q.start(t, p.more)
	}
}

func (t *Turn[R]) giveWay() {
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.leading = false
	t.queue.startTogether()
}

// patienceOf is that of the request that has missed most often.
func (q *Queue[R]) patienceOf(tickets []*ticket[R]) time.Duration {
	const mostDoublings = 10
	misses := 0
	for _, t := range tickets {
		misses = max(misses, t.misses)
	}
	return min(q.pace.patience()<<min(misses, mostDoublings), q.config.Wait/2)
}

func (q *Queue[R]) newTurn(kind kind) *Turn[R] {
	return &Turn[R]{queue: q, kind: kind, number: q.started + 1}
}

func (q *Queue[R]) start(t *Turn[R], names []*name[R]) {
	var ctx context.Context
	ctx, t.cancel = context.WithCancel(context.Background())
	t.began, q.started, q.turns = time.Now(), t.number, append(q.turns, t)
	t.add(names)
	q.running.Go(func() {
		defer t.end()
		q.serve(ctx, t)
	})
}

// end gives the turn's names back. Requests that it left unanswered have kept their place.
func (t *Turn[R]) end() {
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	t.cancel()
	if t.overtake != nil {
		t.overtake.Stop()
	}
	t.teach(&q.pace)
	for _, ticket := range t.batch {
		ticket.turn = nil
	}
	for _, n := range t.names {
		if t.kind == alone && n.isAside() {
			n.loneWaits++
		}
		n.turn = nil
		q.tidy(n)
	}
	q.turns = slices.DeleteFunc(q.turns, func(other *Turn[R]) bool { return other == t })
	q.startAlone()
	q.startTogether()
}

// teach tells the pace how the turn went.
func (t *Turn[R]) teach(p *pace) {
	now := time.Now()
	if !t.pinnedAt.IsZero() {
		follow(&p.hold, now.Sub(t.heldAt))
		if t.kind == together {
			follow(&p.lead, t.pinnedAt.Sub(t.began))
			if !t.missed {
				follow(&p.wait, t.heldAt.Sub(t.began))
			}
		}
	}
	var ages []time.Duration
	for _, ticket := range t.batch {
		if !ticket.left.IsZero() {
			ages = append(ages, ticket.left.Sub(ticket.arrived))
		}
	}
	if 2*len(ages) > len(t.batch) {
		p.waste(slices.Min(ages), now)
	} else if len(t.batch) > 0 {
		p.wasted = 0
	}
}
