package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// endStalledSQL ends and counts shop's sessions that hold a lock on one of the tables in $3, and have waited for their
// client for longer than $1. It also ends such a session if its state_change is more than $2 in the future. That
// session has been waiting since before the clock was set back. Setting the clock back also delays the server's own
// timeouts.
const endStalledSQL = `
	WITH stalled AS MATERIALIZED (
		SELECT pid FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND application_name ~ '^shop( |$)'
		  AND wait_event_type = 'Client'
		  AND clock_timestamp() - state_change NOT BETWEEN -$2::interval AND $1::interval
		  AND pid IN (SELECT pid FROM pg_locks WHERE granted AND relation = ANY ($3::text::oid[])))
	SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM stalled`

// EndStalledSessions terminates shop's database sessions that have been waiting for their client for longer than ttl,
// and hold a lock on any of the tables "products", "regrouped_products", "event_index_end" and "locks". PostgreSQL's
// own timeouts are not enough: if a client becomes unreachable in the middle of a pipeline, neither the idle timeout
// nor the statement timeout releases its row locks.
//
// A session belongs to the role that logged in. Under ALTER ROLE … SET role, shop acts as a second role, which may
// neither see nor terminate the session. So the tables are looked up as the second role, and the sessions are
// terminated as the role that logged in.
func EndStalledSessions(ctx context.Context, pool *Pool, ttl time.Duration) (ended int, err error) {
	tables, err := QueryOne(ctx, pool, pgx.RowTo[string],
		`SELECT '{products, regrouped_products, event_index_end, locks}'::regclass[]::oid[]::text`)
	if err != nil {
		return 0, err
	}
	var b pgx.Batch
	b.Queue(`SELECT set_config('role', 'none', true)`)
	b.Queue(endStalledSQL, ttl, ClockTolerance, tables).QueryRow(func(row pgx.Row) error { return row.Scan(&ended) })
	err = pool.Send(ctx, &b)
	return ended, err
}
