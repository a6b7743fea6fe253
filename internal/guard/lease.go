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

// Lease uses locks that can expire, with fencing.
// The holder's read is a claim, which stores the fencing token in each row.
// The write checks that each row's fencing token and version are unchanged since the claim.
//
// The write goes ahead even if a lease is lost. Only the database can know whether the write is safe.
func Lease(locker *lock.Locker) Guard { return &fenced{unfenced: unfenced{locker}} }

// UnfencedLease is Lease with fencing off. A holder that outlives its lease can oversell.
func UnfencedLease(locker *lock.Locker) Guard { return unfenced{locker} }

type unfenced struct{ locker *lock.Locker }

func (u unfenced) Enter(session *store.Session) Section { return u.enter(session) }

func (u unfenced) enter(session *store.Session) *leaseSection {
	return &leaseSection{
		section: section{session: session, tokens: map[stock.LockKey]lock.Token{}},
		locker:  u.locker,
	}
}

type leaseSection struct {
	section
	locker *lock.Locker
	leases []*lock.Lease
}

func (s *leaseSection) Lock(
	ctx context.Context, lockKeys []stock.LockKey, timeout time.Duration,
) (missed []stock.LockKey, err error) {
	names := make([]string, len(lockKeys))
	for i, lockKey := range lockKeys {
		names[i] = lockKey.String()
	}

	lease, err := s.locker.Take(ctx, names, timeout)
	switch {
	case postgres.IsLockTimeout(err):
		// A session that was cut off can hold the row lock on pg-lease's row, just as on a product's row.
		s.session.EndStalledSessions(ctx)
		return nil, store.ErrLockTimeout
	case errors.Is(err, lock.ErrLost):
		// This attempt's place in the lock's queue has expired.
		return nil, store.ErrConflict
	case err != nil:
		return nil, fmt.Errorf("lock server: %w", err)
	}

	s.leases = append(s.leases, lease)
	for i, lockKey := range lockKeys {
		if token, won := lease.Tokens()[names[i]]; won {
			s.tokens[lockKey] = token
		} else {
			missed = append(missed, lockKey)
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
		row.IfToken = store.Equals(claimed.Token)
		ifUnchanged(row, claimed)
	})
}

// claim stores the leases' fencing tokens as it reads.
func (s *fencedSection) claim(ctx context.Context, q store.Query) (store.Reading, error) {
	fallback := s.refusals.useFallback(q.LockKeys)
	if fallback {
		s.session.Metrics.Fallbacks.Inc()
		s.session.Begin()
	}

	claims, resets := s.claimsFor(q.LockKeys, fallback)
	reading, err := s.session.Claim(ctx, q, claims)
	if err != nil {
		return reading, err
	}

	var unclaimed []stock.LockKey
	for _, lockKey := range q.LockKeys {
		if !reading.Locked[lockKey] {
			unclaimed = append(unclaimed, lockKey)
		} else if resets[lockKey] {
			s.session.Metrics.TokenResets.Inc()
			s.session.Log.Warn("token reset: the lock server's sequence has changed",
				"lock", lockKey.String(), "token", s.tokens[lockKey])
		}
		s.trace(&reading, lockKey, telemetry.Step{Event: "claim", Reset: resets[lockKey]}, 0)
	}
	return reading, s.dropRefused(ctx, reading, unclaimed)
}

// claimsFor returns the claim for each lock key, and the set of those claims that are token resets.
func (s *fencedSection) claimsFor(
	lockKeys []stock.LockKey, fallback bool,
) (map[stock.LockKey]store.Claim, map[stock.LockKey]bool) {
	claims := make(map[stock.LockKey]store.Claim, len(lockKeys))
	resets := map[stock.LockKey]bool{}
	s.refusals.update(lockKeys, func(lockKey stock.LockKey, last *refusal) {
		// This lease was taken after the last refusal. If its token is still not above
		// the token that was stored then, the lock server's sequence has changed.
		if s.tokens[lockKey] <= last.storedToken {
			resets[lockKey] = true
		}
		claims[lockKey] = store.Claim{Token: s.tokens[lockKey], Forced: fallback || resets[lockKey]}
		last.storedToken = 0
	})
	return claims, resets
}

// dropRefused finds out whether each unclaimed row refused the claim, or does not exist.
// The rows that exist are removed from reading.Locked, so that the batch decides nothing about those rows.
func (s *fencedSection) dropRefused(ctx context.Context, reading store.Reading, unclaimed []stock.LockKey) error {
	if unclaimed == nil {
		return nil
	}
	stored, err := s.session.Read(ctx, store.Query{LockKeys: unclaimed})
	for lockKey, row := range stored.RowStates {
		delete(reading.Locked, lockKey)
		if row.Token < s.tokens[lockKey] {
			continue // The row refused nothing: it was created just after the claim.
		}
		s.refusals.update([]stock.LockKey{lockKey}, func(_ stock.LockKey, entry *refusal) {
			entry.weight += refusedClaim
			entry.storedToken = row.Token
		})
		s.session.Metrics.RefusedClaims.Inc()
		s.trace(&stored, lockKey, telemetry.Step{Event: "refusal", Refused: "claim"}, 0)
	}
	return err
}
