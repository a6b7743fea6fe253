package locktest

import (
	"context"
	"time"

	"shop/loadtest/stack"
)

// queue lines the clients up behind the holder. Each client starts once the server has seen the previous client.
func (s *suite) queue(ctx context.Context, clients []*client) []<-chan outcome {
	results := make([]<-chan outcome, len(clients))
	for i, c := range clients {
		results[i] = s.wait(ctx, c)
		s.awaitEntries(i + 2)
	}
	return results
}

func (s *suite) servesInArrivalOrder() {
	a, b, c := s.client(long), s.client(long), s.client(long)
	holder := s.acquire(a, "a")
	for _, next := range s.queue(s.patient(), []*client{b, c, c, a, b, a, c, b, b, a}) {
		s.release(holder)
		holder = s.won(next)
	}
}

func (s *suite) waiterKeepsItsPlace() {
	holder := s.acquire(s.client(long), "a")
	line := s.queue(s.patient(), []*client{s.client(short), s.client(long)})
	time.Sleep(2 * short)
	s.release(holder)
	s.release(s.won(line[0]))
	s.won(line[1])
}

// A waiter that nothing wakes asks again only after a quarter of a second. A busy machine can make any
// hand-over that slow, so the test passes on the first quick hand-over, which only a notice can explain.
func (s *suite) releaseWakesAWaiter() {
	a, b := s.client(long), s.client(long)
	s.eventually("a waiter gets the lock sooner than by polling", func() bool {
		holder := s.acquire(a, "a")
		began := time.Now()
		waiter := s.waitFor(s.patient(), b, "a", "b")
		s.awaitTry(a, []string{"b"})
		s.release(holder)
		defer s.release(s.won(waiter))
		return time.Since(began) < 240*time.Millisecond
	})
}

func (s *suite) fiftyProxied(ttl time.Duration) []*client {
	clients := make([]*client, 50)
	for i := range clients {
		clients[i] = s.proxied(ttl)
	}
	return clients
}

// Each waiter has a proxy of its own, which shows whether the server told it anything.
func (s *suite) releaseWakesOneOfFifty() {
	holder := s.acquire(s.client(long), "a")
	waiters := s.fiftyProxied(long)
	line := s.queue(s.Context(), waiters)
	traffic := func() []int64 {
		bytes := make([]int64, len(waiters))
		for i, w := range waiters {
			bytes[i] = w.bytes()
		}
		return bytes
	}
	// Clients also ping now and then. A thundering herd would show on every release, so one quiet release rules it out.
	woken := 0
	for turn := range 5 {
		s.awaitSilence(waiters[len(waiters)-1], 0)
		before := traffic()
		s.release(holder)
		holder = s.won(line[turn])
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

// If the fifty waiters timed out one after another, the test would run far past stacktest.Patience.
func (s *suite) deadWaitersCostOneTimeout() {
	holder := s.acquire(s.client(long), "a")
	dead := s.fiftyProxied(2 * short)
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	s.queue(ctx, dead)
	for _, c := range dead {
		c.set(stack.Stalled)
	}
	s.release(holder)
	s.acquire(s.client(long), "a")
	for _, c := range dead {
		c.set(stack.Up)
	}
}
