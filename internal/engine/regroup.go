package engine

import (
	"context"
	"time"

	"shop/internal/clock"
)

// MoveRegroupedHoldings moves holdings to their product's new limit group, until ctx ends.
// Limits are enforced correctly without this work, which only keeps their checks quick.
func (e *Engine) MoveRegroupedHoldings(ctx context.Context) {
	const lookEvery = time.Second
	for ctx.Err() == nil {
		began := time.Now()
		moving, cancel := context.WithTimeout(ctx, e.config.LockWait)
		found, err := e.store.MoveHoldings(moving)
		cancel()
		pause := lookEvery
		if e.ClientError(err) == nil && found {
			pause = time.Since(began) // Pausing for as long as the move took leaves half the time to sales.
		}
		clock.Sleep(ctx, pause)
	}
}
