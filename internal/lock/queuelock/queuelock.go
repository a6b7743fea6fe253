// Package queuelock implements the waiting that the etcd and ZooKeeper locks share.
//
// The server keeps one queue of entries, in order of arrival. An entry is one attempt, and lists the lock keys that
// the attempt wants. An entry holds a key when no earlier entry lists that key. So a hundred keys cost one write.
// Waits cannot form a cycle, because an entry only ever waits for earlier entries.
//
// If some keys are not free in time, the attempt removes those keys from its list and keeps the rest.
// A list never grows, so an entry that holds a key cannot lose it to another entry.
package queuelock

import (
	"context"
	"slices"
	"time"

	"shop/internal/lock"
)

// An Entry is another holder or waiter in the queue.
type Entry struct {
	// ID is what the server calls the entry.
	ID string
	// Position is lower for an earlier entry.
	Position int64
	Keys     List
}

// A View is what an attempt has seen of the queue.
type View struct {
	// Ahead has the earlier entries, in any order. It may omit entries that list none of the attempt's keys.
	Ahead []Entry
	// Token is the fencing token of every key that no entry in Ahead lists.
	Token lock.Token
	// Lease is the Grant that the attempt will return, except that Tokens is not yet set.
	Lease lock.Grant
}

// An Attempt is one caller's entry on one kind of server. Its methods are never called concurrently.
type Attempt interface {
	// Join puts the entry at the end of the queue.
	Join(ctx context.Context, keys List) (View, error)
	// Await returns when the entry ahead has changed or gone, or when ctx ends. Await may also return sooner.
	// Await returns no error, because the next call to Look reports any failure that matters.
	Await(ctx context.Context, ahead Entry)
	// Look keeps the entry alive and reads the queue again. It returns lock.ErrLost if the entry is gone.
	Look(ctx context.Context) (View, error)
	// Shorten replaces the entry's list with keys, which must be a subset of that list.
	Shorten(ctx context.Context, keys List) error

	// Renew and Leave have the contracts of lock.Contender's methods.
	Renew(ctx context.Context) error
	Leave(ctx context.Context) error
}

// Contender returns a lock.Contender that queues for keys through attempt.
func Contender(attempt Attempt, keys []string) lock.Contender {
	return &contender{Attempt: attempt, keys: keys}
}

type contender struct {
	Attempt
	keys []string
}

func (c *contender) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	list := NewList(c.keys)
	view, err := c.Join(ctx, list)
	if err != nil {
		return lock.Grant{}, err
	}

	var wanted Set // built only if there is an entry ahead
	for len(view.Ahead) > 0 && waiting.Err() == nil {
		if wanted == nil {
			wanted = list.Set()
		}
		blocker, blocked := lastBlocker(view.Ahead, wanted)
		if !blocked {
			break
		}

		c.Await(waiting, blocker)
		if err := ctx.Err(); err != nil {
			return lock.Grant{}, err
		}
		view, err = c.Look(ctx)
		if err != nil {
			return lock.Grant{}, err
		}
	}
	return c.keepFreeKeys(ctx, view)
}

// lastBlocker returns the latest entry that lists a wanted key.
// Each waiter watches only that entry, so a release wakes the next waiter and not the whole queue.
func lastBlocker(ahead []Entry, wanted Set) (last Entry, found bool) {
	for _, entry := range ahead {
		if (!found || entry.Position > last.Position) && wanted.Overlaps(entry.Keys) {
			last, found = entry, true
		}
	}
	return last, found
}

// keepFreeKeys keeps the keys that no earlier entry lists, and stops waiting for the rest.
func (c *contender) keepFreeKeys(ctx context.Context, view View) (lock.Grant, error) {
	if err := ctx.Err(); err != nil {
		return lock.Grant{}, err
	}

	taken := Set{}
	for _, entry := range view.Ahead {
		taken.add(entry.Keys)
	}
	won := slices.DeleteFunc(slices.Clone(c.keys), func(key string) bool { return taken[word(key)] })

	grant := view.Lease
	grant.Tokens = lock.SameToken(won, view.Token)
	if len(won) == 0 || len(won) == len(c.keys) { // If no key was won, the Locker calls Leave.
		return grant, nil
	}
	return grant, c.Shorten(ctx, NewList(won))
}
