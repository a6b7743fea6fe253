package engine

import (
	"context"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

// RedateReservations keeps reservations from lasting too long after the database's clock was put back.
// The result is true if no reservation with a date in the future remains.
func (e *Engine) RedateReservations(ctx context.Context) bool {
	for {
		reading, cancel := context.WithTimeout(ctx, e.config.LockWait)
		found, err := e.store.FutureDatedOrders(reading, sweepPage)
		cancel()
		if err != nil || len(found) == 0 {
			return err == nil
		}

		var calls []*call
		for id, lockKeys := range found {
			calls = append(calls, e.queue.add(order.Redate(id), batch.Expiry, stock.SortLockKeys(lockKeys), true))
		}
		waiting, cancel := context.WithTimeout(ctx, e.config.LockWait)
		redated := 0
		for _, c := range calls {
			if e.queue.wait(waiting, c).NeedsCommit {
				redated++
			}
		}
		cancel()
		if redated == 0 {
			return false
		}
		e.store.Log.Warn("the database's clock was put back; reservations from before that now run from the present",
			"count", redated)
	}
}
