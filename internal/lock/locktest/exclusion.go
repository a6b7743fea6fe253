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

// A contention says how many callers compete for one key, and how many times each goroutine acquires it.
type contention struct{ clients, goroutinesEach, holdsEach int }

func (s *suite) excludesOtherHolders(load contention) {
	var h history
	var workers sync.WaitGroup
	clients := make([]*client, load.clients)
	for i := range clients {
		clients[i] = s.newClient(longTTL)
	}
	for i := range load.clients * load.goroutinesEach {
		workers.Go(func() {
			c := clients[i%load.clients]
			for range load.holdsEach {
				err := h.hold(func() (*lock.Lease, error) { return c.Acquire(s.testContext(), "hot") })
				if err != nil {
					s.Error(err)
					return
				}
			}
		})
	}
	workers.Wait()
	s.checkHistory(&h)
}

// Each client acquires the lock again as soon as it has released it, until every client has held it ten times.
func (s *suite) everyClientGetsTurns() {
	const turns = 10
	var total, clientsDone atomic.Int64
	var workers sync.WaitGroup
	clients := []*client{s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)}
	for _, c := range clients {
		workers.Go(func() {
			for ownTurns := 1; clientsDone.Load() < int64(len(clients)); ownTurns++ {
				lease, err := c.Acquire(s.testContext(), "hot")
				if err != nil {
					s.Error(err)
					return
				}
				time.Sleep(3 * time.Millisecond)
				_ = lease.Release()
				if ownTurns == turns {
					clientsDone.Add(1)
				}
				if total.Add(1) > 30*turns {
					s.Errorf("after %d grants, a client has still had fewer than %d", total.Load(), turns)
					return
				}
			}
		})
	}
	workers.Wait()
}

func (s *suite) tokensRise() {
	clients := []*client{s.newClient(longTTL), s.newClient(longTTL)}
	var last lock.Token
	for i := range 10 {
		lease := s.acquire(clients[i%2], "a")
		if lease.Token() <= last {
			s.Fatalf("token %d came after %d", lease.Token(), last)
		}
		last = lease.Token()
		s.release(lease)
		if i == 5 { // Tokens must keep rising after the server has removed every trace of the lock.
			s.awaitNothingStored()
		}
	}
}

func (s *suite) tryDoesNotWait() {
	a, b := s.newClient(longTTL), s.newClient(longTTL)
	lease := stacktest.Must(a.TryAcquire(s.testContext(), "a"))(s.T)
	s.mustBeRefused(a, "a")
	s.mustBeRefused(b, "a")
	s.release(lease)
	s.awaitEntries(0)
	s.release(stacktest.Must(b.TryAcquire(s.testContext(), "a"))(s.T))
}

func (s *suite) distinctKeysNeverWait() {
	keys := []string{
		"a", "a/b", "a/", "a%2Fb", "A", "{x}", "{x}a", "a{x}", "{}", "*", ".", "..", "a b", "a+b", "a:token",
		"a\nb", `"a"`, "商品-001", "😀", "'; DROP TABLE leases; --", strings.Repeat("𠜎", 128),
	}
	a, b := s.newClient(longTTL), s.newClient(longTTL)
	for _, key := range keys {
		s.acquire(a, key)
	}
	for _, key := range keys {
		s.mustBeRefused(b, key)
	}
	other := &suite{T: s.T, Target: s.Target, prefix: s.prefix + "x"}
	other.acquire(other.newClient(longTTL), "a")
}

func (s *suite) reentryKeepsTheToken() {
	a, b := s.newClient(longTTL), s.newClient(longTTL)
	outer := s.acquire(a, "a")
	ctx := outer.Context(s.testContext())
	inner := stacktest.Must(a.Acquire(ctx, "a"))(s.T)
	if inner.Token() != outer.Token() {
		s.Fatalf("re-entry changed the token from %d to %d", outer.Token(), inner.Token())
	}
	if _, err := b.TryAcquire(ctx, "a"); !errors.Is(err, lock.ErrHeld) {
		s.Fatalf("another client re-entered: %v", err)
	}
	s.release(inner)
	s.release(inner) // This second call must not release the outer hold.
	s.mustBeRefused(b, "a")
	s.release(outer)

	fresh := stacktest.Must(a.Acquire(ctx, "a"))(s.T)
	if fresh.Token() <= outer.Token() {
		s.Fatal("a released lease was re-entered")
	}
	s.release(fresh)
}

func (s *suite) cancelledWaiterLeavesNothing() {
	a, b, c := s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)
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
	lease := stacktest.Must(s.newClient(longTTL).Acquire(ctx, "a"))(s.T)
	cancel()
	b := s.newClient(longTTL)
	s.mustBeRefused(b, "a")
	s.release(lease)
	s.acquire(b, "a")
}

func (s *suite) lateReleaseIsHarmless() {
	a, b := s.newClient(longTTL), s.newClient(longTTL)
	for i, successor := range []*client{a, b} {
		key := fmt.Sprint("key", i)
		stale := s.acquire(a, key)
		s.eventually("the lock is erased", func() bool {
			s.Erase(s.T, s.prefix)
			return s.CountEntries(s.T, s.prefix) == 0
		})
		current := s.acquire(successor, key)
		_ = stale.Release()
		s.mustBeRefused(b, key)
		s.release(current)
	}
}
