// Package queuelock is the waiting that the etcd and ZooKeeper locks share.
//
// The server keeps one queue of entries, in order of arrival. An entry is one
// attempt, and lists the names that it wants. It holds a name when no earlier
// entry lists that name. So a hundred names cost one write, and waits cannot
// form a circle: an entry only ever waits for earlier ones.
//
// If some names are not free in time, the attempt removes those from its list
// and keeps the rest. A list never grows, so a name once won stays won.
package queuelock

import (
	"context"
	"time"

	"shop/internal/lock"
)

// An Entry is another attempt's place in the queue.
type Entry struct {
	// ID is what the server calls the entry.
	ID string
	// Position is lower for an earlier entry.
	Position int64
	Names    List
}

// A View is what an attempt has seen of the queue.
type View struct {
	// Ahead has the earlier entries, in any order. It may omit those that list none of our names.
	Ahead []Entry
	// Token is the token of every name that no entry in Ahead lists.
	Token lock.Token
	// Lease is the grant without its tokens.
	Lease lock.Grant
}

// An Attempt is one caller's entry on one kind of server. Its methods are never called concurrently.
type Attempt interface {
	// Join puts the entry at the end of the queue.
	Join(ctx context.Context, names List) (View, error)
	// Await returns when ahead has changed or gone, or ctx ends. It may return sooner, and leaves errors to Look.
	Await(ctx context.Context, ahead Entry)
	// Look keeps the entry alive and reads the queue again. It returns lock.ErrLost if the entry is gone.
	Look(ctx context.Context) (View, error)
	// Shorten replaces the entry's list with a part of it.
	Shorten(ctx context.Context, names List) error

	// Renew and Leave are those of lock.Contender.
	Renew(ctx context.Context) error
	Leave(ctx context.Context) error
}

// Contender contends for names through attempt.
func Contender(attempt Attempt, names []string) lock.Contender {
	return &contender{Attempt: attempt, names: names}
}

type contender struct {
	Attempt
	names []string
}

func (c *contender) Acquire(ctx context.Context, patience time.Duration) (lock.Grant, error) {
	waiting := ctx
	if patience != lock.Forever {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	list := NewList(c.names)
	view, err := c.Join(ctx, list)
	var wanted Set
	for err == nil && len(view.Ahead) > 0 && waiting.Err() == nil {
		if wanted == nil {
			wanted = list.Set()
		}
		blocker, blocked := lastBlocker(view.Ahead, wanted)
		if !blocked {
			break
		}
		c.Await(waiting, blocker)
		if err = ctx.Err(); err == nil {
			view, err = c.Look(ctx)
		}
	}
	if err != nil {
		return lock.Grant{}, err
	}
	return c.settle(ctx, view)
}

// lastBlocker picks the entry to wait for. With the last one, a release wakes the next in the queue and not all.
func lastBlocker(ahead []Entry, wanted Set) (last Entry, found bool) {
	for _, entry := range ahead {
		if (!found || entry.Position > last.Position) && wanted.Meets(entry.Names) {
			last, found = entry, true
		}
	}
	return last, found
}

// settle keeps the names that are won, and stops waiting for the rest.
func (c *contender) settle(ctx context.Context, view View) (lock.Grant, error) {
	if err := ctx.Err(); err != nil {
		return lock.Grant{}, err
	}
	taken := Set{}
	for _, entry := range view.Ahead {
		taken.add(entry.Names)
	}
	grant, won := view.Lease, make([]string, 0, len(c.names))
	grant.Tokens = make(map[string]lock.Token, len(c.names))
	for _, name := range c.names {
		if !taken[word(name)] {
			grant.Tokens[name], won = view.Token, append(won, name)
		}
	}
	if len(won) == 0 || len(won) == len(c.names) { // with none, the Locker makes us leave
		return grant, nil
	}
	return grant, c.Shorten(ctx, NewList(won))
}
