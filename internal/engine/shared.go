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
	// All the requests of one query are answered at once.
	// A payment that arrives at that moment waits behind those answers for the processor.
	// These two limits bound that wait. Further reads sleep until their own query.
	lookupsPerQuery = 32
	pagesPerQuery   = 16
)

// A sharedRead runs one query at a time. The requests that arrive during a query share the next query.
// A sharedRead is not a cache: a query starts after all its requests have
// arrived, so each request sees every write that
// was answered before the request arrived.
type sharedRead[K comparable, V any] struct {
	query    func(context.Context, []K) (map[K]V, error)
	perQuery int
	timeout  time.Duration

	mu sync.Mutex
	// rounds has the queries that have not begun. running says that a goroutine is running the rounds.
	rounds  []*round[K, V]
	running bool
	waiting int
}

// A round is the requests of one query.
type round[K comparable, V any] struct {
	ids      map[K]struct{}
	requests int
	found    map[K]V
	err      error
	done     chan struct{}
}

func newSharedRead[K comparable, V any](
	query func(context.Context, []K) (map[K]V, error), perQuery int, timeout time.Duration,
) *sharedRead[K, V] {
	return &sharedRead[K, V]{query: query, perQuery: perQuery, timeout: timeout}
}

// get waits for the next query that has room. If the caller gives up, the query goes on for the other requests.
// The value is shared, so the caller must not change it.
func (s *sharedRead[K, V]) get(ctx context.Context, id K) (value V, found bool, err error) {
	r := s.join(id)
	if r == nil {
		return value, false, errTooManyReads
	}
	timer := time.NewTimer(s.timeout)
	defer timer.Stop()
	select {
	case <-r.done:
		value, found = r.found[id]
		return value, found, r.err
	case <-timer.C:
		err = context.DeadlineExceeded
	case <-ctx.Done():
		err = ctx.Err()
	}
	s.leave(r)
	return value, false, err
}

func (s *sharedRead[K, V]) join(id K) *round[K, V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting >= maxWaitingReads {
		return nil
	}
	if len(s.rounds) == 0 || s.rounds[len(s.rounds)-1].requests >= s.perQuery {
		s.rounds = append(s.rounds, &round[K, V]{ids: map[K]struct{}{}, done: make(chan struct{})})
	}
	r := s.rounds[len(s.rounds)-1]
	r.ids[id] = struct{}{}
	r.requests++
	s.waiting++
	if !s.running {
		s.running = true
		go s.run()
	}
	return r
}

// leave drops a round that has not begun, once nobody waits for it.
func (s *sharedRead[K, V]) leave(r *round[K, V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.rounds, r); i >= 0 {
		s.waiting--
		r.requests--
		if r.requests == 0 {
			s.rounds = slices.Delete(s.rounds, i, i+1)
		}
	}
}

func (s *sharedRead[K, V]) run() {
	for r := s.next(); r != nil; r = s.next() {
		ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
		r.found, r.err = s.query(ctx, slices.Collect(maps.Keys(r.ids)))
		cancel()
		close(r.done)
		// Yielding lets requests that only wait for the processor join the next query.
		runtime.Gosched()
	}
}

// next takes the oldest round. If there is no round, next returns nil, and the calling goroutine must end.
func (s *sharedRead[K, V]) next() *round[K, V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = len(s.rounds) > 0
	if !s.running {
		return nil
	}

	oldest := s.rounds[0]
	s.rounds = s.rounds[1:]
	s.waiting -= oldest.requests
	return oldest
}
