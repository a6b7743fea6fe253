package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
)

// ClockSlack is how far the database's clock may step back without being noticed.
const ClockSlack = 2 * time.Second

// WatchClock calls repair at the start, and whenever the database's clock has lost time against this process's
// monotonic clock. It calls repair again each second until repair returns true. It returns when ctx ends.
func WatchClock(ctx context.Context, pool *Pool, repair func(context.Context) bool) {
	var lastReading time.Time  // by the database's clock
	var lastAnswered time.Time // by this process's clock
	needsRepair := true
	for ; ctx.Err() == nil; clock.Sleep(ctx, time.Second) {
		asked := time.Now()
		reading, err := One(ctx, pool, pgx.RowTo[time.Time], `SELECT clock_timestamp()`)
		if err != nil {
			continue // the readiness probe reports it
		}

		leastElapsed := asked.Sub(lastAnswered)
		if reading.Sub(lastReading) < leastElapsed-ClockSlack {
			needsRepair = true
		}
		lastReading = reading
		lastAnswered = time.Now()

		if needsRepair {
			needsRepair = !repair(ctx)
		}
	}
}
