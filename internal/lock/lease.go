package lock

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// A Lease is one entry into the locks that one call won. They are renewed, lost and released together.
type Lease struct {
	hold *hold
	name string // the one that Acquire or TryAcquire was asked for
	once sync.Once
}

// Tokens has the fencing token of each name that is held. The caller must not change the map.
func (l *Lease) Tokens() map[string]Token { return l.hold.grant.Tokens }

// Token is the fencing token of a lease from Acquire or TryAcquire. Re-entry keeps it.
func (l *Lease) Token() Token { return l.hold.grant.Tokens[l.name] }

// TTL is the length that the server granted, which etcd rounds up.
func (l *Lease) TTL() time.Duration { return l.hold.grant.TTL }

// Lost closes when the lease can no longer be trusted: at the latest one TTL
// after the last good renewal was sent. A release does not close it.
func (l *Lease) Lost() <-chan struct{} { return l.hold.lost }

// Context returns a context in which acquiring one of its names re-enters this lease.
func (l *Lease) Context(ctx context.Context) context.Context {
	for name := range l.Tokens() {
		ctx = context.WithValue(ctx, holdKey{l.hold.locker, name}, l.hold)
	}
	return ctx
}

// Release ends this entry; the last one frees the locks. It takes no context
// because the caller's has often ended by now. Repeating it does nothing. After
// an error, the Locker keeps trying in the background.
func (l *Lease) Release() (err error) {
	l.once.Do(func() { err = l.hold.exit() })
	return err
}

type holdKey struct {
	locker *Locker
	name   string
}

var errReleased = errors.New("the lease was released")

// A hold is one grant and its entries. They are counted here, not on the server, where a resend would count twice.
type hold struct {
	locker    *Locker
	contender Contender
	grant     Grant
	lost      chan struct{}

	mu       sync.Mutex
	entries  int
	isLost   bool
	expiry   *time.Timer
	watchdog *time.Timer
	unwatch  func() bool

	talking sync.Mutex // orders renewals before the release
}

// emptyLease holds no name. Its hold has no entries, so it is never renewed, lost or left.
func emptyLease() *Lease { return &Lease{hold: &hold{}} }

func newHold(l *Locker, contender Contender, grant Grant) *hold {
	h := &hold{locker: l, contender: contender, grant: grant, lost: make(chan struct{}), entries: 1}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expiry = time.AfterFunc(time.Until(grant.Sent.Add(grant.TTL)), h.lose)
	if l.options.Renew {
		h.watchdog = time.AfterFunc(time.Until(grant.Sent.Add(grant.TTL/3)), h.renew)
	}
	if grant.Broken != nil {
		h.unwatch = context.AfterFunc(grant.Broken, h.lose)
	}
	return h
}

func (h *hold) enter(name string) (*Lease, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.entries == 0:
		return nil, errReleased
	case h.isLost:
		return nil, ErrLost
	}
	h.entries++
	return &Lease{hold: h, name: name}, nil
}

func (h *hold) exit() error {
	h.mu.Lock()
	h.entries--
	last := h.entries == 0
	if last {
		h.expiry.Stop()
		if h.watchdog != nil {
			h.watchdog.Stop()
		}
		if h.unwatch != nil {
			h.unwatch()
		}
	}
	h.mu.Unlock()
	if !last {
		return nil
	}
	h.talking.Lock()
	defer h.talking.Unlock()
	return h.locker.leave(h.contender)
}

// whileLive runs f under the mutex, unless the hold is released or lost.
func (h *hold) whileLive(f func()) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	live := h.entries > 0 && !h.isLost
	if live {
		f()
	}
	return live
}

func (h *hold) lose() {
	h.whileLive(func() {
		h.isLost = true
		if report := h.locker.options.OnLost; report != nil {
			report(slices.Min(slices.Collect(maps.Keys(h.grant.Tokens))))
		}
		close(h.lost)
	})
}

func (h *hold) renew() {
	h.talking.Lock()
	defer h.talking.Unlock()
	if !h.whileLive(func() {}) {
		return
	}
	ttl, sent := h.grant.TTL, time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), ttl/4)
	defer cancel()
	switch err := h.contender.Renew(ctx); {
	case err == nil:
		h.whileLive(func() {
			h.expiry.Reset(time.Until(sent.Add(ttl)))
			h.watchdog.Reset(time.Until(sent.Add(ttl / 3)))
		})
	case errors.Is(err, ErrLost):
		h.lose()
	default: // the expiry timer decides when to give up
		h.whileLive(func() { h.watchdog.Reset(ttl / 20) })
	}
}
