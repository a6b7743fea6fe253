// Package schedule decides which waiting requests are served together. It does no I/O.
//
// Each request has names, which must all be locked to serve it. An instance has
// one Queue, which hands out turns. A Turn waits briefly for the names of the
// oldest requests, and its batch is every request whose names it then holds.
// No two turns of a queue have a name in common.
//
// A name that does not come in time is set aside, with every request that needs
// it. It then gets a turn to itself, which waits in line and holds nothing else.
// So a stuck name costs the other requests one brief wait.
package schedule

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

var (
	// ErrFull says that the queue had no room for the request.
	ErrFull = errors.New("too many requests are waiting")
	// ErrLate says that a request's time ran out before it was served.
	ErrLate = errors.New("the request waited too long for its turn")
)

// A Class says how a request fares when more come than can be served.
type Class int

const (
	// Purchase is the class of which floods are made.
	Purchase Class = iota
	// Settlement is for a request that finishes earlier business, such as a confirmation.
	// These wait in a line of their own, and push a Purchase out of a full queue.
	Settlement
	// Chore is a Settlement whose sender bounds its number, so it needs no room in the queue.
	Chore
)

// A Request is what waits in a Queue.
type Request interface {
	// Names are distinct. They may change while the request is pinned.
	Names() []string
	Class() Class
}

// Config bounds a Queue.
type Config struct {
	// BatchMax bounds the requests of a turn, and QueueMax those that wait.
	BatchMax, QueueMax int
	// Wait bounds how long a request waits until it is pinned.
	Wait time.Duration
	// Turns bounds the turns under way, but for one that only tries.
	Turns int
	// Heedless gives each request its own turn, whatever names the others have.
	Heedless bool
}

// A Queue holds requests until a turn has served them.
type Queue[R Request] struct {
	config Config
	serve  func(context.Context, *Turn[R])

	mu sync.Mutex
	// Both lines hold tickets in order of arrival.
	purchases, settlements list.List
	chores                 int
	// names has those that a ticket wants or a turn has, and hottest about the most wanted.
	names   map[string]*name[R]
	hottest *name[R]
	aside   []*name[R]
	turns   []*Turn[R]
	// started numbers the turns, and scans the passes over the lines.
	started, scans uint64
	pace           pace
	fault          error
	recheck        *time.Timer
	running        sync.WaitGroup
}

// New returns a queue that calls serve for each turn, in a goroutine of its own.
// The turn's context ends when it is no longer needed.
func New[R Request](config Config, serve func(context.Context, *Turn[R])) *Queue[R] {
	if config.Heedless {
		config.BatchMax = 1
	}
	return &Queue[R]{config: config, serve: serve, names: map[string]*name[R]{}}
}

// Submit returns nil once a turn has answered the request. After an error the request had no effect.
// A request that runs out of time or is cancelled leaves at once, unless it is pinned: then its outcome is awaited.
func (q *Queue[R]) Submit(ctx context.Context, request R) error {
	t := &ticket[R]{request: request, class: request.Class(), done: make(chan struct{})}
	if !q.admit(t) {
		return ErrFull
	}
	timer := time.NewTimer(q.config.Wait)
	defer timer.Stop()
	select {
	case <-t.done:
	case <-timer.C:
		q.abandon(t, ErrLate)
	case <-ctx.Done():
		q.abandon(t, ctx.Err())
	}
	<-t.done
	return t.err
}

func (q *Queue[R]) admit(t *ticket[R]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.class == Chore {
		q.chores++
	} else if q.waiting()-q.chores >= q.config.QueueMax && !q.makeRoom(t) {
		return false
	}
	q.pace.arrival(q.waiting())
	t.arrived, t.place = time.Now(), q.line(t).PushBack(t)
	q.want(t)
	if t.needsOnly((*name[R]).free) {
		q.startTogether()
	}
	return true
}

// makeRoom turns away the newest request of a flood, unless the newcomer is part of that flood.
// For a Settlement it turns away a Purchase in any case.
func (q *Queue[R]) makeRoom(newcomer *ticket[R]) bool {
	flood := q.hottest
	inFlood := func(t *ticket[R]) bool { return t.needs(flood) }
	if newcomer.class == Settlement && (q.evict(&q.purchases, inFlood) || q.evict(&q.purchases, func(*ticket[R]) bool { return true })) {
		return true
	}
	if flood == nil || flood.wanted < 2 {
		return false
	}
	for _, text := range newcomer.request.Names() {
		if n := q.names[text]; n != nil && 2*n.wanted >= flood.wanted {
			return false
		}
	}
	return q.evict(&q.purchases, inFlood) || q.evict(&q.settlements, inFlood)
}

func (q *Queue[R]) evict(line *list.List, may func(*ticket[R]) bool) bool {
	for e := line.Back(); e != nil; e = e.Prev() {
		if t := e.Value.(*ticket[R]); !t.pinned && t.class != Chore && may(t) {
			q.fail(t, ErrFull)
			return true
		}
	}
	return false
}

func (q *Queue[R]) abandon(t *ticket[R], why error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.pinned {
		t.giveUp = why
	} else {
		q.fail(t, why)
	}
}

// Blame says why turns are failing, or with nil that they are not. Requests that
// have used half their time get the fault now; the others may outlast it.
func (q *Queue[R]) Blame(fault error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.fault = fault; fault == nil {
		return
	}
	for _, line := range []*list.List{&q.purchases, &q.settlements} {
		for e := line.Front(); e != nil; {
			t := e.Value.(*ticket[R])
			if time.Since(t.arrived) < q.config.Wait/2 {
				break
			}
			if e = e.Next(); !t.pinned {
				q.fail(t, fault)
			}
		}
	}
}

// Waiting counts the requests without an answer.
func (q *Queue[R]) Waiting() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting()
}

func (q *Queue[R]) waiting() int { return q.purchases.Len() + q.settlements.Len() }

// Drain waits for the turns under way. Every Submit must have returned.
func (q *Queue[R]) Drain() { q.running.Wait() }
