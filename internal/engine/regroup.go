package engine

import (
	"context"
	"time"

	"shop/internal/clock"
)

// MoveRegroupedHoldings moves holdings to their product's new limit group, until ctx ends.
// Limits are enforced correctly without this work, which only keeps their checks quick.
func (e *Engine) MoveRegroupedHoldings(ctx context.Context) {
	const pollInterval = time.Second
	for ctx.Err() == nil {
		began := time.Now()
		moveCtx, cancel := context.WithTimeout(ctx, e.config.LockWait)
		found, err := e.store.MoveHoldings(moveCtx)
		cancel()
		e.logError(err)
		pause := pollInterval
		if err == nil && found {
			// More holdings may remain. Pausing for as long as the move took keeps the work from slowing sales much.
			pause = time.Since(began)
		}
		clock.Sleep(ctx, pause)
	}
}
