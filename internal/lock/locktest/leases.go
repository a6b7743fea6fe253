package locktest

import (
	"context"
	"errors"
	"time"

	"shop/internal/lock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func (s *suite) watchdogKeepsTheLease() {
	lease := s.acquire(s.newClient(shortTTL), "a")
	time.Sleep(2 * lease.TTL())
	s.mustBeLive(lease)
	s.mustBeRefused(s.newClient(shortTTL), "a")
}

func (s *suite) fixedLeaseExpires() {
	lease := s.acquire(s.openClient(s.Servers, shortTTL, false), "a")
	// No notice is sent at an expiry. A waiter that looked again only when its own renewal was due would take a third
	// of longTTL, or 100 s, and the test would time out.
	next := s.acquire(s.newClient(longTTL), "a")
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	if next.Token() <= lease.Token() {
		s.Fatalf("token %d came after %d", next.Token(), lease.Token())
	}
}

// The timeout of one request must not limit the whole wait.
func (s *suite) waitOutlastsTheTTL() {
	const ttl = 3 * shortTTL // This test does not retry timeouts, so it needs a longer request timeout.
	holder := s.acquire(s.newClient(longTTL), "a")
	result := s.startAcquire(s.testContext(), s.newClient(ttl))
	time.Sleep(ttl + shortTTL)
	s.release(holder)
	s.awaitLease(result)
}

func (s *suite) erasedLeaseIsSignalled() {
	a := s.newClient(shortTTL)
	lease := s.acquire(a, "a")
	s.Erase(s.T, s.prefix)
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	if _, err := a.Acquire(lease.Context(s.testContext()), "a"); !errors.Is(err, lock.ErrLost) {
		s.Fatalf("re-entering a lost lease returned %v", err)
	}
}

// To the server, a holder that is cut off and one that is dead look the same.
func (s *suite) deadHolderIsReplaced() {
	a, b := s.newProxiedClient(shortTTL), s.newClient(shortTTL)
	lease := s.acquire(a, "a")
	a.setLinks(stack.Stalled)
	next := s.acquire(b, "a")
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	if next.Token() <= lease.Token() {
		s.Fatalf("token %d came after %d", next.Token(), lease.Token())
	}

	a.setLinks(stack.Up)
	_ = lease.Release()
	s.mustBeRefused(b, "a")
	s.release(next)
	s.acquireAfterFault(a)
}

// The dead holder's lock was written while the server's clock was an hour fast.
func (s *suite) leaseExpiresAfterClockIsSetBack() {
	a, b := s.newProxiedClient(shortTTL), s.newClient(longTTL)
	lease := s.acquire(a, "a")
	a.setLinks(stack.Stalled)
	s.SetClockBack(s.T, s.prefix, time.Hour)
	if next := s.acquire(b, "a"); next.Token() <= lease.Token() {
		s.Fatalf("token %d came after %d", next.Token(), lease.Token())
	}
}

// The dead waiter's TTL outlasts the test, so the test passes only if the waiter's mark expires sooner.
func (s *suite) deadWaiterIsSkipped() {
	a, dead := s.newClient(longTTL), s.newProxiedClient(longTTL)
	s.acquire(a, "a")
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	s.startAcquireMany(ctx, dead, "a", "b")
	s.awaitRefusal(a, "b")
	dead.setLinks(stack.Stalled)
	s.acquire(a, "b")
}

// acquireAfterFault takes and releases "a", once the client has found its server again.
// It tries several times, because a call may still be given a connection that has died.
func (s *suite) acquireAfterFault(c *client) {
	s.Helper()
	var err error
	for range 2 * maxCalls {
		s.eventually("the client finds its server again", func() bool { return c.Ping(s.testContext()) == nil })
		var lease *lock.Lease
		lease, err = c.Acquire(s.testContext(), "a")
		if err == nil {
			err = lease.Release()
		}
		if err == nil {
			return
		}
	}
	s.Fatalf("the client did not get the lock again: %v", err)
}

// The outage covers the first renewal, which is due after a third of the TTL.
func (s *suite) shortOutageKeepsTheLease() {
	const ttl = 3 * shortTTL
	a := s.newProxiedClient(ttl)
	lease := s.acquire(a, "a")
	a.setLinks(stack.Down)
	time.Sleep(ttl / 2)
	a.setLinks(stack.Up)
	time.Sleep(ttl * 2 / 3)
	s.mustBeLive(lease)
	s.mustBeRefused(s.newClient(longTTL), "a")
}

