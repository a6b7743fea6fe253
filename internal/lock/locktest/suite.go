package locktest

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// A suite is one running test, with the helpers that all the tests share.
type suite struct {
	*testing.T
	Target
	prefix string
}

// A client represents one process. It has a Locker, and may have proxies between the Locker and the servers.
type client struct {
	*lock.Locker
	ttl     time.Duration
	proxies []*stack.Proxy
}

func (s *suite) openClient(servers []string, ttl time.Duration, renew bool) *client {
	config := lock.Config{Prefix: s.prefix, TTL: ttl}
	locker := lock.New(s.Open(s.T, servers, config), lock.Options{Config: config, Renew: renew})
	c := &client{Locker: locker, ttl: ttl}
	s.Cleanup(func() {
		c.setLinks(stack.Up)
		_ = c.Close()
	})
	s.eventually("the server answers", func() bool { return c.Ping(s.testContext()) == nil })
	return c
}

func (s *suite) newClient(ttl time.Duration) *client { return s.openClient(s.Servers, ttl, true) }

// newProxiedClient returns a client that reaches each server through a new proxy.
func (s *suite) newProxiedClient(ttl time.Duration) *client {
	proxies := make([]*stack.Proxy, len(s.Servers))
	addrs := make([]string, len(s.Servers))
	for i, server := range s.Servers {
		proxies[i] = stacktest.Proxy(s.T, server)
		addrs[i] = proxies[i].Addr
	}
	c := s.openClient(addrs, ttl, true)
	c.proxies = proxies
	return c
}

func (c *client) setLinks(link stack.LinkState) {
	for _, p := range c.proxies {
		p.Set(link)
	}
}

// bytesProxied returns the number of bytes that c's proxies have received, from the client and from the servers.
func (c *client) bytesProxied() (n int64) {
	for _, p := range c.proxies {
		n += p.BytesReceived()
	}
	return n
}

// testContext returns a context that ends after stacktest.WaitTimeout.
func (s *suite) testContext() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), stacktest.WaitTimeout)
	s.Cleanup(cancel)
	return ctx
}

func (s *suite) eventually(what string, ok func() bool) {
	s.Helper()
	stacktest.Eventually(s.T, what, ok)
}

func (s *suite) awaitEntries(n int) {
	s.Helper()
	s.eventually("the server has the expected holders and waiters", func() bool {
		return s.CountEntries(s.T, s.prefix) == n
	})
}

func (s *suite) awaitNothingStored() {
	s.Helper()
	s.eventually("the server keeps nothing", func() bool { return s.CountStored(s.T, s.prefix) == 0 })
}

// maxCalls is how many calls retryTimeouts may make. It tolerates one timeout, but not a backend whose calls keep
// timing out.
const maxCalls = 2

// An acquireFunc is Locker.Acquire or Locker.TryAcquire.
type acquireFunc func(ctx context.Context, key string) (*lock.Lease, error)

// retryTimeouts repeats a call that timed out under a short TTL.
// Such a TTL makes the request timeout as short as one second, which a server on a busy machine can exceed.
func (s *suite) retryTimeouts(c *client, acquire acquireFunc, key string) (*lock.Lease, error) {
	ctx := s.testContext()
	for calls := 1; ; calls++ {
		lease, err := acquire(ctx, key)
		timedOut := errors.Is(err, context.DeadlineExceeded) ||
			errors.Is(err, os.ErrDeadlineExceeded) ||
			errors.Is(err, context.Canceled)
		if !timedOut || c.ttl == longTTL || ctx.Err() != nil || calls == maxCalls {
			return lease, err
		}
	}
}

func (s *suite) acquire(c *client, key string) *lock.Lease {
	s.Helper()
	lease := stacktest.Must(s.retryTimeouts(c, c.Acquire, key))(s.T)
	s.Cleanup(func() {
		c.setLinks(stack.Up)
		_ = lease.Release()
	})
	return lease
}

func (s *suite) release(lease *lock.Lease) {
	s.Helper()
	stacktest.Check(s.T, lease.Release())
}

// mustBeRefused checks that c cannot acquire key, because someone holds it.
func (s *suite) mustBeRefused(c *client, key string) {
	s.Helper()
	lease, err := s.retryTimeouts(c, c.TryAcquire, key)
	if err == nil {
		_ = lease.Release()
	}
	if !errors.Is(err, lock.ErrHeld) {
		s.Fatalf("a try on a held lock returned %v", err)
	}
}

func (s *suite) mustBeLive(lease *lock.Lease) {
	s.Helper()
	select {
	case <-lease.Lost():
		s.Fatal("the lease was signalled as lost")
	default:
	}
}

// An outcome is the result of a call that acquires a lease in the background.
type outcome struct {
	lease *lock.Lease
	err   error
}

// startAcquire acquires the key "a" in the background.
func (s *suite) startAcquire(ctx context.Context, c *client) <-chan outcome {
	return s.inBackground(func() (*lock.Lease, error) { return c.Acquire(ctx, "a") })
}

// startAcquireMany acquires all the keys in the background.
func (s *suite) startAcquireMany(ctx context.Context, c *client, keys ...string) <-chan outcome {
	return s.inBackground(func() (*lock.Lease, error) { return c.AcquireMany(ctx, keys, lock.Forever) })
}

// inBackground calls acquire in a new goroutine, and releases its lease when the test ends.
func (s *suite) inBackground(acquire func() (*lock.Lease, error)) <-chan outcome {
	result := make(chan outcome, 1)
	done := make(chan *lock.Lease, 1)
	go func() {
		lease, err := acquire()
		result <- outcome{lease, err}
		done <- lease
	}()
	s.Cleanup(func() {
		if lease := <-done; lease != nil {
			_ = lease.Release()
		}
	})
	return result
}

// awaitLease returns the lease of a background call, and fails the test if the call fails.
func (s *suite) awaitLease(result <-chan outcome) *lock.Lease {
	s.Helper()
	o := stacktest.Receive(s.T, "the lock", result)
	stacktest.Check(s.T, o.err)
	return o.lease
}
