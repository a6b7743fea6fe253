package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// EndStalledSessions ends this service's sessions that hold its tables and have
// waited on their client for ttl. A client cut off in the middle of a pipeline
// keeps its row locks past both the idle and the statement timeout.
func EndStalledSessions(ctx context.Context, pool *Pool, ttl time.Duration) (ended int, err error) {
	return One(ctx, pool, pgx.RowTo[int], `
		WITH stalled AS MATERIALIZED (
			SELECT pid FROM pg_stat_activity
			WHERE datname = current_database() AND usename = current_user AND application_name ~ '^shop( |$)'
			  AND wait_event_type = 'Client' AND state_change < clock_timestamp() - $1::interval
			  AND pid IN (SELECT pid FROM pg_locks WHERE granted AND relation IN ('products'::regclass, 'event_index_end'::regclass, 'locks'::regclass)))
		SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM stalled`, ttl)
}
