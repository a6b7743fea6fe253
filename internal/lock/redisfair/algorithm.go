// Package redisfair implements a fair lock on one Redis: a queue of waiters with deadlines, served in order.
//
// Exclusion: each lock key has a queue of attempts, and the first attempt in the queue holds the lock.
// One script joins the queues of all an attempt's keys. Any two attempts therefore have the same order in every
// queue, and cannot deadlock. An attempt has a deadline by the server's clock, after which any other attempt
// may remove it from the queues. The deadlines run concurrently, so any number of dead waiters block a queue for one
// TTL in total.
//
// Fencing token: INCR of one counter, as the attempt joins.
//
// Breaks when: the holder stalls past its deadline, a replica that lacks the
// attempt is promoted, Redis restarts empty or evicts the queues, or Redis's clock jumps.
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
	inbox := a.inboxes.open(a.owner)
	defer a.inboxes.close(a.owner)

	for timeLeft := timeout; timeLeft > 0; timeLeft = timeout - time.Since(began) {
		r, err := a.runAcquireWithTimeout(ctx, modeWaitForAll)
		if err != nil || len(r.acquired) == len(a.keys) {
			return a.grant(r), err
		}

		// Even if no message arrives, the waiter must run the script again, to extend its own deadline and to remove
		// expired attempts ahead of it.
		delay := min(timeLeft, ttl/3, r.blockerExpiresIn) - time.Since(r.sentAt)
		select {
		case token := <-inbox:
			// The lease started with the last request, which set the attempt's deadline. If that request is old, the
			// loop sends another one, so that the lease has almost its whole TTL left.
			if token == r.token && time.Since(r.sentAt) < ttl/10 {
				r.acquired = a.keys
				return a.grant(r), nil
			}
		case <-time.After(delay):
		case <-ctx.Done():
			return lock.Grant{}, ctx.Err()
		}
	}

	r, err := a.runAcquireWithTimeout(ctx, modeTakeFree)
	return a.grant(r), err
}

// Renew extends the attempt's deadline, if the attempt is still first in its queues.
func (a *attempt) Renew(ctx context.Context) error {
	r, err := a.runAcquire(ctx, modeKeepHeld)
	if err == nil && len(r.acquired) < len(a.keys) {
		return lock.ErrLost
	}
	return err
}

// Release removes the attempt from its queues. It wakes only the waiters who are then first in all their queues.
func (a *attempt) Release(ctx context.Context) error {
	if !a.mayBeQueued {
		return nil
	}
	return a.RunScript(ctx, releaseScript, []string{a.queuesKey}, a.owner, a.channelPrefix).Err()
}
