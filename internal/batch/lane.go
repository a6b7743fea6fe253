package batch

import (
	"container/list"
	"context"
	"time"
)

// A Lane is the requests of one key, in arrival order. Its methods are for its worker.
//
// A round is: Next, Take, any amount of waiting, Pin, the effect, Unpin. Until
// it is pinned a request may leave, so the effect must cover only what Pin returned.
type Lane[Q, A any] struct {
	Key string
	// First is the request that opened the lane.
	First Q

	queue    *Queue[Q, A]
	tickets  list.List
	pinned   []*Ticket[Q, A]
	endRound context.CancelFunc
	fault    error
}

// Next begins a round, whose context ends when no request is left. If none is left now, the lane closes.
func (l *Lane[Q, A]) Next() (context.Context, bool) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	if l.endRound != nil {
		l.endRound()
	}
	if l.tickets.Len() == 0 {
		delete(l.queue.lanes, l.Key)
		return nil, false
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.endRound = cancel
	return ctx, true
}

// Len counts the requests that are waiting.
func (l *Lane[Q, A]) Len() int {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	return l.tickets.Len()
}

// Take closes a batch: the oldest requests, at most limit of them.
func (l *Lane[Q, A]) Take(limit int) []*Ticket[Q, A] {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	tickets := make([]*Ticket[Q, A], 0, min(limit, l.tickets.Len()))
	for e := l.tickets.Front(); e != nil && len(tickets) < limit; e = e.Next() {
		tickets = append(tickets, e.Value.(*Ticket[Q, A]))
	}
	return tickets
}

// Pin returns the tickets that still wait, and keeps them from leaving until Unpin.
func (l *Lane[Q, A]) Pin(tickets []*Ticket[Q, A]) []*Ticket[Q, A] {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	l.pinned = make([]*Ticket[Q, A], 0, len(tickets))
	for _, t := range tickets {
		if t.place != nil {
			t.pinned = true
			l.pinned = append(l.pinned, t)
		}
	}
	return l.pinned
}

// Unpin answers each pinned ticket for which answer returns true. The others keep their place.
func (l *Lane[Q, A]) Unpin(answer func(i int) (A, bool)) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	for i, t := range l.pinned {
		t.pinned = false
		if a, ok := answer(i); ok {
			t.finish(a, nil)
		} else if t.giveUp != nil {
			t.fail(t.giveUp)
		}
	}
	l.pinned = nil
}

// Move sends those of tickets that still wait to other lanes. Their time runs on.
func (l *Lane[Q, A]) Move(tickets []*Ticket[Q, A], key func(Q) string) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	for _, t := range tickets {
		if t.place != nil {
			l.tickets.Remove(t.place)
			l.queue.enter(key(t.Request), t)
		}
	}
}

// Blame says why the lane is not moving, or with nil that it is. Requests that
// have used half their time get the fault now; the others may outlast it.
func (l *Lane[Q, A]) Blame(fault error) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	l.fault = fault
	for e := l.tickets.Front(); e != nil && fault != nil; {
		t := e.Value.(*Ticket[Q, A])
		if e = e.Next(); !t.pinned && time.Since(t.arrived) >= l.queue.wait/2 {
			t.fail(fault)
		}
	}
}
