package guard

import (
	"context"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// A racingSection takes no lock, so another writer may commit between its read and its write. That is normal for such a
// strategy, so a lost race is counted and traced as a conflict, and not as a refusal by the fencing check.
type racingSection struct {
	baseSection
	lostRaces *refusalHistory
}

func newRacingSection(session *store.Session, lostRaces *refusalHistory) racingSection {
	return racingSection{baseSection: baseSection{session: session}, lostRaces: lostRaces}
}

// Read takes row locks if one of the lock keys has lost too many races, so that no writer starves. Such a read is
// triggered in the same way as a fallback, but it is normal, and the metrics do not count it as one.
func (s *racingSection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	if s.lostRaces.consumeFallback(q.LockKeys) {
		return s.readWith(ctx, q, s.session.ReadForUpdate)
	}
	return s.readWith(ctx, q, s.session.Read)
}

// commitUnlessConflict commits the write if its preconditions still hold. Otherwise it returns, in lost, the lock keys
// whose rows another writer has changed.
func (s *racingSection) commitUnlessConflict(
	ctx context.Context, w store.Write, setConditions conditionSetter,
) (written []store.WrittenProduct, lost []stock.LockKey, err error) {
	written, lost, err = s.commit(ctx, w, setConditions, "conflict")
	if len(lost) > 0 {
		s.session.Metrics.Conflicts.Inc()
	}
	return written, lost, err
}
