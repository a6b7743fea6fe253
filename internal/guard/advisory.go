package guard

import (
	"context"
	"time"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// Advisory takes advisory locks in the writing transaction.
// Other strategies ignore advisory locks, so the write checks that no row's version has changed since the read.
func Advisory() Guard { return &advisory{} }

type advisory struct{ refusals refusalHistory }

func (a *advisory) Enter(session *store.Session) Section {
	return &advisorySection{baseSection: baseSection{session: session}, refusals: &a.refusals}
}

type advisorySection struct {
	baseSection
	refusals *refusalHistory
}

func (s *advisorySection) Lock(
	ctx context.Context, lockKeys []stock.LockKey, timeout time.Duration,
) ([]stock.LockKey, error) {
	return s.session.Lock(ctx, store.AdvisoryLock, lockKeys, timeout)
}

func (s *advisorySection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	read := s.session.Read
	if s.refusals.consumeFallback(q.LockKeys) {
		s.session.Metrics.Fallbacks.Inc()
		read = s.session.ReadForUpdate
	}
	return s.readWith(ctx, q, read)
}

func (s *advisorySection) Write(ctx context.Context, change *order.Change) ([]store.WrittenProduct, error) {
	return s.commitAndRecordRefusal(ctx, change, s.refusals, ifUnchanged)
}
