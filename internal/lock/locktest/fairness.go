package locktest

import (
	"context"
	"time"

	"shop/loadtest/stack"
)

// enqueue makes the clients wait for "a" in order. Each client starts once the server has queued the previous client.
func (s *suite) enqueue(ctx context.Context, clients []*client) []<-chan outcome {
	results := make([]<-chan outcome, len(clients))
	for i, c := range clients {
		results[i] = s.startAcquire(ctx, c)
		s.awaitEntries(i + 2) // the holder, this client and the i clients before it
	}
	return results
}

func (s *suite) servesInArrivalOrder() {
	a, b, c := s.newClient(longTTL), s.newClient(longTTL), s.newClient(longTTL)
	holder := s.acquire(a, "a")
	for _, next := range s.enqueue(s.testContext(), []*client{b, c, c, a, b, a, c, b, b, a}) {
		s.release(holder)
		holder = s.awaitLease(next)
	}
}

func (s *suite) waiterKeepsItsPlace() {
	holder := s.acquire(s.newClient(longTTL), "a")
	results := s.enqueue(s.testContext(), []*client{s.newClient(shortTTL), s.newClient(longTTL)})
	time.Sleep(2 * shortTTL)
	s.release(holder)
	s.release(s.awaitLease(results[0]))
	s.awaitLease(results[1])
}

// Without a notice, a waiter tries again only after 250 ms. On a busy machine, even a hand-over with a notice can take
// that long. So the test repeats until one hand-over is faster, which only a notice can explain.
func (s *suite) releaseWakesAWaiter() {
	a, b := s.newClient(longTTL), s.newClient(longTTL)
	s.eventually("a waiter gets the lock sooner than by polling", func() bool {
		holder := s.acquire(a, "a")
		began := time.Now()
		waiter := s.startAcquireMany(s.testContext(), b, "a", "b")
		s.awaitRefusal(a, "b")
		s.release(holder)
		defer s.release(s.awaitLease(waiter))
		return time.Since(began) < 240*time.Millisecond
	})
}

func (s *suite) fiftyProxiedClients(ttl time.Duration) []*client {
	clients := make([]*client, 50)
	for i := range clients {
		clients[i] = s.newProxiedClient(ttl)
	}
	return clients
}

// Each waiter has a proxy of its own, which shows whether the server sent the waiter anything.
func (s *suite) releaseWakesOneOfFifty() {
	holder := s.acquire(s.newClient(longTTL), "a")
	waiters := s.fiftyProxiedClients(longTTL)
	results := s.enqueue(s.Context(), waiters)
	traffic := func() []int64 {
		bytes := make([]int64, len(waiters))
		for i, w := range waiters {
			bytes[i] = w.bytesProxied()
		}
		return bytes
	}
	// Clients also send periodic pings, which look like wake-ups. A thundering herd would show on every release, so one
	// release that wakes a single waiter is enough to pass.
	woken := 0
	for turn := range 5 {
		s.awaitSilence(waiters[len(waiters)-1], 0)
		before := traffic()
		s.release(holder)
		holder = s.awaitLease(results[turn])
		time.Sleep(100 * time.Millisecond)
		woken = 0
		for i, bytes := range traffic() {
			if i >= turn && bytes != before[i] {
				woken++
			}
		}
		if woken == 1 {
			return
		}
	}
	s.Fatalf("one release woke %d waiters", woken)
}

// If the fifty waiters timed out one after another, the test would run far past stacktest.WaitTimeout.
func (s *suite) deadWaitersCostOneTimeout() {
	holder := s.acquire(s.newClient(longTTL), "a")
	dead := s.fiftyProxiedClients(2 * shortTTL)
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	s.enqueue(ctx, dead)
	for _, c := range dead {
		c.setLinks(stack.Stalled)
	}
	s.release(holder)
	s.acquire(s.newClient(longTTL), "a")
	for _, c := range dead {
		c.setLinks(stack.Up)
	}
}
