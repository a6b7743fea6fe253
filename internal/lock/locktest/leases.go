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
	lease := s.acquire(s.client(short), "a")
	time.Sleep(2 * lease.TTL())
	s.mustBeLive(lease)
	s.mustBeHeld(s.client(short), "a")
}

func (s *suite) fixedLeaseRunsOut() {
	lease := s.acquire(s.open(s.Servers, short, false), "a")
	next := s.acquire(s.client(long), "a") // an expiry publishes nothing, and a third of this client's TTL is 100 s
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	if next.Token() <= lease.Token() {
		s.Fatalf("token %d came after %d", next.Token(), lease.Token())
	}
}

// The time limit of one request must not become the limit of the whole wait.
func (s *suite) waitOutlastsTheTTL() {
	const ttl = 3 * short // nothing is repeated here, so each request gets more time
	holder := s.acquire(s.client(long), "a")
	result := s.wait(s.patient(), s.client(ttl))
	time.Sleep(ttl + short)
	s.release(holder)
	s.won(result)
}

func (s *suite) erasedLeaseIsSignalled() {
	a := s.client(short)
	lease := s.acquire(a, "a")
	s.Erase(s.T, s.prefix)
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	if _, err := a.Acquire(lease.Context(s.patient()), "a"); !errors.Is(err, lock.ErrLost) {
		s.Fatalf("re-entering a lost lease returned %v", err)
	}
}

// To the server, a holder that is cut off and one that is dead look the same.
func (s *suite) deadHolderIsReplaced() {
	a, b := s.proxied(short), s.client(short)
	lease := s.acquire(a, "a")
	a.set(stack.Stalled)
	next := s.acquire(b, "a")
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	if next.Token() <= lease.Token() {
		s.Fatalf("token %d came after %d", next.Token(), lease.Token())
	}

	a.set(stack.Up)
	_ = lease.Release()
	s.mustBeHeld(b, "a")
	s.release(next)
	s.acquireAfterFault(a)
}

// The dead holder's lock was written while the server's clock was an hour fast.
func (s *suite) clockIsPutBack() {
	a, b := s.proxied(short), s.client(long)
	lease := s.acquire(a, "a")
	a.set(stack.Stalled)
	s.PutClockBack(s.T, s.prefix, time.Hour)
	if next := s.acquire(b, "a"); next.Token() <= lease.Token() {
		s.Fatalf("token %d came after %d", next.Token(), lease.Token())
	}
}

// The dead waiter's TTL outlasts the test, so the test passes only if its marks expire sooner.
func (s *suite) deadWaiterIsPassedOver() {
	a, dead := s.client(long), s.proxied(long)
	s.acquire(a, "a")
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	s.waitFor(ctx, dead, "a", "b")
	s.awaitTry(a, []string{"b"})
	dead.set(stack.Stalled)
	s.acquire(a, "b")
}

// acquireAfterFault takes and releases "a", once the client has found its server again.
// It tries several times, because a call may still be given a connection that has died.
func (s *suite) acquireAfterFault(c *client) {
	s.Helper()
	var err error
	for range 2 * mostTries {
		s.eventually("the client finds its server again", func() bool { return c.Ping(s.patient()) == nil })
		var lease *lock.Lease
		lease, err = c.Acquire(s.patient(), "a")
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
	const ttl = 3 * short
	a := s.proxied(ttl)
	lease := s.acquire(a, "a")
	a.set(stack.Down)
	time.Sleep(ttl / 2)
	a.set(stack.Up)
	time.Sleep(ttl * 2 / 3)
	s.mustBeLive(lease)
	s.mustBeHeld(s.client(long), "a")
}

func (s *suite) disconnectIsALoss() {
	a := s.proxied(long)
	lease := s.acquire(a, "a")
	a.set(stack.Down)
	stacktest.Receive(s.T, "the loss signal", lease.Lost())
	a.set(stack.Up)
	_ = lease.Release()
	s.acquire(s.client(long), "a")
}

// The link stays stalled until Acquire has returned, so only the deadline can have ended it.
func (s *suite) silentServerDoesNotHoldTheCaller() {
	a := s.proxied(long)
	s.release(s.acquire(a, "a"))
	a.set(stack.Stalled)
	ctx, cancel := context.WithTimeout(s.Context(), 100*time.Millisecond)
	defer cancel()
	if o := stacktest.Receive(s.T, "Acquire to return", s.wait(ctx, a)); !errors.Is(o.err, context.DeadlineExceeded) {
		s.Fatalf("Acquire returned %v", o.err)
	}
	if a.Ping(ctx) == nil {
		s.Fatal("Ping passed without a server")
	}
	a.set(stack.Up) // the request arrives now, and must be undone
	s.acquireAfterFault(a)
	s.awaitEntries(0)
}

func (s *suite) lostAcquireReply() {
	a, b := s.proxied(long), s.client(long)
	s.release(s.acquire(a, "a")) // so that the next request is the one that takes the lock
	s.awaitEntries(0)
	before := a.bytes()
	a.set(stack.DropReplies)
	result := s.wait(s.patient(), a)
	s.awaitSilence(a, before)
	a.set(stack.Up)
	if o := stacktest.Receive(s.T, "Acquire to return", result); o.err == nil {
		s.mustBeHeld(b, "a")
		s.release(o.lease)
	}
	s.release(s.acquire(b, "a"))
	s.awaitEntries(0)
}

// awaitSilence waits until c has sent something, and then nothing has moved for a while.
func (s *suite) awaitSilence(c *client, before int64) {
	s.Helper()
	s.eventually("the client has asked and is waiting", func() bool {
		seen := c.bytes()
		time.Sleep(100 * time.Millisecond)
		return seen > before && c.bytes() == seen
	})
}

func (s *suite) lostReleaseReply() {
	a, b := s.proxied(long), s.client(long)
	released := make(chan error, 1)
	// A pool can lend a connection that it must first check or prepare. That reply is then the one that is lost,
	// and the release is never sent. So the test repeats until a release gets through.
	s.eventually("a release takes effect and loses its reply", func() bool {
		s.acquireAfterFault(a)
		lease := s.acquire(a, "a")
		a.set(stack.DropReplies)
		go func() { released <- lease.Release() }()
		ctx, cancel := context.WithTimeout(s.Context(), 2*short)
		defer cancel()
		next, err := b.Acquire(ctx, "a")
		if err == nil {
			s.Cleanup(func() { _ = next.Release() })
			return true
		}
		a.set(stack.Up)
		_ = stacktest.Receive(s.T, "Release to return", released)
		return false
	})
	before := a.bytes()
	a.set(stack.Up)
	_ = stacktest.Receive(s.T, "Release to return", released)
	s.awaitSilence(a, before) // the resend
	s.mustBeHeld(b, "a")
}

// The release happens while the waiter has no connection, so the waiter gets no notice.
func (s *suite) missedWakeUp() {
	a, b := s.client(long), s.proxied(long)
	holder := s.acquire(a, "a")
	before := b.bytes()
	result := s.wait(s.patient(), b)
	s.awaitSilence(b, before)
	b.set(stack.Down)
	s.release(holder)
	b.set(stack.Up)
	o := stacktest.Receive(s.T, "the waiter to return", result)
	if errors.Is(o.err, context.DeadlineExceeded) {
		s.Fatal("the waiter slept through the release")
	}
	if o.err != nil {
		s.acquireAfterFault(b)
	}
}
