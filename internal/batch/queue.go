// Package batch queues requests by key, and gives each key one worker that
// serves whatever is waiting. There is no timer: a lone request waits for nothing.
package batch

import (
	"container/list"
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

var (
	// ErrFull says that the queue is at its bound.
	ErrFull = errors.New("too many requests are waiting")
	// ErrLate says that a request's time ran out before its turn.
	ErrLate = errors.New("the request waited too long for its turn")
)

// A Queue holds requests of type Q until they get an answer of type A.
// Its methods return an error only for a request that had no effect.
type Queue[Q, A any] struct {
	bound int
	wait  time.Duration
	work  func(*Lane[Q, A])

	mu      sync.Mutex
	lanes   map[string]*Lane[Q, A]
	waiting int
	workers sync.WaitGroup
}

// New returns a queue of at most bound requests, each waiting at most wait.
// work runs for each lane with requests, and must loop until Lane.Next is false.
func New[Q, A any](bound int, wait time.Duration, work func(*Lane[Q, A])) *Queue[Q, A] {
	return &Queue[Q, A]{bound: bound, wait: wait, work: work, lanes: map[string]*Lane[Q, A]{}}
}

// A Ticket is a request's place in its lane.
type Ticket[Q, A any] struct {
	Request Q

	lane    *Lane[Q, A]
	place   *list.Element // nil once it has left the lane
	arrived time.Time
	pinned  bool
	giveUp  error // why it wants to leave, while pinned
	answer  A
	err     error
	done    chan struct{}
}

// Submit waits for the request's answer. A request that runs out of time or is
// cancelled leaves at once, unless it is pinned; then its outcome is awaited.
func (q *Queue[Q, A]) Submit(ctx context.Context, key string, request Q) (A, error) {
	return q.submit(ctx, key, request, q.bound)
}

// SubmitEvenIfFull is Submit for a caller that bounds its own requests.
func (q *Queue[Q, A]) SubmitEvenIfFull(ctx context.Context, key string, request Q) (A, error) {
	return q.submit(ctx, key, request, math.MaxInt)
}

func (q *Queue[Q, A]) submit(ctx context.Context, key string, request Q, bound int) (A, error) {
	t := &Ticket[Q, A]{Request: request, arrived: time.Now(), done: make(chan struct{})}
	if !q.add(key, t, bound) {
		return t.answer, ErrFull
	}
	timer := time.NewTimer(q.wait)
	defer timer.Stop()
	select {
	case <-t.done:
	case <-timer.C:
		q.abandon(t, ErrLate)
	case <-ctx.Done():
		q.abandon(t, ctx.Err())
	}
	<-t.done
	return t.answer, t.err
}

func (q *Queue[Q, A]) add(key string, t *Ticket[Q, A], bound int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting >= bound {
		return false
	}
	q.waiting++
	q.enter(key, t)
	return true
}

// enter needs the mutex.
func (q *Queue[Q, A]) enter(key string, t *Ticket[Q, A]) {
	lane := q.lanes[key]
	if lane == nil {
		lane = &Lane[Q, A]{Key: key, First: t.Request, queue: q}
		q.lanes[key] = lane
		q.workers.Go(func() { q.work(lane) })
	}
	t.lane, t.place = lane, lane.tickets.PushBack(t)
}

// Crowded reports whether key has no lane, while at least n others do.
func (q *Queue[Q, A]) Crowded(key string, n int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lanes[key] == nil && len(q.lanes) >= n
}

func (q *Queue[Q, A]) abandon(t *Ticket[Q, A], why error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.pinned {
		t.giveUp = why
		return
	}
	t.fail(why)
}

// fail and finish need the queue's mutex.
func (t *Ticket[Q, A]) fail(why error) {
	if errors.Is(why, ErrLate) && t.lane.fault != nil {
		why = t.lane.fault
	}
	var none A
	t.finish(none, why)
}

func (t *Ticket[Q, A]) finish(answer A, err error) {
	if t.place == nil {
		return
	}
	lane := t.lane
	lane.tickets.Remove(t.place)
	lane.queue.waiting--
	t.place, t.answer, t.err = nil, answer, err
	close(t.done)
	if lane.tickets.Len() == 0 && lane.endRound != nil {
		lane.endRound()
	}
}

// Waiting counts the requests without an answer.
func (q *Queue[Q, A]) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting
}

// Drain waits for the workers. Nothing may be submitted meanwhile.
func (q *Queue[Q, A]) Drain() { q.workers.Wait() }
