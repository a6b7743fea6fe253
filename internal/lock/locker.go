package lock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Options say how a Locker treats its leases.
type Options struct {
	Config
	// Renew turns the watchdog on. Without it a lease lasts one TTL.
	Renew bool
	// OnLost, if set, is called once for each lease that ends before its release, with the first of its names.
	OnLost func(name string)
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

// Acquire waits until the caller holds name or ctx ends. If ctx carries a lease
// on name (see Lease.Context), it re-enters that one.
func (l *Locker) Acquire(ctx context.Context, name string) (*Lease, error) {
	return l.acquire(ctx, name, Forever)
}

// TryAcquire is Acquire that returns ErrHeld instead of waiting.
func (l *Locker) TryAcquire(ctx context.Context, name string) (*Lease, error) {
	return l.acquire(ctx, name, 0)
}

func (l *Locker) acquire(ctx context.Context, name string, patience time.Duration) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if outer, ok := ctx.Value(holdKey{l, name}).(*hold); ok {
		if lease, err := outer.enter(name); !errors.Is(err, errReleased) {
			return lease, err
		}
	}
	lease, err := l.Take(ctx, []string{name}, patience)
	if err != nil {
		return nil, err
	}
	if len(lease.Tokens()) == 0 {
		return nil, ErrHeld
	}
	lease.name = name
	return lease, nil
}

// Take asks for all the names in one step, and waits until it holds
// them all or patience has passed. It returns those that it holds by then,
// possibly none, and stops waiting for the others. A patience of 0 is a try: it
// takes what is free, and no lock that another waits for. Callers that wait for
// overlapping sets neither deadlock nor starve.
//
// The names must be distinct. Take never re-enters a lease.
func (l *Locker) Take(ctx context.Context, names []string, patience time.Duration) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return emptyLease(), nil
	}

	// The attempt has its own goroutine so that the caller leaves on time whatever the server does.
	type result struct {
		grant Grant
		err   error
	}
	contender, done := l.backend.Contender(slices.Clone(names)), make(chan result)
	l.background.Go(func() {
		grant, err := contender.Acquire(ctx, max(patience, 0))
		select {
		case done <- result{grant, err}:
			if err == nil && len(grant.Tokens) > 0 {
				return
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
		return &Lease{hold: newHold(l, contender, r.grant)}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// leave tries once, then goes on in the background until the lease must have run out anyway.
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
			for pause := 10 * time.Millisecond; Sleep(ctx, pause, nil) == nil && try() != nil; {
				pause = min(2*pause, 250*time.Millisecond)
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
