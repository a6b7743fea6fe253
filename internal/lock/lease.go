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
	state       *leaseState
	key         string // the key that Acquire or TryAcquire was asked for; empty for AcquireMany
	releaseOnce sync.Once
}

// Tokens returns the fencing token of each key that was acquired. The caller must not modify the map.
func (l *Lease) Tokens() map[string]Token { return l.state.grant.Tokens }

// Token returns the fencing token of a lease from Acquire or TryAcquire. Re-entering the lease does not change the
// token.
func (l *Lease) Token() Token { return l.state.grant.Tokens[l.key] }

// TTL returns the length of the lease, which can differ from Config.TTL. etcdlock rounds the length up to whole
// seconds, and redlock subtracts an allowance for clock drift.
func (l *Lease) TTL() time.Duration { return l.state.grant.TTL }

// Lost returns a channel that closes when the lease can no longer be trusted. The channel closes at the latest
// one TTL after the last successful renewal was sent. Once the locks are released, a channel that is still open stays
// open.
func (l *Lease) Lost() <-chan struct{} { return l.state.lost.Done() }

// Context returns a context that carries the lease, which makes the lock reentrant. A call of the same Locker's Acquire
// or TryAcquire with that context and one of the lease's keys re-enters the lease. The call returns another handle on
// the same locks, without a request to the server.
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
	l.releaseOnce.Do(func() { err = l.state.releaseHold() })
	return err
}

// A reentryKey is the context key under which Lease.Context stores a *leaseState.
type reentryKey struct {
	locker *Locker
	key    string
}

// errReleased is returned by reenter after the last hold has been released. The caller then acquires the lock anew.
var errReleased = errors.New("the lease was released")

// A leaseState is the state that a Lease shares with the Leases that re-enter it. Re-entries are counted in this
// process and not on the server, because the server would count a retried request twice.
type leaseState struct {
	locker     *Locker
	attempt    Attempt
	grant      Grant
	lost       context.Context    // ends when the lease is lost
	cancelLost context.CancelFunc // ends lost

	mu           sync.Mutex
	holdCount    int         // the number of Leases that are not yet released
	expiryTimer  *time.Timer // marks the lease as lost one TTL after the last successful renewal was sent
	watchdog     *time.Timer // renews the lease; nil unless Options.Renew is set
	stopWatching func() bool // stops watching Grant.Lost; nil if the grant has none

	// requestMu is held during a renewal or the release, because an Attempt's methods must not run concurrently.
	requestMu sync.Mutex
}

// emptyLease returns a Lease that holds no key. The lease is never renewed or lost, and releasing it does nothing.
func emptyLease() *Lease { return &Lease{state: &leaseState{lost: context.Background()}} }

func newLeaseState(l *Locker, attempt Attempt, grant Grant) *leaseState {
	s := &leaseState{locker: l, attempt: attempt, grant: grant, holdCount: 1}
	s.lost, s.cancelLost = context.WithCancel(context.Background())

	s.mu.Lock()
	defer s.mu.Unlock()
	s.expiryTimer = time.AfterFunc(time.Until(grant.SentAt.Add(grant.TTL)), s.reportLoss)
	if l.options.Renew {
		s.watchdog = time.AfterFunc(time.Until(grant.SentAt.Add(grant.TTL/3)), s.renew)
	}
	if grant.Lost != nil {
		s.stopWatching = context.AfterFunc(grant.Lost, s.reportLoss)
	}
	return s
}

// reenter re-enters the lease, unless it is released or lost.
func (s *leaseState) reenter(key string) (*Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.holdCount == 0:
		return nil, errReleased
	case s.lost.Err() != nil:
		return nil, ErrLost
	}
	s.holdCount++
	return &Lease{state: s, key: key}, nil
}

// releaseHold undoes one acquisition or re-entry. Releasing the last hold stops the timers and frees the locks on the
// server.
func (s *leaseState) releaseHold() error {
	s.mu.Lock()
	s.holdCount--
	isLastHold := s.holdCount == 0
	if isLastHold {
		s.expiryTimer.Stop()
		if s.watchdog != nil {
			s.watchdog.Stop()
		}
		if s.stopWatching != nil {
			s.stopWatching()
		}
	}
	s.mu.Unlock()
	if !isLastHold {
		return nil
	}

	s.requestMu.Lock()
	defer s.requestMu.Unlock()
	return s.locker.releaseAttempt(s.attempt)
}

// isLive reports whether the lease is neither released nor lost.
func (s *leaseState) isLive() bool { return s.runIfLive(func() {}) }

// runIfLive runs f under the mutex, unless the lease is released or lost. It reports whether f ran.
func (s *leaseState) runIfLive(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	live := s.holdCount > 0 && s.lost.Err() == nil
	if live {
		f()
	}
	return live
}

// reportLoss calls Options.OnLost and closes the Lost channel, unless the lease is already released or lost.
func (s *leaseState) reportLoss() {
	s.runIfLive(func() {
		if onLost := s.locker.options.OnLost; onLost != nil {
			keys := slices.Collect(maps.Keys(s.grant.Tokens))
			onLost(slices.Min(keys))
		}
		s.cancelLost()
	})
}

// renew renews the lease once, and sets the watchdog timer to call renew again. The next renewal is due after a third
// of the TTL if this one succeeds, and after a twentieth if it fails.
func (s *leaseState) renew() {
	s.requestMu.Lock()
	defer s.requestMu.Unlock()
	if !s.isLive() {
		return
	}

	ttl := s.grant.TTL
	sentAt := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), ttl/4)
	defer cancel()
	err := s.attempt.Renew(ctx)

	switch {
	case err == nil:
		s.runIfLive(func() {
			s.expiryTimer.Reset(time.Until(sentAt.Add(ttl)))
			s.watchdog.Reset(time.Until(sentAt.Add(ttl / 3)))
		})
	case errors.Is(err, ErrLost):
		s.reportLoss()
	default: // The lease may still be valid, so keep trying until the expiry timer fires.
		s.runIfLive(func() { s.watchdog.Reset(ttl / 20) })
	}
}