func (s *suite) disconnectIsALoss() {
	a := s.newProxiedClient(longTTL)
	lease := s.acquire(a, "a")
	a.setLinks(stack.Down)
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	a.setLinks(stack.Up)
	_ = lease.Release()
	s.acquire(s.newClient(longTTL), "a")
}

// The link stays stalled until Acquire has returned, so only the deadline can have made Acquire return.
func (s *suite) stalledServerDoesNotBlockTheCaller() {
	a := s.newProxiedClient(longTTL)
	s.release(s.acquire(a, "a"))
	a.setLinks(stack.Stalled)
	ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
	defer cancel()
	o := stacktest.Receive(s.T, "Acquire to return", s.startAcquire(ctx, a))
	if !errors.Is(o.err, context.DeadlineExceeded) {
		s.Fatalf("Acquire returned %v", o.err)
	}
	if a.Ping(ctx) == nil {
		s.Fatal("Ping passed without a server")
	}
	a.setLinks(stack.Up) // The stalled request now reaches the server, and the client must undo it.
	s.acquireAfterFault(a)
	s.awaitEntries(0)
}

func (s *suite) lostAcquireReplyLeavesNoOrphan() {
	a, b := s.newProxiedClient(longTTL), s.newClient(longTTL)
	s.release(s.acquire(a, "a")) // Connect now, so that the next request acquires the lock.
	s.awaitEntries(0)
	before := a.bytesProxied()
	a.setLinks(stack.DropReplies)
	result := s.startAcquire(s.testContext(), a)
	s.awaitSilence(a, before)
	a.setLinks(stack.Up)
	if o := stacktest.Receive(s.T, "Acquire to return", result); o.err == nil {
		s.mustBeRefused(b, "a")
		s.release(o.lease)
	}
	s.release(s.acquire(b, "a"))
	s.awaitEntries(0)
}

// awaitSilence waits until c's proxies have received more than minBytes in total, and then nothing for 100 ms.
func (s *suite) awaitSilence(c *client, minBytes int64) {
	s.Helper()
	s.eventually("the client has asked and is waiting", func() bool {
		seen := c.bytesProxied()
		time.Sleep(100 * time.Millisecond)
		return seen > minBytes && c.bytesProxied() == seen
	})
}

func (s *suite) lostReleaseReplyHarmsNobody() {
	a, b := s.newProxiedClient(longTTL), s.newClient(longTTL)
	released := make(chan error, 1)
	// A connection pool may first send a request of its own, to check or prepare the connection. If that reply is the
	// one that is dropped, the release is never sent. So the test repeats until a release reaches the server.
	s.eventually("a release takes effect and loses its reply", func() bool {
		s.acquireAfterFault(a)
		lease := s.acquire(a, "a")
		a.setLinks(stack.DropReplies)
		go func() { released <- lease.Release() }()
		ctx, cancel := context.WithTimeout(s.Context(), 2*shortTTL)
		defer cancel()
		next, err := b.Acquire(ctx, "a")
		if err == nil {
			s.Cleanup(func() { _ = next.Release() })
			return true
		}
		a.setLinks(stack.Up)
		_ = stacktest.Receive(s.T, "Release to return", released)
		return false
	})
	before := a.bytesProxied()
	a.setLinks(stack.Up)
	_ = stacktest.Receive(s.T, "Release to return", released)
	s.awaitSilence(a, before) // Wait until the client has resent the release.
	s.mustBeRefused(b, "a")
}

// The release happens while the waiter has no connection, so the waiter gets no notice.
func (s *suite) missedNoticeIsHarmless() {
	a, b := s.newClient(longTTL), s.newProxiedClient(longTTL)
	holder := s.acquire(a, "a")
	before := b.bytesProxied()
	result := s.startAcquire(s.testContext(), b)
	s.awaitSilence(b, before)
	b.setLinks(stack.Down)
	s.release(holder)
	b.setLinks(stack.Up)
	o := stacktest.Receive(s.T, "the waiter to return", result)
	if errors.Is(o.err, context.DeadlineExceeded) {
		s.Fatal("the waiter never noticed the release")
	}
	if o.err != nil {
		s.acquireAfterFault(b)
	}
}
