// Package redlock is Redlock: the lock of package redislock, on a majority of independent servers.
//
// Exclusion: every server is asked for SET NX PX with the same key and owner. The lock is held if a majority agrees.
// The lease lasts for the TTL, less the time that the vote took and an allowance for clock drift.
// Any two majorities share a server, and that server gives a key to only one owner.
//
// Fencing token: the highest of the servers' counters, written back to a majority before it is used.
// Without the write-back, tokens could fall. With counters of (10,0,0), a majority of the first two servers
// gives the token 11. A later majority of the last two servers then gives the token 2.
//
// Breaks when: the holder stalls past the TTL, or enough servers restart empty or have their clock jump.
package redlock

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"shop/internal/clock"
	"shop/internal/lock"
	"shop/internal/lock/keylock"
)

// drift is the allowance for the servers' clocks running faster than the client's.
func drift(ttl time.Duration) time.Duration { return ttl/100 + 2*time.Millisecond }

// Acquire implements keylock.Server.
func (q *quorum) Acquire(ctx context.Context, r keylock.Request) (keylock.Reply, error) {
	began := time.Now()
	votes, err := q.vote(ctx, r, stragglerTimeout, acquireOn(r))
	if err != nil {
		return keylock.Reply{}, err
	}
	reply := votes.summary()

	needsWriteBack := len(votes.wonWith(reply.Token)) < len(reply.Won)
	if needsWriteBack {
		votes, err = q.vote(ctx, r, stragglerTimeout, extendOn(r, reply.Token))
		if err != nil {
			return keylock.Reply{}, err
		}
		// Keep only the keys that both votes gave. A key that only the second vote gave may have had
		// a holder with a higher token in between.
		reply.Won = slices.DeleteFunc(reply.Won, func(key string) bool { return !votes.won(key, reply.Token) })
	}

	took := time.Since(began)
	expired := took >= q.config.TTL-drift(q.config.TTL)
	mustWaitForMore := r.Waiting && len(reply.Won) < len(r.Keys)
	if expired || mustWaitForMore {
		reply.Won = nil
	}
	if len(reply.Won) < len(r.Keys) {
		q.giveBack(r, reply.Won)
	}

	// After a split vote, a random pause keeps the contenders from splitting the next vote in the same way.
	if r.Waiting && len(reply.Won) == 0 && votes.someGave() {
		clock.Sleep(ctx, rand.N(min(2*took, stragglerTimeout)+1))
		return reply, ctx.Err()
	}
	return reply, nil
}

// Renew implements keylock.Server. It first extends the keys on the servers that have them.
// If some of those servers do not answer, the lease is still valid, so Renew then sets the keys on other servers.
// Renew waits an eighth of the TTL for a slow server, which may be about to report that the keys are lost.
func (q *quorum) Renew(ctx context.Context, r keylock.Request) error {
	r.Waiting = false
	for _, ask := range []call{extendOn(r, 0), acquireOn(asOldest(r))} {
		votes, err := q.vote(ctx, r, q.config.TTL/8, ask)
		switch {
		case err != nil:
			return err
		case len(votes.wonWith(0)) == len(r.Keys):
			return nil
		case votes.refused():
			return lock.ErrLost
		}
	}
	return errors.New("no majority confirmed the lease")
}

// Release implements keylock.Server. It goes to every server, and waits for a majority.
func (q *quorum) Release(ctx context.Context, r keylock.Request) error {
	return q.confirm(ctx, releaseOn(r))
}
