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

func (s *suite) open(servers []string, ttl time.Duration, renew bool) *client {
	config := lock.Config{Prefix: s.prefix, TTL: ttl}
	locker := lock.New(s.Open(s.T, servers, config), lock.Options{Config: config, Renew: renew})
	c := &client{Locker: locker, ttl: ttl}
	s.Cleanup(func() {
		c.set(stack.Up)
		_ = c.Close()
	})
	s.eventually("the server answers", func() bool { return c.Ping(s.patient()) == nil })
	return c
}

func (s *suite) client(ttl time.Duration) *client { return s.open(s.Servers, ttl, true) }

func (s *suite) proxied(ttl time.Duration) *client {
	proxies := make([]*stack.Proxy, len(s.Servers))
	addrs := make([]string, len(s.Servers))
	for i, server := range s.Servers {
		proxies[i] = stacktest.Proxy(s.T, server)
		addrs[i] = proxies[i].Addr
	}
	c := s.open(addrs, ttl, true)
	c.proxies = proxies
	return c
}

func (c *client) set(link stack.Link) {
	for _, p := range c.proxies {
		p.Set(link)
	}
}

func (c *client) bytes() (n int64) {
	for _, p := range c.proxies {
		n += p.Bytes()
	}
	return n
}

// patient returns a context that ends after stacktest.Patience.
func (s *suite) patient() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), stacktest.Patience)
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
		return s.Entries(s.T, s.prefix) == n
	})
}

func (s *suite) awaitNothingStored() {
	s.Helper()
	s.eventually("the server keeps nothing", func() bool { return s.Stored(s.T, s.prefix) == 0 })
}

// mostTries lets a call time out once, but fails a backend whose calls keep timing out.
const mostTries = 2

// An acquireFunc is Locker.Acquire or Locker.TryAcquire.
type acquireFunc func(ctx context.Context, key string) (*lock.Lease, error)

// retryTimeouts repeats a call that timed out under a short TTL.
// Such a TTL gives each request only a second or a few, which a server on a busy machine can miss.
func (s *suite) retryTimeouts(c *client, acquire acquireFunc, key string) (*lock.Lease, error) {
	ctx := s.patient()
	for tries := 1; ; tries++ {
		lease, err := acquire(ctx, key)
		timedOut := errors.Is(err, context.DeadlineExceeded) ||
			errors.Is(err, os.ErrDeadlineExceeded) ||
			errors.Is(err, context.Canceled)
		if !timedOut || c.ttl == long || ctx.Err() != nil || tries == mostTries {
			return lease, err
		}
	}
}

func (s *suite) acquire(c *client, name string) *lock.Lease {
	s.Helper()
	lease := stacktest.Must(s.retryTimeouts(c, c.Acquire, name))(s.T)
	s.Cleanup(func() {
		c.set(stack.Up)
		_ = lease.Release()
	})
	return lease
}

func (s *suite) release(lease *lock.Lease) {
	s.Helper()
	stacktest.Check(s.T, lease.Release())
}

func (s *suite) mustBeHeld(c *client, name string) {
	s.Helper()
	lease, err := s.retryTimeouts(c, c.TryAcquire, name)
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

type outcome struct {
	lease *lock.Lease
	err   error
}

// wait acquires "a" in the background.
func (s *suite) wait(ctx context.Context, c *client) <-chan outcome {
	return s.background(func() (*lock.Lease, error) { return c.Acquire(ctx, "a") })
}

// waitFor takes all the names in the background.
func (s *suite) waitFor(ctx context.Context, c *client, names ...string) <-chan outcome {
	return s.background(func() (*lock.Lease, error) { return c.Take(ctx, names, lock.Forever) })
}

func (s *suite) background(take func() (*lock.Lease, error)) <-chan outcome {
	result := make(chan outcome, 1)
	done := make(chan *lock.Lease, 1)
	go func() {
		lease, err := take()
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

func (s *suite) won(result <-chan outcome) *lock.Lease {
	s.Helper()
	o := stacktest.Receive(s.T, "the lock", result)
	stacktest.Check(s.T, o.err)
	return o.lease
}
