// Package queuelock implements the wait loop that etcdlock and zklock share.
//
// The server keeps one queue of entries, in order of arrival. An entry is one attempt, and lists the lock keys that
// the attempt wants. An entry holds a key when no earlier entry lists that key. An attempt therefore joins the queue
// with one write, however many keys it wants. Attempts cannot deadlock, because an entry waits only for earlier
// entries.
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

// An Entry is a holder or a waiter in the queue.
type Entry struct {
	// ID is the entry's name on the server: an etcd key or a ZooKeeper node.
	ID string
	// Position is lower for an earlier entry.
	Position int64
	Keys     KeyList
}

// A Snapshot is the result of one read of the queue by an attempt.
type Snapshot struct {
	// Ahead has the earlier entries, in any order. It may omit entries that list none of the attempt's keys.
	Ahead []Entry
	// Token is the fencing token of every key that no entry in Ahead lists.
	Token lock.Token
	// Grant describes the attempt's lease. Its Tokens are left empty, and this package fills them in.
	Grant lock.Grant
}

// A BackendAttempt is the part of a lock.Attempt that is specific to one kind of server. It manages the attempt's entry
// in the queue. Its methods are never called concurrently.
type BackendAttempt interface {
	// Join adds the attempt's entry to the end of the queue, and reads the queue.
	Join(ctx context.Context, keys KeyList) (Snapshot, error)
	// AwaitChange returns when the blocker has changed or been deleted, or when ctx ends. It may also return sooner. It
	// returns no error, because the next call to ReadQueue reports any failure that matters.
	AwaitChange(ctx context.Context, blocker Entry)
	// ReadQueue keeps the entry alive and reads the queue again. It returns lock.ErrLost if the entry is gone.
	ReadQueue(ctx context.Context) (Snapshot, error)
	// ShrinkKeys replaces the entry's list with keys, which must be a subset of that list.
	ShrinkKeys(ctx context.Context, keys KeyList) error

	// Renew and Release have the contracts of lock.Attempt's methods.
	Renew(ctx context.Context) error
	Release(ctx context.Context) error
}

// NewAttempt returns a lock.Attempt that waits in the queue for keys, and uses backend to reach the server.
func NewAttempt(backend BackendAttempt, keys []string) lock.Attempt {
	return &attempt{BackendAttempt: backend, keys: keys}
}

type attempt struct {
	BackendAttempt
	keys []string
}

func (a *attempt) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	waitCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	list := NewKeyList(a.keys)
	snapshot, err := a.Join(ctx, list)
	if err != nil {
		return lock.Grant{}, err
	}

	var wanted KeySet // built only if there is an entry ahead
	for len(snapshot.Ahead) > 0 && waitCtx.Err() == nil {
		if wanted == nil {
			wanted = list.ToSet()
		}
		blocker, blocked := lastBlocker(snapshot.Ahead, wanted)
		if !blocked {
			break
		}

		a.AwaitChange(waitCtx, blocker)
		if err := ctx.Err(); err != nil {
			return lock.Grant{}, err
		}
		snapshot, err = a.ReadQueue(ctx)
		if err != nil {
			return lock.Grant{}, err
		}
	}
	return a.keepFreeKeys(ctx, snapshot)
}

// lastBlocker returns the latest entry that lists a wanted key.
// Each waiter watches only that entry, so a release wakes the next waiter and not the whole queue.
func lastBlocker(ahead []Entry, wanted KeySet) (last Entry, found bool) {
	for _, entry := range ahead {
		if (!found || entry.Position > last.Position) && wanted.Overlaps(entry.Keys) {
			last, found = entry, true
		}
	}
	return last, found
}

// keepFreeKeys keeps the keys that no earlier entry lists, and stops waiting for the rest.
func (a *attempt) keepFreeKeys(ctx context.Context, snapshot Snapshot) (lock.Grant, error) {
	if err := ctx.Err(); err != nil {
		return lock.Grant{}, err
	}

	listedAhead := KeySet{}
	for _, entry := range snapshot.Ahead {
		listedAhead.add(entry.Keys)
	}
	acquired := slices.DeleteFunc(slices.Clone(a.keys), func(key string) bool { return listedAhead[encodeKey(key)] })

	grant := snapshot.Grant
	grant.Tokens = lock.SameToken(acquired, snapshot.Token)
	// If no key was acquired, the entry need not shrink, because the Locker releases the attempt.
	if len(acquired) == 0 || len(acquired) == len(a.keys) {
		return grant, nil
	}
	return grant, a.ShrinkKeys(ctx, NewKeyList(acquired))
}
