// Package keylock implements the waiting that the redis, redlock and pg-lease locks share.
//
// A key lock has one Redis key or table row for each lock key, and whoever creates it
// holds the lock. The server keeps no queue, so a caller that is refused must try again.
// Three rules make that work for a batch, which needs many keys at once:
//
//   - A try takes all its keys or none. Nobody waits while holding a key, so nobody deadlocks.
//     Only the last try, when the caller's timeout has passed, takes whichever keys are free.
//   - A caller that is refused leaves a mark on the keys. The mark has the time at which the caller began to wait.
//     No caller takes a key that an earlier waiter has marked. Without marks, a holder that asks again at once
//     would starve the other callers, and callers of single keys would starve a caller of many.
//     Marks only decide who goes next. Mutual exclusion comes from the keys alone.
//   - A release sends a notice, which wakes the waiters who can be next.
//     All waiters also poll, because a key that expires sends no notice.
package keylock

import (
	"context"
	"slices"
	"time"

	"shop/internal/lock"
)

// A Server takes, renews and releases keys.
// Acquire must set its own timeout (see lock.Config.Request). Renew and Release get a context that has a timeout.
type Server interface {
	Acquire(ctx context.Context, r Request) (Reply, error)
	// Renew makes the keys last one TTL from now. It returns lock.ErrLost unless they are all the owner's.
	Renew(ctx context.Context, r Request) error
	// Release deletes the keys that still belong to the owner, and sends r.Notice to the waiters.
	Release(ctx context.Context, r Request) error
}

// A Request is one call to a Server.
type Request struct {
	// Keys are sorted.
	Keys []string
	// Owner is the value that is stored under the keys. Each try has its own owner,
	// so that the late release of one try cannot free the keys of the next.
	Owner string
	// Waiter identifies the caller in its marks, and is the same for all its tries.
	Waiter string
	// Since is when the caller began to wait, by the server's clock.
	// It is zero on the first try, and the server then uses the current time.
	Since time.Time
	// Waiting says that the caller will try again. Acquire then takes all the keys or none, and marks the keys
	// if it takes none. If Waiting is false, Acquire and Release remove the caller's marks.
	Waiting bool
}

// A Reply is the outcome of one try.
type Reply struct {
	// Won has the keys that were taken. Token is the fencing token of all the keys in Won.
	Won   []string
	Token lock.Token
	// Since repeats Request.Since, or is the server's time if Request.Since was zero.
	Since time.Time
	// Expiry, if positive, is the time until a key that blocked the try expires.
	Expiry time.Duration
	// Holder is the owner of the blocking key. A polling waiter uses Holder to notice that the holder has changed.
	// A Server whose notices always arrive may leave it empty.
	Holder string
}

// MarkTTL is how long a waiter's mark lasts. A dead waiter delays the other waiters for at most this long.
func MarkTTL(ttl time.Duration) time.Duration { return min(ttl, 750*time.Millisecond) }

// A Client is one process's side of a key lock.
type Client struct {
	lease   time.Duration // how long a grant can be trusted
	poll    time.Duration // how often a waiter must try in order to keep its marks
	owners  *lock.Owners
	waiters waiters
}

// NewClient returns a Client for keys that last ttl.
// Each lease is shortened by drift, to allow for a server whose clock runs faster than the client's.
func NewClient(ttl, drift time.Duration) *Client {
	return &Client{lease: ttl - drift, poll: MarkTTL(ttl) / 3, owners: lock.NewOwners()}
}

// Contender prepares one attempt to take keys on server.
func (c *Client) Contender(server Server, keys []string) lock.Contender {
	request := Request{Keys: slices.Sorted(slices.Values(keys)), Waiter: c.owners.Next()}
	return &contender{client: c, server: server, request: request}
}

type contender struct {
	client  *Client
	server  Server
	request Request
	// nothingStored says that the server has neither a key nor a mark of this attempt.
	nothingStored bool
}

func (c *contender) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	request := &c.request
	began := time.Now()
	self := c.client.waiters.add(request.Keys)
	defer c.client.waiters.remove(self)

	var holder string
	holderSince := began
	for {
		sent := time.Now()
		request.Owner = c.client.owners.Next()
		request.Waiting = sent.Sub(began) < timeout
		reply, err := c.server.Acquire(ctx, *request)
		if err != nil {
			return lock.Grant{}, err
		}
		if len(reply.Won) == len(request.Keys) || !request.Waiting {
			request.Keys = reply.Won
			c.nothingStored = len(reply.Won) == 0
			return lock.Grant{Tokens: lock.SameToken(reply.Won, reply.Token), Sent: sent, TTL: c.client.lease}, nil
		}

		request.Since = reply.Since
		if reply.Holder != holder {
			holder = reply.Holder
			holderSince = sent
		}
		c.client.waiters.refused(self, request.Waiter, request.Since)

		pause := min(c.client.pause(self, time.Since(holderSince)), timeout-time.Since(began))
		if reply.Expiry > 0 {
			pause = min(pause, reply.Expiry)
		}
		select {
		case <-time.After(pause):
		case <-self.wake:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return lock.Grant{}, ctx.Err()
		}
	}
}

func (c *contender) Renew(ctx context.Context) error { return c.server.Renew(ctx, c.request) }

func (c *contender) Leave(ctx context.Context) error {
	if c.nothingStored {
		return nil
	}
	c.request.Waiting = false
	// Leave wakes this process's waiters directly, so they wake even if the server delivers no notices.
	defer c.client.waiters.wake(tagsOf(c.request.Keys))
	return c.server.Release(ctx, c.request)
}

// pause is the time until a waiter's next try. heldFor is how long the lock has had its current holder.
//
// A waiter rarely polls while it is behind an older waiter of this process. The younger waiter is woken when the
// older waiter leaves. Until then, Request.Since preserves the younger waiter's place in the order.
//
// Where no notices arrive, the oldest waiter polls often at first, because most critical sections are short.
// It polls less often the longer the current holder keeps the lock.
func (c *Client) pause(w *waiter, heldFor time.Duration) time.Duration {
	switch {
	case !c.waiters.isFirst(w):
		return c.lease / 3
	case c.waiters.pollOnly.Load():
		return min(max(heldFor/4, 2*time.Millisecond), c.poll)
	}
	return c.poll
}
