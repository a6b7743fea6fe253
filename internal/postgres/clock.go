package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
)

// ClockSlack is how far the database's clock may step back unheeded.
const ClockSlack = 2 * time.Second

// WatchClock calls repair at the start, and whenever the database's clock has lost time against ours, which never
// steps. It calls it again each second until it returns true, and watches until ctx ends.
func WatchClock(ctx context.Context, pool *Pool, repair func(context.Context) bool) {
	var last time.Time // by the database's clock
	var lastAt time.Time
	for suspect := true; ctx.Err() == nil; clock.Sleep(ctx, time.Second) {
		asked := time.Now()
		now, err := One(ctx, pool, pgx.RowTo[time.Time], `SELECT clock_timestamp()`)
		if err != nil {
			continue // the readiness probe reports it
		}
		// From the last answer to this question is the least that can have passed between the two readings.
		suspect = suspect || now.Sub(last) < asked.Sub(lastAt)-ClockSlack
		last, lastAt = now, time.Now()
		if suspect {
			suspect = !repair(ctx)
		}
	}
}
