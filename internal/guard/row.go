package guard

import (
	"context"
	"time"

	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// Row returns a Guard that locks rows with SELECT FOR UPDATE in the writing transaction.
// Nobody else can write a locked row, so the write checks nothing.
// If a holder freezes, PostgreSQL ends the holder's session after a timeout, which releases the locks.
func Row() Guard { return row{} }

type row struct{}

func (row) Enter(session *store.Session) Section { return &rowSection{baseSection{session: session}} }

type rowSection struct{ baseSection }

func (s *rowSection) Lock(
	ctx context.Context, lockKeys []stock.LockKey, timeout time.Duration,
) ([]stock.LockKey, error) {
	return s.session.Lock(ctx, store.RowLock, lockKeys, timeout)
}

func (s *rowSection) Read(ctx context.Context, q store.Query) (order.Snapshot, error) {
	return s.readWith(ctx, q, s.session.ReadForUpdate)
}
