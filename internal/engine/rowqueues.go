package engine

import (
	"context"
	"sync"
)

// rowQueues is a set of named FIFO queues. The requests in one queue run one at a time.
type rowQueues struct {
	// limit bounds the requests in all queues.
	// One queue may have half of the limit, which leaves room for the other queues.
	limit int

	mu       sync.Mutex
	byName   map[string]*rowQueue
	requests int
}

type rowQueue struct {
	name string
	// turn is a semaphore, which is full while a request runs.
	turn     chan struct{}
	requests int
}

func newRowQueues(limit int) *rowQueues {
	return &rowQueues{limit: limit, byName: map[string]*rowQueue{}}
}

// join returns the named queue, or nil if there is no room. After joining, the caller must call leave.
func (queues *rowQueues) join(name string) *rowQueue {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	q := queues.byName[name]
	if q == nil {
		q = &rowQueue{name: name, turn: make(chan struct{}, 1)}
	}
	if queues.requests >= queues.limit || q.requests >= queues.limit/2 {
		return nil
	}
	queues.byName[name] = q
	queues.requests++
	q.requests++
	return q
}

func (queues *rowQueues) leave(q *rowQueue) {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	queues.requests--
	q.requests--
	if q.requests == 0 {
		delete(queues.byName, q.name)
	}
}

func (queues *rowQueues) len() int {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	return queues.requests
}

// inTurn runs work after all earlier requests in the queue, unless ctx ends first.
func (q *rowQueue) inTurn(ctx context.Context, work func() error) error {
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
		return work()
	case <-ctx.Done():
		return errBeingWritten
	}
}
