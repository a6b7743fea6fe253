package lock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"shop/internal/clock"
)

// Options say how a Locker treats its leases.
type Options struct {
	Config
	// Renew turns the watchdog on. Without it a lease lasts one TTL.
	Renew bool
	// OnLost, if set, is called once for each lease that is lost before it is released. Its argument is the lease's
	// first key in sorted order. OnLost runs while the lease's mutex is held, so it must not block, release the lease
	// or re-enter it.
	OnLost func(key string)
}

// A Locker acquires leases from a Backend. It is safe for concurrent use. Goroutines that share a Locker exclude each
// other, just as separate processes do.
type Locker struct {
	backend    Backend
	options    Options
	background sync.WaitGroup  // counts the goroutines that run attempts or retry releases
	closed     context.Context // ends at Close
	markClosed context.CancelFunc
}

// New returns a Locker for backend. Closing the Locker closes backend.
func New(backend Backend, options Options) *Locker {
	closed, cancel := context.WithCancel(context.Background())
	return &Locker{backend: backend, options: options, closed: closed, markClosed: cancel}
}

// Acquire waits until the caller holds key or ctx ends. If ctx carries a lease
// on key (see Lease.Context), Acquire re-enters that lease.
func (l *Locker) Acquire(ctx context.Context, key string) (*Lease, error) {
	return l.acquire(ctx, key, Forever)
}

// TryAcquire is like Acquire, but returns ErrHeld instead of waiting.
func (l *Locker) TryAcquire(ctx context.Context, key string) (*Lease, error) {
	return l.acquire(ctx, key, 0)
}

func (l *Locker) acquire(ctx context.Context, key string, timeout time.Duration) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	if outer, ok := ctx.Value(reentryKey{l, key}).(*leaseState); ok {
		lease, err := outer.reenter(key)
		if !errors.Is(err, errReleased) {
			return lease, err
		}
	}

	lease, err := l.AcquireMany(ctx, []string{key}, timeout)
	if err != nil {
		return nil, err
	}
	if len(lease.Tokens()) == 0 {
		return nil, ErrHeld
	}
	lease.key = key
	return lease, nil
}

// AcquireMany requests all the keys at once, and waits until it holds them all or the timeout has passed. A timeout is
// not an error: the lease then has the keys that could be acquired, possibly none, and AcquireMany stops waiting for
// the others. Lease.Tokens tells which keys are held. With a timeout of 0, AcquireMany acquires only the keys that
// nobody holds or waits for.
//
// Callers that wait for overlapping sets of keys neither deadlock nor starve. The keys must be distinct. AcquireMany
// never re-enters a lease.
func (l *Locker) AcquireMany(ctx context.Context, keys []string, timeout time.Duration) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return emptyLease(), nil
	}

	// The attempt runs in its own goroutine, so that AcquireMany can return as soon as ctx ends, even if the server
	// does not respond. The goroutine releases the attempt unless the caller has received a lease for it.
	type result struct {
		grant Grant
		err   error
	}
	attempt := l.backend.NewAttempt(slices.Clone(keys))
	done := make(chan result)
	l.background.Go(func() {
		grant, err := attempt.Acquire(ctx, max(timeout, 0))
		select {
		case done <- result{grant, err}:
			if err == nil && len(grant.Tokens) > 0 {
				return // The caller's Lease will release the attempt.
			}
		case <-ctx.Done():
		}
		_ = l.releaseAttempt(attempt)
	})

	select {
	case r := <-done:
		if r.err != nil {
			return nil, r.err
		}
		if len(r.grant.Tokens) == 0 {
			return emptyLease(), nil
		}
		return &Lease{state: newLeaseState(l, attempt, r.grant)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// releaseAttempt releases an attempt, and returns the error of the first request. After an error, it retries in the
// background until Close, or for one TTL. After that TTL the lease expires, or zklock ends its session.
func (l *Locker) releaseAttempt(attempt Attempt) error {
	release := func() error {
		ctx, cancel := l.options.RequestContext(context.Background())
		defer cancel()
		return attempt.Release(ctx)
	}
	err := release()
	if err != nil {
		l.background.Go(func() {
			ctx, cancel := context.WithTimeout(l.closed, l.options.TTL)
			defer cancel()
			delays := backoff.ExponentialBackOff{
				InitialInterval: 10 * time.Millisecond,
				Multiplier:      2,
				MaxInterval:     250 * time.Millisecond,
			}
			for clock.Sleep(ctx, delays.NextBackOff()) {
				retryErr := release()
				if retryErr == nil {
					return
				}
			}
		})
	}
	return err
}

// Ping checks that the server is able to grant and release a lock now.
func (l *Locker) Ping(ctx context.Context) error { return l.backend.Ping(ctx) }

// Close stops retrying failed releases, waits for the requests in flight, and closes the backend. Before calling Close,
// the caller must cancel every wait for a lock and release every lease.
func (l *Locker) Close() error {
	l.markClosed()
	l.background.Wait()
	return l.backend.Close()
}
