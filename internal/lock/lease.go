package lock

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// A Lease is a caller's handle on the locks that one call acquired. They are renewed, lost and released together.
type Lease struct {
	state *leaseState
	key   string // the key that Acquire or TryAcquire was asked for; empty after Take
	once  sync.Once
}

// Tokens has the fencing token of each key that is held. The caller must not change the map.
func (l *Lease) Tokens() map[string]Token { return l.state.grant.Tokens }

// Token is the fencing token of a lease from Acquire or TryAcquire. Re-entering the lease does not change the token.
func (l *Lease) Token() Token { return l.state.grant.Tokens[l.key] }

// TTL is the length of the lease that the server granted. etcd rounds the requested length up to whole seconds.
func (l *Lease) TTL() time.Duration { return l.state.grant.TTL }

// Lost returns a channel that closes when the lease can no longer be trusted. The channel closes at the latest
// one TTL after the last successful renewal was sent. Release does not close the channel.
func (l *Lease) Lost() <-chan struct{} { return l.state.lost.Done() }

// Context returns a context that carries the lease.
// Acquiring any of the lease's keys with the returned context re-enters the lease.
func (l *Lease) Context(ctx context.Context) context.Context {
	for key := range l.Tokens() {
		ctx = context.WithValue(ctx, reentryKey{l.state.locker, key}, l.state)
	}
	return ctx
}

// Release frees the locks, once every re-entry has been released too. A second call does nothing.
// After an error, the Locker keeps trying in the background.
//
// Release takes no context, because the caller's context has often ended by now.
func (l *Lease) Release() (err error) {
	l.once.Do(func() { err = l.state.exit() })
	return err
}

// A reentryKey is the context key under which Lease.Context stores a *leaseState.
type reentryKey struct {
	locker *Locker
	key    string
}

var errReleased = errors.New("the lease was released")

// A leaseState is what a Lease shares with its re-entries.
// Re-entries are counted in the process, because a server would count a resent request twice.
type leaseState struct {
	locker    *Locker
	contender Contender
	grant     Grant
	lost      context.Context
	markLost  context.CancelFunc

	mu       sync.Mutex
	entries  int         // the number of Leases that are not yet released
	expiry   *time.Timer // marks the lease as lost one TTL after the last good renewal was sent
	watchdog *time.Timer // renews the lease; nil unless Options.Renew is set
	unwatch  func() bool // stops watching Grant.Broken; nil if the grant has none

	requestMu sync.Mutex // orders renewals before the release
}

// emptyLease returns a Lease that holds no key. The lease is never renewed or lost, and releasing it does nothing.
func emptyLease() *Lease { return &Lease{state: &leaseState{lost: context.Background()}} }

func newLeaseState(l *Locker, contender Contender, grant Grant) *leaseState {
	s := &leaseState{locker: l, contender: contender, grant: grant, entries: 1}
	s.lost, s.markLost = context.WithCancel(context.Background())

	s.mu.Lock()
	defer s.mu.Unlock()
	s.expiry = time.AfterFunc(time.Until(grant.Sent.Add(grant.TTL)), s.lose)
	if l.options.Renew {
		s.watchdog = time.AfterFunc(time.Until(grant.Sent.Add(grant.TTL/3)), s.renew)
	}
	if grant.Broken != nil {
		s.unwatch = context.AfterFunc(grant.Broken, s.lose)
	}
	return s
}

// enter re-enters the lease, unless it is released or lost.
func (s *leaseState) enter(key string) (*Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.entries == 0:
		return nil, errReleased
	case s.lost.Err() != nil:
		return nil, ErrLost
	}
	s.entries++
	return &Lease{state: s, key: key}, nil
}

// exit undoes one acquisition or re-entry. The last exit stops the timers and releases the locks on the server.
func (s *leaseState) exit() error {
	s.mu.Lock()
	s.entries--
	last := s.entries == 0
	if last {
		s.expiry.Stop()
		if s.watchdog != nil {
			s.watchdog.Stop()
		}
		if s.unwatch != nil {
			s.unwatch()
		}
	}
	s.mu.Unlock()
	if !last {
		return nil
	}

	s.requestMu.Lock()
	defer s.requestMu.Unlock()
	return s.locker.leave(s.contender)
}

// isLive reports whether the lease is neither released nor lost.
func (s *leaseState) isLive() bool { return s.whileLive(func() {}) }

// whileLive runs f under the mutex, unless the lease is released or lost. It reports whether f ran.
func (s *leaseState) whileLive(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	live := s.entries > 0 && s.lost.Err() == nil
	if live {
		f()
	}
	return live
}

func (s *leaseState) lose() {
	s.whileLive(func() {
		if report := s.locker.options.OnLost; report != nil {
			report(slices.Min(slices.Collect(maps.Keys(s.grant.Tokens))))
		}
		s.markLost()
	})
}

// renew is the watchdog. It runs a third of a TTL after the last good renewal, and sooner after a failed renewal.
func (s *leaseState) renew() {
	s.requestMu.Lock()
	defer s.requestMu.Unlock()
	if !s.isLive() {
		return
	}

	ttl := s.grant.TTL
	sent := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), ttl/4)
	defer cancel()
	err := s.contender.Renew(ctx)

	switch {
	case err == nil:
		s.whileLive(func() {
			s.expiry.Reset(time.Until(sent.Add(ttl)))
			s.watchdog.Reset(time.Until(sent.Add(ttl / 3)))
		})
	case errors.Is(err, ErrLost):
		s.lose()
	default: // The lease may still be valid, so keep trying until the expiry timer fires.
		s.whileLive(func() { s.watchdog.Reset(ttl / 20) })
	}
}
