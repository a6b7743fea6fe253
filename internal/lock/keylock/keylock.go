// Package keylock implements the retry loop that redislock, redlock and pglock share.
//
// These locks store one record, a Redis key or a table row, for each lock key. Whoever creates the record holds the
// lock. The server keeps no queue, so a caller that is refused must try again. A try is one such request, and an
// attempt consists of one or more tries. Three rules make this work for a batch, which needs many keys at once:
//
//   - Every try but the last acquires all its keys or none. So nobody waits while holding a key, and nobody deadlocks.
//     The last try is made when the caller's timeout has passed, and acquires whichever keys are free.
//   - A caller that is refused stores a mark on the server. A mark is a short-lived record of the keys that the caller
//     wants, and of when it began to wait. No caller acquires a key that an earlier waiter has marked. Without marks, a
//     holder that asks again at once would starve the other callers, and callers that want one key would starve a
//     caller that wants many. Marks provide only fairness. Mutual exclusion does not depend on them.
//   - A release publishes a notice, a message that wakes the oldest waiter for each released key. Waiters also poll,
//     because no notice is published when a key expires.
//
// For example, suppose that A holds x, and B asks for x and y. B acquires neither, and marks both. If C now asks for y,
// it is refused because of B's mark, although y is free. When A releases x, its notice wakes B, which acquires both
// keys.
package keylock

import (
	"context"
	"slices"
	"time"

	"shop/internal/lock"
)

// A Server acquires, renews and releases keys on one kind of lock server. Acquire must set its own timeout, with
// lock.Config.RequestContext. The context of Renew and Release already has a timeout.
type Server interface {
	Acquire(ctx context.Context, r Request) (Reply, error)
	// Renew resets the TTL of the keys. It returns lock.ErrLost unless r.Owner still holds all of them.
	Renew(ctx context.Context, r Request) error
	// Release deletes the keys that still belong to the owner, and sends r.Notice() to the waiters.
	Release(ctx context.Context, r Request) error
}

// A Request is one call to a Server.
type Request struct {
	// Keys are sorted.
	Keys []string
	// Owner is the owner id that is stored with each key. Each try has a new owner id, so that a delayed release of one
	// try cannot free the keys of the next try.
	Owner string
	// WaiterID identifies the caller's mark, and is the same for all its tries.
	WaiterID string
	// WaitingSince is when the caller began to wait, by the server's clock.
	// It is zero on the first try, and the server then uses the current time.
	WaitingSince time.Time
	// WillRetry is true if the caller will try again after a refusal. In that case, Acquire acquires all the keys or
	// none, and stores the caller's mark if it acquires none. Release also stores the mark.
	// If WillRetry is false, Acquire and Release remove the mark.
	WillRetry bool
}

// A Reply is the outcome of one try.
type Reply struct {
	// Acquired has the keys that the try acquired, in sorted order. They all have the fencing token Token.
	Acquired []string
	Token    lock.Token
	// WaitingSince repeats Request.WaitingSince, or is the server's current time if that was zero.
	WaitingSince time.Time
	// BlockerExpiresIn, if positive, is the time until a key that blocked the try expires.
	BlockerExpiresIn time.Duration
	// BlockerOwner is the owner id of a key that blocked the try. After Client.SetListening(false), a waiter uses it
	// to detect that the lock has a new holder. A backend that never makes that call may leave the field empty.
	BlockerOwner string
}

// MarkTTL returns how long a waiter's mark lasts when leases last ttl. A dead waiter delays the other waiters for at
// most this long.
func MarkTTL(ttl time.Duration) time.Duration { return min(ttl, 750*time.Millisecond) }

// A Client runs the retry loops of one process, and wakes them when a notice arrives.
type Client struct {
	leaseTTL     time.Duration // how long a grant can be trusted
	pollInterval time.Duration // how often a waiter must try in order to keep its mark from expiring
	ownerIDs     *lock.OwnerIDs
	waiters      waiterSet
}

// NewClient returns a Client for keys that last ttl.
// Each lease is shortened by drift, to allow for a server whose clock runs faster than the client's.
func NewClient(ttl, drift time.Duration) *Client {
	return &Client{leaseTTL: ttl - drift, pollInterval: MarkTTL(ttl) / 3, ownerIDs: lock.NewOwnerIDs()}
}

// NewAttempt prepares one attempt to lock keys on server.
func (c *Client) NewAttempt(server Server, keys []string) lock.Attempt {
	request := Request{Keys: slices.Sorted(slices.Values(keys)), WaiterID: c.ownerIDs.Next()}
	return &attempt{client: c, server: server, request: request}
}

// An attempt implements lock.Attempt.
type attempt struct {
	client  *Client
	server  Server
	request Request
	// nothingStored says that the server has neither a key nor a mark of this attempt.
	nothingStored bool
}

// Acquire tries repeatedly, until it has all the keys or has made the last try.
func (a *attempt) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	request := &a.request
	began := time.Now()
	thisWaiter := a.client.waiters.add(request.Keys)
	defer a.client.waiters.remove(thisWaiter)

	var holder string
	holderSince := began
	for {
		sentAt := time.Now()
		request.Owner = a.client.ownerIDs.Next()
		request.WillRetry = sentAt.Sub(began) < timeout
		reply, err := a.server.Acquire(ctx, *request)
		if err != nil {
			return lock.Grant{}, err
		}
		if len(reply.Acquired) == len(request.Keys) || !request.WillRetry {
			request.Keys = reply.Acquired
			a.nothingStored = len(reply.Acquired) == 0
			tokens := lock.SameToken(reply.Acquired, reply.Token)
			return lock.Grant{Tokens: tokens, SentAt: sentAt, TTL: a.client.leaseTTL}, nil
		}

		request.WaitingSince = reply.WaitingSince
		if reply.BlockerOwner != holder {
			holder = reply.BlockerOwner
			holderSince = sentAt
		}
		a.client.waiters.recordRefusal(thisWaiter, request.WaiterID, request.WaitingSince)

		timeLeft := timeout - time.Since(began)
		delay := min(a.client.retryDelay(thisWaiter, time.Since(holderSince)), timeLeft)
		if reply.BlockerExpiresIn > 0 {
			delay = min(delay, reply.BlockerExpiresIn)
		}
		select {
		case <-time.After(delay):
		case <-thisWaiter.wakeUp:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return lock.Grant{}, ctx.Err()
		}
	}
}

func (a *attempt) Renew(ctx context.Context) error { return a.server.Renew(ctx, a.request) }

func (a *attempt) Release(ctx context.Context) error {
	if a.nothingStored {
		return nil
	}
	a.request.WillRetry = false
	// Wake this process's waiters directly, so that they do not depend on the server's notice.
	defer a.client.waiters.wakeOldest(tagsOf(a.request.Keys))
	return a.server.Release(ctx, a.request)
}

// retryDelay returns how long a waiter sleeps before its next try, unless it is woken. heldFor is how long the lock has
// had its current holder.
//
// A waiter that is behind an older waiter of this process polls rarely, because it is woken when the older waiter
// finishes. Its mark may expire meanwhile, but its next try has the same Request.WaitingSince, so it keeps its place.
//
// If the server delivers no notices, the oldest waiter polls often at first, because most critical sections are short.
// It polls less often the longer the current holder keeps the lock.
func (c *Client) retryDelay(w *waiter, heldFor time.Duration) time.Duration {
	switch {
	case !c.waiters.isOldest(w):
		return c.leaseTTL / 3
	case c.waiters.mustPoll.Load():
		return min(max(heldFor/4, 2*time.Millisecond), c.pollInterval)
	}
	return c.pollInterval
}
