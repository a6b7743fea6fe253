package locktest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"shop/internal/lock"
	"shop/loadtest/stack/stacktest"
)

func (s *suite) checkHistory(clients, goroutines, holds int) {
	var h history
	var workers sync.WaitGroup
	all := make([]*client, clients)
	for i := range all {
		all[i] = s.client(long)
	}
	for i := range clients * goroutines {
		workers.Go(func() {
			for range holds {
				err := h.hold(func() (*lock.Lease, error) { return all[i%clients].Acquire(s.patient(), "hot") })
				if err != nil {
					s.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	s.check(&h)
}

// Each client asks again the moment it has released, and goes on until the slowest has had its turns.
func (s *suite) everyClientGetsTurns() {
	const turns = 10
	var total, satisfied atomic.Int64
	var workers sync.WaitGroup
	all := []*client{s.client(long), s.client(long), s.client(long)}
	for _, c := range all {
		workers.Go(func() {
			for mine := 1; satisfied.Load() < int64(len(all)); mine++ {
				lease, err := c.Acquire(s.patient(), "hot")
				if err != nil {
					s.Error(err)
					return
				}
				time.Sleep(3 * time.Millisecond)
				_ = lease.Release()
				if mine == turns {
					satisfied.Add(1)
				}
				if total.Add(1) > 30*turns {
					s.Errorf("after %d grants, a client has still not had %d", total.Load(), turns)
					return
				}
			}
		})
	}
	workers.Wait()
}

func (s *suite) tokensRise() {
	all := []*client{s.client(long), s.client(long)}
	var last lock.Token
	for i := range 10 {
		lease := s.acquire(all[i%2], "a")
		if lease.Token() <= last {
			s.Fatalf("token %d came after %d", lease.Token(), last)
		}
		last = lease.Token()
		s.release(lease)
		if i == 5 {
			s.awaitNothingStored()
		}
	}
}

func (s *suite) tryDoesNotWait() {
	a, b := s.client(long), s.client(long)
	lease := stacktest.Must(a.TryAcquire(s.patient(), "a"))(s.T)
	s.mustBeHeld(a, "a")
	s.mustBeHeld(b, "a")
	s.release(lease)
	s.awaitEntries(0)
	s.release(stacktest.Must(b.TryAcquire(s.patient(), "a"))(s.T))
}

func (s *suite) distinctNamesNeverWait() {
	names := []string{
		"a", "a/b", "a/", "a%2Fb", "A", "{x}", "{x}a", "a{x}", "{}", "*", ".", "..", "a b", "a+b", "a:token",
		"a\nb", `"a"`, "商品-001", "😀", "'; DROP TABLE leases; --", strings.Repeat("𠜎", 128),
	}
	a, b := s.client(long), s.client(long)
	for _, name := range names {
		s.acquire(a, name)
	}
	for _, name := range names {
		s.mustBeHeld(b, name)
	}
	other := &suite{T: s.T, Target: s.Target, prefix: s.prefix + "x"}
	other.acquire(other.client(long), "a")
}

func (s *suite) reentryKeepsTheToken() {
	a, b := s.client(long), s.client(long)
	outer := s.acquire(a, "a")
	ctx := outer.Context(s.patient())
	inner := stacktest.Must(a.Acquire(ctx, "a"))(s.T)
	if inner.Token() != outer.Token() {
		s.Fatalf("re-entry changed the token from %d to %d", outer.Token(), inner.Token())
	}
	if _, err := b.TryAcquire(ctx, "a"); !errors.Is(err, lock.ErrHeld) {
		s.Fatalf("another client re-entered: %v", err)
	}
	s.release(inner)
	s.release(inner) // must not count twice
	s.mustBeHeld(b, "a")
	s.release(outer)

	fresh := stacktest.Must(a.Acquire(ctx, "a"))(s.T)
	if fresh.Token() <= outer.Token() {
		s.Fatal("a released lease was re-entered")
	}
	s.release(fresh)
}

func (s *suite) cancelledWaiterLeavesNothing() {
	a, b, c := s.client(long), s.client(long), s.client(long)
	holder := s.acquire(a, "a")
	ctx, cancel := context.WithTimeout(s.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := b.Acquire(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
		s.Fatalf("a bounded wait for a held lock returned %v", err)
	}
	s.release(holder)
	s.release(s.acquire(c, "a"))
	s.awaitEntries(0)
}

func (s *suite) releaseOutlivesContext() {
	ctx, cancel := context.WithCancel(s.Context())
	lease := stacktest.Must(s.client(long).Acquire(ctx, "a"))(s.T)
	cancel()
	b := s.client(long)
	s.mustBeHeld(b, "a")
	s.release(lease)
	s.acquire(b, "a")
}

func (s *suite) lateReleaseIsHarmless() {
	a, b := s.client(long), s.client(long)
	for i, successor := range []*client{a, b} {
		name := fmt.Sprint("name", i)
		stale := s.acquire(a, name)
		s.eventually("the lock is erased", func() bool {
			s.Erase(s.T, s.prefix)
			return s.Entries(s.T, s.prefix) == 0
		})
		current := s.acquire(successor, name)
		_ = stale.Release()
		s.mustBeHeld(b, name)
		s.release(current)
	}
}
