package guard

import (
	"context"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// A racingSection takes no lock, so another writer may come between its read and its write.
// Such a strategy expects to lose races. A loss is counted and traced as a conflict, never as a fencing refusal.
type racingSection struct {
	section
	losses *refusals
}

func enterRace(session *store.Session, losses *refusals) racingSection {
	return racingSection{section: section{session: session}, losses: losses}
}

// Read takes row locks if one of the lock keys has lost too many races, so that no writer loses for ever.
func (s *racingSection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	if s.losses.useFallback(q.LockKeys) {
		return s.readWith(ctx, q, s.session.ReadForUpdate)
	}
	return s.readWith(ctx, q, s.session.Read)
}

// race commits the write if its conditions still hold.
// Otherwise race returns the lock keys that another writer changed.
func (s *racingSection) race(
	ctx context.Context, w store.Write, check conditions,
) (written []store.WrittenProduct, lost []stock.LockKey, err error) {
	written, lost, err = s.commit(ctx, w, check, "conflict")
	if len(lost) > 0 {
		s.session.Metrics.Conflicts.Inc()
	}
	return written, lost, err
}
