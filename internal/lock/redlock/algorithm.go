// Package redlock implements Redlock: the lock of package redislock, on a majority of independent servers.
//
// Exclusion: in a vote, every server is sent SET NX PX with the same key and owner. A majority must grant the key.
// The lease lasts for the TTL, less the time that the vote took and an allowance for clock drift.
// Any two majorities share a server, and that server gives a key to only one owner.
//
// Fencing token: the highest of the servers' counters. Before the token is used, a second round of requests, the
// write-back, raises the counters of a majority to it. The write-back is skipped if a majority already has that value.
// Without the write-back, tokens could decrease. Suppose that three servers have the counters (10,0,0). A holder that
// reaches the first two servers gets the token 11, and leaves (11,1,0). A later holder that reaches the last two would
// get 2.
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

// clockDrift is the allowance for the servers' clocks running faster than the client's.
func clockDrift(ttl time.Duration) time.Duration { return ttl/100 + 2*time.Millisecond }

// Acquire implements keylock.Server.
func (q *quorum) Acquire(ctx context.Context, r keylock.Request) (keylock.Reply, error) {
	began := time.Now()
	votes, err := q.vote(ctx, r, stragglerTimeout, acquireRequest(r))
	if err != nil {
		return keylock.Reply{}, err
	}
	reply := votes.summary()

	needsWriteBack := len(votes.keysWithMajority(reply.Token)) < len(reply.Acquired)
	if needsWriteBack {
		votes, err = q.vote(ctx, r, stragglerTimeout, extendRequest(r, reply.Token))
		if err != nil {
			return keylock.Reply{}, err
		}
		// Keep only the keys that a majority granted in both votes. A key that had a majority only in the second vote
		// may have had another holder, with a higher token, between the votes.
		lacksMajority := func(key string) bool { return !votes.hasMajority(key, reply.Token) }
		reply.Acquired = slices.DeleteFunc(reply.Acquired, lacksMajority)
	}

	took := time.Since(began)
	expired := took >= q.config.TTL-clockDrift(q.config.TTL)
	mustWaitForMore := r.WillRetry && len(reply.Acquired) < len(r.Keys)
	if expired || mustWaitForMore {
		reply.Acquired = nil
	}
	if len(reply.Acquired) < len(r.Keys) {
		q.releaseExcept(r, reply.Acquired)
	}

	// If some servers granted a key and the try still failed, competing clients may have split the vote. A random delay
	// keeps them from splitting the next vote in the same way.
	if r.WillRetry && len(reply.Acquired) == 0 && votes.anyGranted() {
		clock.Sleep(ctx, rand.N(min(2*took, stragglerTimeout)+1))
		return reply, ctx.Err()
	}
	return reply, nil
}

// Renew implements keylock.Server. It calls vote once or twice. The first vote extends the keys on the servers that
// have them. That can fall short of a majority because some of those servers are unreachable, although the lease is
// still valid. The second vote then also sets the keys on the servers where they are free.
//
// If the first majority to respond leaves a vote undecided, the vote waits up to an eighth of the TTL for the other
// servers, which may be about to report that the keys are lost.
func (q *quorum) Renew(ctx context.Context, r keylock.Request) error {
	r.WillRetry = false
	for _, request := range []requestFunc{extendRequest(r, anyToken), acquireRequest(asOldestWaiter(r))} {
		votes, err := q.vote(ctx, r, q.config.TTL/8, request)
		switch {
		case err != nil:
			return err
		case len(votes.keysWithMajority(anyToken)) == len(r.Keys):
			return nil
		case votes.majorityRefused():
			return lock.ErrLost
		}
	}
	return errors.New("fewer than a majority of the Redlock servers renewed the lease")
}

// Release implements keylock.Server. It sends the release to every server, and waits for a majority.
func (q *quorum) Release(ctx context.Context, r keylock.Request) error {
	return q.requireMajority(ctx, releaseRequest(r))
}
