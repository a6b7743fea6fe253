// Package keylock is the waiting that the redis, redlock and pg-lease locks share.
//
// A key lock has one key or row for each name, and whoever creates it holds the
// lock. The server keeps no queue, so a caller that is refused must try again.
// Three rules make that work for a batch, which needs many names at once:
//
//   - A try takes all its keys or none. Nobody holds and waits, so nobody deadlocks.
//     Only the last try, when the caller's patience has ended, takes whichever are free.
//   - A caller that is refused marks the keys with the time at which it began to wait,
//     and no later caller takes a key with an earlier mark. Without marks, a holder that
//     asks again at once would starve the others, and single keys would starve a large cart.
//     Marks only decide who goes next: the keys alone exclude.
//   - A release wakes the waiters who can be next. All of them also poll, because an expiry announces nothing.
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
	// Names are sorted.
	Names []string
	// Owner is the keys' value. Each try has its own, so that the late release of one cannot free the keys of the next.
	Owner string
	// Waiter is in the caller's marks, and is the same for all its tries.
	Waiter string
	// Since is when the caller began to wait, by the server's clock. It is zero on the first try, and then means now.
	Since time.Time
	// Waiting says that the caller will try again. Acquire then takes all the keys or none, and
	// the keys stay marked unless it took them. Without it, a call removes the caller's marks.
	Waiting bool
}

// A Reply is the outcome of one try.
type Reply struct {
	// Won has the names whose keys were taken, and Token is the fencing token of them all.
	Won   []string
	Token lock.Token
	// Since is the request's, or the server's time if that was zero.
	Since time.Time
	// Expiry, if positive, is the time until a key that was in the way runs out.
	Expiry time.Duration
	// Holder is that key's owner. It is needed only where notices may not arrive, to tell a lock that moves from one that is stuck.
	Holder string
}

// MarkLife is how long a mark lasts, and so how long a dead waiter can hold up the others.
func MarkLife(ttl time.Duration) time.Duration { return min(ttl, 750*time.Millisecond) }

// A Client is one process's side of a key lock.
type Client struct {
	// lease is how long a grant can be trusted, and poll how often a waiter must try to keep its marks.
	lease, poll time.Duration
	owners      *lock.Owners
	waiters     waiters
}

// NewClient is for keys that last ttl. drift is taken off each lease, for servers whose clocks run faster than ours.
func NewClient(ttl, drift time.Duration) *Client {
	return &Client{lease: ttl - drift, poll: MarkLife(ttl) / 3, owners: lock.NewOwners()}
}

// Contender contends for names on server.
func (c *Client) Contender(server Server, names []string) lock.Contender {
	return &contender{client: c, server: server, request: Request{Names: slices.Sorted(slices.Values(names)), Waiter: c.owners.Next()}}
}

type contender struct {
	client  *Client
	server  Server
	request Request
	// clean says that the server has neither a key nor a mark of ours.
	clean bool
}

func (c *contender) Acquire(ctx context.Context, patience time.Duration) (lock.Grant, error) {
	r, began := &c.request, time.Now()
	w := c.client.waiters.add(r.Names)
	defer c.client.waiters.remove(w)
	for holder, moved := "", began; ; {
		sent := time.Now()
		r.Owner, r.Waiting = c.client.owners.Next(), sent.Sub(began) < patience
		reply, err := c.server.Acquire(ctx, *r)
		if err != nil {
			return lock.Grant{}, err
		}
		if len(reply.Won) == len(r.Names) || !r.Waiting {
			r.Names, c.clean = reply.Won, len(reply.Won) == 0
			return c.grant(reply, sent), nil
		}
		if r.Since = reply.Since; reply.Holder != holder {
			holder, moved = reply.Holder, sent
		}
		c.client.waiters.refused(w, r.Waiter, r.Since)
		pause := min(c.client.pause(w, time.Since(moved)), patience-time.Since(began))
		if reply.Expiry > 0 {
			pause = min(pause, reply.Expiry)
		}
		if err := lock.Sleep(ctx, pause, w.wake); err != nil {
			return lock.Grant{}, err
		}
	}
}

func (c *contender) grant(reply Reply, sent time.Time) lock.Grant {
	grant := lock.Grant{Tokens: make(map[string]lock.Token, len(reply.Won)), Sent: sent, TTL: c.client.lease}
	for _, name := range reply.Won {
		grant.Tokens[name] = reply.Token
	}
	return grant
}

func (c *contender) Renew(ctx context.Context) error { return c.server.Renew(ctx, c.request) }

func (c *contender) Leave(ctx context.Context) error {
	if c.clean {
		return nil
	}
	c.request.Waiting = false
	// This process's own waiters are told directly, which also works where no notice arrives.
	defer c.client.waiters.wake(tagsOf(c.request.Names))
	return c.server.Release(ctx, c.request)
}

// pause is the time until a waiter's next try, if the lock has had the same holder for so long.
// One behind another of this process hardly polls: it is woken when that one leaves, and keeps its age.
// Where no notices arrive, the first tries often, since most critical sections are short, and less often as one drags on.
func (c *Client) pause(w *waiter, sameHolder time.Duration) time.Duration {
	switch {
	case !c.waiters.isFirst(w):
		return c.lease / 3
	case c.waiters.deaf.Load():
		return min(max(sameHolder/4, 2*time.Millisecond), c.poll)
	}
	return c.poll
}
