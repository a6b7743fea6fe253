// Package redisfair is the fair lock on one Redis: a queue of waiters with deadlines, served in order.
//
// Exclusion: each lock key has a queue of attempts, and the first attempt in the queue holds the lock.
// One script joins the queues of all an attempt's keys. Any two attempts therefore have the same order in every
// queue, and cannot deadlock. An attempt has a deadline by the server's clock, after which any other attempt
// may remove it. So dead waiters block a queue for one TTL, however many of them there are.
//
// Fencing token: INCR of one counter, as the attempt joins.
//
// Breaks when: the holder stalls past its deadline, a replica that lacks the
// attempt is promoted, Redis restarts empty or evicts the queues, or its clock jumps.
//
// The scripts are acquire.lua and release.lua. Both use the data layout that queues.lua defines.
package redisfair

import (
	"context"
	"time"

	"shop/internal/lock"
)

// Acquire joins the queues, and sleeps until a pub/sub message from a release grants the lock to the attempt.
func (a *attempt) Acquire(ctx context.Context, timeout time.Duration) (lock.Grant, error) {
	began := time.Now()
	ttl := a.config.TTL
	handedOver := a.inboxes.open(a.owner)
	defer a.inboxes.close(a.owner)

	for left := timeout; left > 0; left = timeout - time.Since(began) {
		r, err := a.request(ctx, modeWait)
		if err != nil || len(r.won) == len(a.keys) {
			return a.grant(r), err
		}

		// Even without a message, a waiter must ask again to extend its deadline and to remove dead attempts ahead.
		pause := min(left, ttl/3, r.expiry) - time.Since(r.sent)
		select {
		case token := <-handedOver:
			// The lease began at the last request. If that request is old, the loop asks again for a full TTL.
			if token == r.token && time.Since(r.sent) < ttl/10 {
				r.won = a.keys
				return a.grant(r), nil
			}
		case <-time.After(pause):
		case <-ctx.Done():
			return lock.Grant{}, ctx.Err()
		}
	}

	r, err := a.request(ctx, modeTake)
	return a.grant(r), err
}

// Renew extends the attempt's deadline, if the attempt is still first in its queues.
func (a *attempt) Renew(ctx context.Context) error {
	r, err := a.run(ctx, modeKeep)
	if err == nil && len(r.won) < len(a.keys) {
		return lock.ErrLost
	}
	return err
}

// Leave takes the attempt out of its queues. It wakes only the waiters who are then first in all their queues.
func (a *attempt) Leave(ctx context.Context) error {
	if !a.queued {
		return nil
	}
	return a.Run(ctx, releaseScript, []string{a.queues}, a.owner, a.channels).Err()
}
