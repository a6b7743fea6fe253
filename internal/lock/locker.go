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
	// OnLost, if set, is called once for each lease that ends before its release. It gets the lease's lowest key.
	OnLost func(key string)
}

// A Locker hands out leases. It is safe for concurrent use, and its callers exclude each other.
type Locker struct {
	backend    Backend
	options    Options
	background sync.WaitGroup
	closing    context.Context
	close      context.CancelFunc
}

// New returns a Locker that owns backend.
func New(backend Backend, options Options) *Locker {
	closing, cancel := context.WithCancel(context.Background())
	return &Locker{backend: backend, options: options, closing: closing, close: cancel}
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
		lease, err := outer.enter(key)
		if !errors.Is(err, errReleased) {
			return lease, err
		}
	}

	lease, err := l.Take(ctx, []string{key}, timeout)
	if err != nil {
		return nil, err
	}
	if len(lease.Tokens()) == 0 {
		return nil, ErrHeld
	}
	lease.key = key
	return lease, nil
}

// Take asks for all the keys in one step, and waits until it holds them all or the timeout has passed.
// The lease has the keys that are held by then, possibly none. Take stops waiting for the other keys.
// With a timeout of 0, it takes only the keys that nobody holds or waits for.
// Callers that wait for overlapping sets of keys neither deadlock nor starve.
//
// The keys must be distinct. Take never re-enters a lease.
func (l *Locker) Take(ctx context.Context, keys []string, timeout time.Duration) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return emptyLease(), nil
	}

	// The attempt has its own goroutine so that Take returns as soon as ctx ends, whatever the server does.
	type result struct {
		grant Grant
		err   error
	}
	contender := l.backend.Contender(slices.Clone(keys))
	done := make(chan result)
	l.background.Go(func() {
		grant, err := contender.Acquire(ctx, max(timeout, 0))
		select {
		case done <- result{grant, err}:
			if err == nil && len(grant.Tokens) > 0 {
				return // The caller's Lease now owns the contender.
			}
		case <-ctx.Done():
		}
		_ = l.leave(contender)
	})

	select {
	case r := <-done:
		if r.err != nil {
			return nil, r.err
		}
		if len(r.grant.Tokens) == 0 {
			return emptyLease(), nil
		}
		return &Lease{state: newLeaseState(l, contender, r.grant)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// leave removes an attempt from the server, and returns the error of the first try.
// After an error, leave retries in the background for one TTL. By then the lease has expired anyway.
func (l *Locker) leave(contender Contender) error {
	try := func() error {
		ctx, cancel := l.options.Request(context.Background())
		defer cancel()
		return contender.Leave(ctx)
	}
	err := try()
	if err != nil {
		l.background.Go(func() {
			ctx, cancel := context.WithTimeout(l.closing, l.options.TTL)
			defer cancel()
			pauses := backoff.ExponentialBackOff{
				InitialInterval: 10 * time.Millisecond,
				Multiplier:      2,
				MaxInterval:     250 * time.Millisecond,
			}
			for clock.Sleep(ctx, pauses.NextBackOff()) {
				retryErr := try()
				if retryErr == nil {
					return
				}
			}
		})
	}
	return err
}

// Ping reports whether a lock can be taken and released now.
func (l *Locker) Ping(ctx context.Context) error { return l.backend.Ping(ctx) }

// Close waits for clean-ups under way and disconnects. End all waits and release all leases first.
func (l *Locker) Close() error {
	l.close()
	l.background.Wait()
	return l.backend.Close()
}
