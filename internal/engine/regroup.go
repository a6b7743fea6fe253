package engine

import (
	"context"
	"time"

	"shop/internal/clock"
)

// MoveRegroupedHoldings moves holdings to their product's new limit group until ctx ends. Limits are right without it:
// it only keeps their checks quick.
func (e *Engine) MoveRegroupedHoldings(ctx context.Context) {
	const lookEvery = time.Second
	for ctx.Err() == nil {
		began := time.Now()
		moving, cancel := context.WithTimeout(ctx, e.config.LockWait)
		found, err := e.store.MoveHoldings(moving)
		cancel()
		pause := lookEvery
		if e.ClientError(err) == nil && found {
			pause = time.Since(began) // sales get at least half of the processor that this would take
		}
		clock.Sleep(ctx, pause)
	}
}
