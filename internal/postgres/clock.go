package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
)

// ClockTolerance is how far the database's clock may be set back without shop noticing the change.
const ClockTolerance = 2 * time.Second

// WatchClock calls repair once at the start, and again whenever the database's clock has been set back, which it
// detects by comparison with this process's monotonic clock. If repair returns false, it is called again each second.
// WatchClock returns when ctx ends.
func WatchClock(ctx context.Context, pool *Pool, repair func(context.Context) bool) {
	var lastDBTime time.Time     // by the database's clock
	var lastResponseAt time.Time // by this process's clock
	needsRepair := true
	for ; ctx.Err() == nil; clock.Sleep(ctx, time.Second) {
		requestedAt := time.Now()
		dbTime, err := QueryOne(ctx, pool, pgx.RowTo[time.Time], `SELECT clock_timestamp()`)
		if err != nil {
			continue // The readiness probe reports an unreachable database.
		}

		// At least this much time has passed between the two queries.
		minElapsed := requestedAt.Sub(lastResponseAt)
		if dbTime.Sub(lastDBTime) < minElapsed-ClockTolerance {
			needsRepair = true
		}
		lastDBTime = dbTime
		lastResponseAt = time.Now()

		if needsRepair {
			needsRepair = !repair(ctx)
		}
	}
}
