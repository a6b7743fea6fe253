// Package keylock is the waiting that the redis, redlock and pg-lease locks share.
//
// A key lock has one Redis key or table row for each lock key, and whoever creates it
// holds the lock. The server keeps no queue, so a caller that is refused must try again.
// Three rules make that work for a batch, which needs many keys at once:
//
//   - A try takes all its keys or none. Nobody waits while holding a key, so nobody deadlocks.
//     Only the last try, when the caller's timeout has passed, takes whichever are free.
//   - A caller that is refused leaves a mark on the keys: the time at which it began to wait.
//     No later caller takes a key with an earlier mark. Without marks, a holder that
//     asks again at once would starve the others, and single keys would starve a large cart.
//     Marks only decide who goes next; mutual exclusion comes from the keys alone.
//   - A release sends a notice, which wakes the waiters who can be next.
//     All waiters also poll, because a key that expires sends no notice.
package keylock

import (
	"context"
	"slices"
	"time"

	"shop/internal/lock"
)

// A Server takes, renews and releases keys. Only Acquire has to bound its own request (see lock.Config.Request).
type Server interface {
	Acquire(ctx context.Context, r Request) (Reply, error)
	// Renew makes the keys last one TTL from now. It returns lock.ErrLost unless they are all the owner's.
	Renew(ctx context.Context, r Request) error
	// Release deletes those of the keys that are the owner's, and sends r.Notice to the waiters.
	Release(ctx context.Context, r Request) error
}

// A Request is one call to a Server.
type Request struct {
	// Keys are sorted.
	Keys []string
	// Owner is the keys' value. Each try has its own, so that the late release of one cannot free the keys of the next.
	Owner string
	// Waiter identifies the caller in its marks, and is the same for all its tries.
	Waiter string
	// Since is when the caller began to wait, by the server's clock. It is zero on the first try, and then means now.
	Since time.Time
	// Waiting says that the caller will try again. Acquire then takes all the keys or none, and
	// the keys stay marked unless it took them. Without it, a call removes the caller's marks.
	Waiting bool
}

// A Reply is the outcome of one try.
type Reply struct {
	// Won has the keys that were taken, and Token is the fencing token of them all.
	Won   []string
	Token lock.Token
	// Since is the request's, or the server's time if that was zero.
	Since time.Time
	// Expiry, if positive, is the time until a key that was in the way runs out.
	Expiry time.Duration
	// Holder is that key's owner. It is needed only where notices may not arrive, to tell whether the lock is changing hands.
	Holder string
}

// MarkTTL is how long a mark lasts, and so how long a dead waiter can delay the others.
func MarkTTL(ttl time.Duration) time.Duration { return min(ttl, 750*time.Millisecond) }

// A Client is one process's side of a key lock.
type Client struct {
	// lease is how long a grant can be trusted, and poll how often a waiter must try to keep its marks.
	lease, poll time.Duration
	owners      *lock.Owners
	waiters     waiters
}

// NewClient is for keys that last ttl. drift is taken off each lease, for servers whose clocks run faster than ours.
func NewClient(ttl, drift time.Duration) *Client {
	return &Client{lease: ttl - drift, poll: MarkTTL(ttl) / 3, owners: lock.NewOwners()}
}

// Contender contends for keys on server.
func (c *Client) Contender(server Server, keys []string) lock.Contender {
	return &contender{client: c, server: server, request: Request{Keys: slices.Sorted(slices.Values(keys)), Waiter: c.owners.Next()}}
}

type contender struct {
	client  *Client
	server  Server
	request Request
	// clean says that the server has neither a key nor a mark of ours.
	clean bool
}

func (c *contender) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	r, began := &c.request, time.Now()
	w := c.client.waiters.add(r.Keys)
	defer c.client.waiters.remove(w)
	for holder, holderSince := "", began; ; {
		sent := time.Now()
		r.Owner, r.Waiting = c.client.owners.Next(), sent.Sub(began) < timeout
		reply, err := c.server.Acquire(ctx, *r)
		if err != nil {
			return lock.Grant{}, err
		}
		if len(reply.Won) == len(r.Keys) || !r.Waiting {
			r.Keys, c.clean = reply.Won, len(reply.Won) == 0
			return lock.Grant{Tokens: lock.SameToken(reply.Won, reply.Token), Sent: sent, TTL: c.client.lease}, nil
		}
		if r.Since = reply.Since; reply.Holder != holder {
			holder, holderSince = reply.Holder, sent
		}
		c.client.waiters.refused(w, r.Waiter, r.Since)
		pause := min(c.client.pause(w, time.Since(holderSince)), timeout-time.Since(began))
		if reply.Expiry > 0 {
			pause = min(pause, reply.Expiry)
		}
		select {
		case <-time.After(pause):
		case <-w.wake:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return lock.Grant{}, ctx.Err()
		}
	}
}

func (c *contender) Renew(ctx context.Context) error { return c.server.Renew(ctx, c.request) }

func (c *contender) Leave(ctx context.Context) error {
	if c.clean {
		return nil
	}
	c.request.Waiting = false
	// This process's own waiters are told directly, which also works where no notice arrives.
	defer c.client.waiters.wake(tagsOf(c.request.Keys))
	return c.server.Release(ctx, c.request)
}

// pause is the time until a waiter's next try. sameHolder is how long the lock has had its current holder.
//
// A waiter behind an older one of this process hardly polls: it is woken when that one leaves, and keeps its Since.
// Where no notices arrive, the oldest waiter polls often at first, since most critical
// sections are short, and less often the longer the current one lasts.
func (c *Client) pause(w *waiter, sameHolder time.Duration) time.Duration {
	switch {
	case !c.waiters.isFirst(w):
		return c.lease / 3
	case c.waiters.pollOnly.Load():
		return min(max(sameHolder/4, 2*time.Millisecond), c.poll)
	}
	return c.poll
}
