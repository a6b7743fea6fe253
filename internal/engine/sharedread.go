package engine

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// maxWaitingReads bounds the waiting reads of each kind. Past the limit, a read is refused at once.
	maxWaitingReads = 10_000
	// lookupsPerQuery and pagesPerQuery limit the requests that share one query. When a query returns, all its requests
	// wake at once and compete for the CPU with other requests, such as payments. Small limits keep that delay short.
	// Requests beyond the limit wait for a later query.
	lookupsPerQuery = 32
	pagesPerQuery   = 16
)

// A sharedRead coalesces concurrent reads. It runs one query at a time, and the requests that arrive during a query
// share the next query, up to maxPerQuery of them.
//
// It is not a cache. A query starts after all its requests have arrived, so each request sees every write that was
// acknowledged before the request arrived.
type sharedRead[K comparable, V any] struct {
	runQuery    func(context.Context, []K) (map[K]V, error)
	maxPerQuery int
	timeout     time.Duration

	mu sync.Mutex
	// pending has the queries that have not started, oldest first.
	pending []*sharedQuery[K, V]
	// isRunning says that a goroutine is running the queries.
	isRunning       bool
	waitingRequests int
}

// A sharedQuery is one query, with the IDs that its requests ask for and, once done is closed, its result.
type sharedQuery[K comparable, V any] struct {
	ids      map[K]struct{}
	requests int
	found    map[K]V
	err      error
	done     chan struct{}
}

func newSharedRead[K comparable, V any](
	runQuery func(context.Context, []K) (map[K]V, error), maxPerQuery int, timeout time.Duration,
) *sharedRead[K, V] {
	return &sharedRead[K, V]{runQuery: runQuery, maxPerQuery: maxPerQuery, timeout: timeout}
}

// get waits for the next query that has room. If the caller gives up, the query goes on for the other requests.
// The value is shared, so the caller must not change it.
func (s *sharedRead[K, V]) get(ctx context.Context, id K) (value V, found bool, err error) {
	query := s.join(id)
	if query == nil {
		return value, false, errTooManyReads
	}
	timer := time.NewTimer(s.timeout)
	defer timer.Stop()
	select {
	case <-query.done:
		value, found = query.found[id]
		return value, found, query.err
	case <-timer.C:
		err = context.DeadlineExceeded
	case <-ctx.Done():
		err = ctx.Err()
	}
	s.leave(query)
	return value, false, err
}

func (s *sharedRead[K, V]) join(id K) *sharedQuery[K, V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waitingRequests >= maxWaitingReads {
		return nil
	}
	if len(s.pending) == 0 || s.pending[len(s.pending)-1].requests >= s.maxPerQuery {
		s.pending = append(s.pending, &sharedQuery[K, V]{ids: map[K]struct{}{}, done: make(chan struct{})})
	}
	query := s.pending[len(s.pending)-1]
	query.ids[id] = struct{}{}
	query.requests++
	s.waitingRequests++
	if !s.isRunning {
		s.isRunning = true
		go s.run()
	}
	return query
}

// leave removes a request from a query that has not started, and drops the query if no request remains.
func (s *sharedRead[K, V]) leave(query *sharedQuery[K, V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.pending, query); i >= 0 {
		s.waitingRequests--
		query.requests--
		if query.requests == 0 {
			s.pending = slices.Delete(s.pending, i, i+1)
		}
	}
}

func (s *sharedRead[K, V]) run() {
	for query := s.takeOldest(); query != nil; query = s.takeOldest() {
		ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
		query.found, query.err = s.runQuery(ctx, slices.Collect(maps.Keys(query.ids)))
		cancel()
		close(query.done)
		// Yielding lets requests whose goroutines are already runnable join the next query.
		runtime.Gosched()
	}
}

// takeOldest removes and returns the oldest pending query. If there is none, it returns nil, and the calling goroutine
// must exit.
func (s *sharedRead[K, V]) takeOldest() *sharedQuery[K, V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isRunning = len(s.pending) > 0
	if !s.isRunning {
		return nil
	}

	oldest := s.pending[0]
	s.pending = s.pending[1:]
	s.waitingRequests -= oldest.requests
	return oldest
}
