package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// endStalledSQL also ends a session whose state_change is in the future. Such a session has waited since before the
// clock was put back. Putting the clock back delays the server's own timeouts too.
const endStalledSQL = `
	WITH stalled AS MATERIALIZED (
		SELECT pid FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND application_name ~ '^shop( |$)'
		  AND wait_event_type = 'Client'
		  AND clock_timestamp() - state_change NOT BETWEEN -$2::interval AND $1::interval
		  AND pid IN (SELECT pid FROM pg_locks WHERE granted AND relation = ANY ($3::text::oid[])))
	SELECT count(*) FILTER (WHERE pg_terminate_backend(pid)) FROM stalled`

// EndStalledSessions ends this service's sessions that hold its tables and have
// waited on their client for ttl. A client cut off in the middle of a pipeline
// keeps its row locks past both the idle and the statement timeout.
//
// A session belongs to the role that logged in. Under ALTER ROLE … SET role, shop acts as a second role, which may
// neither see nor end the session. So the tables are looked up as the second role, and the sessions are ended
// as the role that logged in.
func EndStalledSessions(ctx context.Context, pool *Pool, ttl time.Duration) (ended int, err error) {
	tables, err := One(ctx, pool, pgx.RowTo[string],
		`SELECT '{products, regrouped_products, event_index_end, locks}'::regclass[]::oid[]::text`)
	if err != nil {
		return 0, err
	}
	var b pgx.Batch
	b.Queue(`SELECT set_config('role', 'none', true)`)
	b.Queue(endStalledSQL, ttl, ClockSlack, tables).QueryRow(func(row pgx.Row) error { return row.Scan(&ended) })
	err = pool.Send(ctx, &b)
	return ended, err
}
