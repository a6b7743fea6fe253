package guard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
	"shop/internal/telemetry"
)

// Lease guards by locks that can expire, and by fencing: the holder claims each row with its fencing
// token as it reads, and its write checks that token and version are still the claim's.
//
// The write goes ahead even if a lease is lost. Only the database can know whether it is safe.
func Lease(locker *lock.Locker) Guard { return &fenced{unfenced: unfenced{locker}} }

// UnfencedLease is Lease with fencing off. A holder that outlives its lease oversells.
func UnfencedLease(locker *lock.Locker) Guard { return unfenced{locker} }

type unfenced struct{ locker *lock.Locker }

func (u unfenced) Enter(session *store.Session) Section { return u.enter(session) }

func (u unfenced) enter(session *store.Session) *leaseSection {
	return &leaseSection{section: section{session: session, tokens: map[stock.LockKey]lock.Token{}}, locker: u.locker}
}

type leaseSection struct {
	section
	locker *lock.Locker
	leases []*lock.Lease
}

func (s *leaseSection) Lock(ctx context.Context, keys []stock.LockKey, timeout time.Duration) (missed []stock.LockKey, err error) {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.String()
	}
	lease, err := s.locker.Take(ctx, names, timeout)
	switch {
	case postgres.IsLockTimeout(err): // pg-lease's row, like a product's, can be held by a session that was cut off
		s.session.EndStalledSessions(ctx)
		return nil, store.ErrLockTimeout
	case errors.Is(err, lock.ErrLost): // our place in the lock's queue ran out
		return nil, store.ErrConflict
	case err != nil:
		return nil, fmt.Errorf("lock server: %w", err)
	}
	s.leases = append(s.leases, lease)
	for i, key := range keys {
		if token, won := lease.Tokens()[names[i]]; won {
			s.tokens[key] = token
		} else {
			missed = append(missed, key)
		}
	}
	return missed, nil
}

func (s *leaseSection) Release() {
	var releases sync.WaitGroup
	for _, lease := range s.leases {
		releases.Go(func() {
			if err := lease.Release(); err != nil {
				s.session.Log.Warn("releasing a lock failed; it is retried until it expires", "error", err)
			}
		})
	}
	releases.Wait()
}

type fenced struct {
	unfenced
	refusals refusals
}

func (f *fenced) Enter(session *store.Session) Section {
	return &fencedSection{f.enter(session), &f.refusals}
}

type fencedSection struct {
	*leaseSection
	refusals *refusals
}

func (s *fencedSection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	return s.readWith(ctx, q, s.claim)
}

func (s *fencedSection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	return s.commitExclusively(ctx, change, s.refusals, func(row *store.RowWrite, claimed store.RowState) {
		row.IfToken, row.IfVersion, row.IfRevision = store.Equals(claimed.Token), store.Equals(claimed.Version), store.Equals(claimed.Revision)
	})
}

// claim stores the leases' fencing tokens as it reads.
func (s *fencedSection) claim(ctx context.Context, q store.Query) (store.Reading, error) {
	fallback := s.refusals.useFallback(q.LockKeys)
	if fallback {
		s.session.Metrics.Fallbacks.Inc()
		s.session.Begin()
	}
	claims, resets := make(map[stock.LockKey]store.Claim, len(q.LockKeys)), map[stock.LockKey]bool{}
	s.refusals.update(q.LockKeys, func(key stock.LockKey, last *refusal) {
		// This lease was taken after the last refusal. If its token is still not above
		// the one that was stored then, the lock server's sequence has changed.
		if s.tokens[key] <= last.storedToken {
			resets[key] = true
		}
		claims[key], last.storedToken = store.Claim{Token: s.tokens[key], Forced: fallback || resets[key]}, 0
	})
	reading, err := s.session.Claim(ctx, q, claims)
	if err != nil {
		return reading, err
	}
	var unclaimed []stock.LockKey
	for _, key := range q.LockKeys {
		if !reading.Locked[key] {
			unclaimed = append(unclaimed, key)
		} else if resets[key] {
			s.session.Metrics.TokenResets.Inc()
			s.session.Log.Warn("token reset: the lock server's sequence has changed", "lock", key.String(), "token", s.tokens[key])
		}
		s.trace(&reading, key, telemetry.Step{Event: "claim", Reset: resets[key]}, 0)
	}
	return reading, s.dropRefused(ctx, reading, unclaimed)
}

// dropRefused tells the keys whose claim was refused from those that do not exist. The batch may not decide on the former.
func (s *fencedSection) dropRefused(ctx context.Context, reading store.Reading, unclaimed []stock.LockKey) error {
	if unclaimed == nil {
		return nil
	}
	stored, err := s.session.Read(ctx, store.Query{LockKeys: unclaimed})
	for key, fence := range stored.RowStates {
		delete(reading.Locked, key)
		if fence.Token < s.tokens[key] { // it was created just after the claim
			continue
		}
		s.refusals.update([]stock.LockKey{key}, func(_ stock.LockKey, r *refusal) { r.weight, r.storedToken = r.weight+refusedClaim, fence.Token })
		s.session.Metrics.RefusedClaims.Inc()
		s.trace(&stored, key, telemetry.Step{Event: "refusal", Refused: "claim"}, 0)
	}
	return err
}
