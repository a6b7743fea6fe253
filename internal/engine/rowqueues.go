package engine

import (
	"context"
	"sync"
)

// rowQueues is a set of named FIFO queues for the writes that join no batch (see writeDirectly). Writes that need the
// same database row share a queue, and the requests in one queue run one at a time.
type rowQueues struct {
	// limit is the most requests in all queues together. One queue may use only half of it, so that one locked row
	// still leaves room for writes to other rows.
	limit int

	mu       sync.Mutex
	byName   map[string]*rowQueue
	requests int
}

type rowQueue struct {
	name string
	// semaphore has a capacity of 1, and is full while a request runs.
	semaphore chan struct{}
	requests  int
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
		q = &rowQueue{name: name, semaphore: make(chan struct{}, 1)}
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

// runExclusively runs work after all earlier requests in the queue, unless ctx ends first.
func (q *rowQueue) runExclusively(ctx context.Context, work func() error) error {
	select {
	case q.semaphore <- struct{}{}:
		defer func() { <-q.semaphore }()
		return work()
	case <-ctx.Done():
		return errWriteConflict
	}
}
