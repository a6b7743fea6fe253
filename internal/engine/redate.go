package engine

import (
	"context"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

// RedateReservations restarts the reservations whose creation time is in the future, which would otherwise last too
// long. Such reservations exist after the database's clock has been set back. RedateReservations returns true if none
// remains.
func (e *Engine) RedateReservations(ctx context.Context) bool {
	for {
		readCtx, cancel := context.WithTimeout(ctx, e.config.LockWait)
		found, err := e.store.FutureDatedOrders(readCtx, sweepPageSize)
		cancel()
		if err != nil || len(found) == 0 {
			return err == nil
		}

		// These requests use the class Expiry, so that they go first and count toward neither QueueMax nor BatchMax.
		var calls []*call
		for id, lockKeys := range found {
			calls = append(calls, e.queue.add(order.Redate(id), batch.Expiry, stock.SortLockKeys(lockKeys)))
		}
		waitCtx, cancel := context.WithTimeout(ctx, e.config.LockWait)
		redated := 0
		for _, c := range calls {
			if e.queue.wait(waitCtx, c).NeedsCommit {
				redated++
			}
		}
		cancel()
		if redated == 0 {
			return false
		}
		e.store.Log.Warn("the database's clock was set back; reservations dated in the future were restarted from now",
			"count", redated)
	}
}
