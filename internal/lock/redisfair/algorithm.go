// Package redisfair is the fair lock on one Redis: a queue of waiters with deadlines, served in order.
//
// Exclusion: each name has a queue of attempts, and the first in it holds the lock. One
// script joins the queues of all an attempt's names, so any two attempts stand in the same
// order everywhere, and cannot deadlock. An attempt has a deadline by the server's clock, after
// which any other may remove it. So dead waiters hold up a queue for one TTL, however many they are.
// Fencing token: INCR of one counter, as the attempt joins.
// Breaks when: the holder stalls past its deadline, a replica that lacks the
// attempt is promoted, Redis restarts empty or evicts the key, or its clock jumps.
//
// The scripts are acquire.lua and release.lua, and queues.lua has the layout that they share.
package redisfair

import (
	"context"
	"time"

	"shop/internal/lock"
)

// Acquire joins the queues, and sleeps until a release hands it the lock by pub/sub.
func (a *attempt) Acquire(ctx context.Context, patience time.Duration) (lock.Grant, error) {
	began, ttl := time.Now(), a.config.TTL
	handedOver := a.inboxes.open(a.owner)
	defer a.inboxes.close(a.owner)
	for left := patience; left > 0; left = patience - time.Since(began) {
		at, err := a.ask(ctx, wait)
		if err != nil || len(at.won) == len(a.names) {
			return a.grant(at), err
		}
		select {
		case token := <-handedOver:
			// The lease counts from our last request. If that is long ago, we ask again for a whole one.
			if token == at.token && time.Since(at.sent) < ttl/10 {
				at.won = a.names
				return a.grant(at), nil
			}
		case <-time.After(min(left, ttl/3, at.expiry) - time.Since(at.sent)): // to keep our place, or to remove the dead
		case <-ctx.Done():
			return lock.Grant{}, ctx.Err()
		}
	}
	at, err := a.ask(ctx, take)
	return a.grant(at), err
}

// Renew moves the attempt's deadline, if it is still first in its queues.
func (a *attempt) Renew(ctx context.Context) error {
	at, err := a.run(ctx, keep)
	if err == nil && len(at.won) < len(a.names) {
		return lock.ErrLost
	}
	return err
}

// Leave takes the attempt out of its queues, and wakes only those who are then first in all of theirs.
func (a *attempt) Leave(ctx context.Context) error {
	if !a.queued {
		return nil
	}
	return a.Run(ctx, releaseScript, []string{a.queues}, a.owner, a.channels).Err()
}
