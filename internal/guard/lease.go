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
// The write is sent even if a lease has been lost, since only the database can know whether the write is safe.
func Lease(locker *lock.Locker) Guard { return &fencedLease{unfencedLease: unfencedLease{locker}} }

// UnfencedLease is Lease with fencing off. A holder that outlives its lease can oversell.
func UnfencedLease(locker *lock.Locker) Guard { return unfencedLease{locker} }

type unfencedLease struct{ locker *lock.Locker }

func (u unfencedLease) Enter(session *store.Session) Section { return u.enter(session) }

func (u unfencedLease) enter(session *store.Session) *leaseSection {
	return &leaseSection{
		baseSection: baseSection{session: session, tokens: map[stock.LockKey]lock.Token{}},
		locker:      u.locker,
	}
}

type leaseSection struct {
	baseSection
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

	lease, err := s.locker.AcquireMany(ctx, names, timeout)
	switch {
	case postgres.IsLockTimeout(err):
		// The strategy pg-lease stores its locks as rows. A session whose client has stalled or been partitioned
		// away can keep such a row locked, so those sessions are terminated.
		s.session.EndStalledSessions(ctx)
		return nil, store.ErrLockTimeout
	case errors.Is(err, lock.ErrLost):
		// This attempt's entry in the lock server's wait queue has expired, so the batch must be retried.
		return nil, store.ErrConflict
	case err != nil:
		return nil, fmt.Errorf("lock server: %w", err)
	}

	s.leases = append(s.leases, lease)
	for i, lockKey := range lockKeys {
		if token, acquired := lease.Tokens()[names[i]]; acquired {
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
				s.session.Log.Warn("releasing a lock failed; retrying until the lock expires", "error", err)
			}
		})
	}
	releases.Wait()
}

type fencedLease struct {
	unfencedLease
	refusals refusalHistory
}

func (f *fencedLease) Enter(session *store.Session) Section {
	return &fencedSection{f.enter(session), &f.refusals}
}

type fencedSection struct {
	*leaseSection
	refusals *refusalHistory
}

func (s *fencedSection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	return s.readWith(ctx, q, s.claim)
}

func (s *fencedSection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	return s.commitAndRecordRefusal(ctx, change, s.refusals, func(row *store.RowWrite, claimed store.RowState) {
		row.IfToken = store.MustEqual(claimed.Token)
		ifUnchanged(row, claimed)
	})
}

// claim reads the rows, and stores each lease's fencing token in its row. In a fallback, claim also begins the
// transaction that the write will commit.
func (s *fencedSection) claim(ctx context.Context, q store.Query) (store.ReadResult, error) {
	fallback := s.refusals.consumeFallback(q.LockKeys)
	if fallback {
		s.session.Metrics.Fallbacks.Inc()
		s.session.Begin()
	}

	claims, resets := s.claimsFor(q.LockKeys, fallback)
	result, err := s.session.Claim(ctx, q, claims)
	if err != nil {
		return result, err
	}

	var unclaimed []stock.LockKey
	for _, lockKey := range q.LockKeys {
		if !result.LockedRows[lockKey] { // The claim returned no row for this lock key.
			unclaimed = append(unclaimed, lockKey)
		} else if resets[lockKey] {
			s.session.Metrics.TokenResets.Inc()
			s.session.Log.Warn("token reset: the fencing tokens have started again, or come from another lock server",
				"lock", lockKey.String(), "token", s.tokens[lockKey])
		}
		s.trace(&result, lockKey, telemetry.TraceEntry{Event: "claim", Reset: resets[lockKey]}, 0)
	}
	return result, s.dropRefusedClaims(ctx, result, unclaimed)
}

// claimsFor returns the claim for each lock key, and the set of lock keys whose claim is a token reset. It clears the
// storedToken of each lock key's refusalRecord.
func (s *fencedSection) claimsFor(
	lockKeys []stock.LockKey, fallback bool,
) (map[stock.LockKey]store.Claim, map[stock.LockKey]bool) {
	claims := make(map[stock.LockKey]store.Claim, len(lockKeys))
	resets := map[stock.LockKey]bool{}
	s.refusals.update(lockKeys, func(lockKey stock.LockKey, entry *refusalRecord) {
		// This lease was acquired after the last refused claim, so its fencing token should be above the one that the
		// row had then. If it is not, the tokens have started again, for example because the lock server lost its data,
		// or they come from another lock server. The row would then refuse every claim, so this claim is forced.
		if s.tokens[lockKey] <= entry.storedToken {
			resets[lockKey] = true
		}
		claims[lockKey] = store.Claim{Token: s.tokens[lockKey], Forced: fallback || resets[lockKey]}
		entry.storedToken = 0
	})
	return claims, resets
}

// dropRefusedClaims handles the lock keys that the claim returned no row for. Either the row did not exist at the time
// of the claim, or it refused the claim. A row that exists is removed from result.LockedRows, so that its requests are
// retried instead of being answered "not found".
func (s *fencedSection) dropRefusedClaims(
	ctx context.Context, result store.ReadResult, unclaimed []stock.LockKey,
) error {
	if unclaimed == nil {
		return nil
	}
	stored, err := s.session.Read(ctx, store.Query{LockKeys: unclaimed})
	for lockKey, row := range stored.RowStates {
		delete(result.LockedRows, lockKey)
		if row.Token < s.tokens[lockKey] {
			continue // The row did not refuse the claim. It was created just after the claim.
		}
		s.refusals.update([]stock.LockKey{lockKey}, func(_ stock.LockKey, entry *refusalRecord) {
			entry.weight += refusedClaimWeight
			entry.storedToken = row.Token
		})
		s.session.Metrics.RefusedClaims.Inc()
		s.trace(&stored, lockKey, telemetry.TraceEntry{Event: "refusal", Refused: "claim"}, 0)
	}
	return err
}
