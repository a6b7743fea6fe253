package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

const (
	// writesPerRound limits the writes that one round publishes, which keeps each round short.
	writesPerRound = 200
	// indexSpan is roughly how many consecutive events are added to event_index at once. That table finds events by
	// SKU, and has one row for each product in each span. A row for each line of each order would slow sales.
	indexSpan = 20_000
)

// lockPublisherSQL acquires the lock that lets only one publisher run at a time. It reads event_index_end because
// postgres.EndStalledSessions recognizes a stalled publisher by its lock on that table.
const lockPublisherSQL = `
	SELECT pg_advisory_xact_lock(hashtextextended('publisher', id))
	FROM (SELECT tableoid::bigint AS id FROM event_index_end ORDER BY position DESC LIMIT 1) e`

// pendingRangesSQL lists the ranges of ids in which a write may be unpublished.
const pendingRangesSQL = `SELECT * FROM event_pending WHERE round = (SELECT max(round) FROM event_pending)`

// assignPositionsSQL publishes up to @limit writes, and returns whether it reached that limit. If there is no
// unpublished write, it changes nothing. These are its main CTEs:
//   - pending lists the pending ranges. A range is settled if every transaction up to its horizon has ended. A horizon
//     in the future also counts as settled, since it is another server's transaction id, restored from a dump.
//   - taken selects the writes to publish, and numbered inserts their batches.
//   - ends and parts split the pending ranges at the ids of those writes.
//   - replaced deletes the old ranges, and kept inserts the new ones. kept omits empty ranges, and also settled ranges
//     unless the limit may have left writes in them.
const assignPositionsSQL = `
	WITH pending AS MATERIALIZED (
		SELECT p.*, horizon NOT BETWEEN txid_snapshot_xmin(snapshot) AND txid_snapshot_xmax(snapshot) AS settled
		FROM (` + pendingRangesSQL + `) p, txid_current_snapshot() AS snapshot
	), taken AS MATERIALIZED (
		SELECT from_id, id, at, length FROM pending, LATERAL (
			SELECT id, at, cardinality(events) AS length FROM event_writes
			WHERE id >= from_id AND id < before_id ORDER BY id LIMIT @limit
		) w
		ORDER BY id LIMIT @limit
	), outcome AS MATERIALIZED (
		SELECT count(*) > 0 AS found, count(*) = @limit AS has_backlog FROM taken
	), numbered AS (
		INSERT INTO event_batches (position, at, write_id, length)
		SELECT (SELECT coalesce(max(position), 0) FROM event_batches) + sum(length) OVER (ORDER BY id), at, id, length
		FROM taken
	), ends AS (
		SELECT round, from_id, id AS before_id, coalesce(horizon, txid_current()) AS horizon, settled
		FROM taken JOIN pending USING (from_id)
		UNION ALL
		SELECT round, from_id, before_id, horizon, settled FROM pending
	), parts AS (
		SELECT round, coalesce(lag(before_id) OVER (PARTITION BY from_id ORDER BY before_id) + 1, from_id) AS from_id,
		       before_id, horizon, settled
		FROM ends
	), replaced AS (
		DELETE FROM event_pending WHERE round = (SELECT max(round) FROM pending) AND (SELECT found FROM outcome)
	), kept AS (
		INSERT INTO event_pending (round, from_id, before_id, horizon)
		SELECT round + 1, from_id, before_id, horizon FROM parts, outcome
		WHERE found AND from_id < before_id AND (has_backlog OR settled IS NOT TRUE)
	)
	SELECT has_backlog FROM outcome`

// batchSKUsSQL lists the SKUs of each batch. OFFSET 0 forces an index lookup for each batch's write.
const batchSKUsSQL = `
	SELECT position, skus FROM event_batches, LATERAL (SELECT skus FROM event_writes WHERE id = write_id OFFSET 0) w`

// indexNextSpanSQL adds the next span to event_index. It does nothing until a whole span lies past the index's end.
const indexNextSpanSQL = `
	WITH span AS MATERIALIZED (
		SELECT after, (SELECT min(position) FROM event_batches WHERE position >= after + @span) AS last
		FROM (SELECT max(position) AS after FROM event_index_end) e
	), indexed AS (
		INSERT INTO event_index (sku, position, positions)
		SELECT sku, max(position), array_agg(position ORDER BY position)
		FROM (` + batchSKUsSQL + `) b, unnest(skus) AS sku
		WHERE position > (SELECT after FROM span) AND position <= (SELECT last FROM span)
		GROUP BY sku
	)
	UPDATE event_index_end SET position = (SELECT last FROM span)
	WHERE position = (SELECT after FROM span WHERE last IS NOT NULL)`

// lastEventSQL returns the position and time of the last event. Here and in the next two statements, @known is the
// position of the last event that the previous round of this instance found.
//
// Readers must not see an event that a failover could lose. If the last event is new to this instance, another
// publisher may have committed it without waiting for the synchronous standby. So the statement then writes an empty
// message to the WAL, which makes this transaction's commit wait until the standby has all earlier commits.
const lastEventSQL = `
	SELECT position, at, CASE WHEN position <> @known THEN pg_logical_emit_message(true, 'shop', '')::text END
	FROM (SELECT position, at FROM event_batches ORDER BY position DESC LIMIT 1) last`

// recentSKUsSQL lists the SKUs in the batches after @known, up to @span positions further.
const recentSKUsSQL = `
	SELECT DISTINCT unnest(skus) FROM (` + batchSKUsSQL + `) b
	WHERE position > @known AND position <= @known::bigint + @span`

// isPrunedSQL says whether any event after @known has been pruned.
const isPrunedSQL = `
	SELECT coalesce(
		(SELECT position - length > @known FROM event_batches WHERE position > @known ORDER BY position LIMIT 1),
		false)`

// publish runs one round. The round is a single round trip, so an instance that freezes cannot keep the publisher's
// lock. known is the end that the previous round found. If withSKUs is set, publish also fills round.skus.
func (f *Feed) publish(ctx context.Context, known Cursor, withSKUs bool) round {
	var r round
	var pruned bool
	var b pgx.Batch
	queueAssignPositions(&b, &r.hasBacklog)
	b.Queue(indexNextSpanSQL, pgx.NamedArgs{"span": indexSpan})
	b.Queue(lastEventSQL, pgx.NamedArgs{"known": known.Position}).Query(func(rows pgx.Rows) (err error) {
		if rows.Next() {
			var at time.Time
			err = rows.Scan(&r.end.Position, &at, nil)
			r.end.UnixMicro = at.UnixMicro()
		}
		return err
	})
	if withSKUs {
		r.skus = map[string]bool{}
		args := pgx.NamedArgs{"known": known.Position, "span": indexSpan}
		b.Queue(recentSKUsSQL, args).Query(func(rows pgx.Rows) error {
			var sku string
			_, err := pgx.ForEachRow(rows, []any{&sku}, func() error {
				r.skus[sku] = true
				return nil
			})
			return err
		})
		b.Queue(isPrunedSQL, pgx.NamedArgs{"known": known.Position}).
			QueryRow(func(row pgx.Row) error { return row.Scan(&pruned) })
	}
	if err := f.publisherPool.Send(ctx, &b); err != nil {
		if postgres.IsLockTimeout(err) {
			// The lock's holder may have stalled. If its session cannot be ended, the next round times out and tries
			// again.
			_, _ = postgres.EndStalledSessions(ctx, f.publisherPool, queryTimeout)
		}
		return round{end: known, err: fmt.Errorf("PostgreSQL: %w", err)}
	}

	r.start = known
	if pruned || r.end.Position > known.Position+indexSpan {
		r.skus = nil // recentSKUsSQL has not seen all the events since known.
	}
	return r
}

// queueAssignPositions queues the statements that publish up to writesPerRound writes. Sending b sets *hasBacklog
// if more writes may be unpublished.
func queueAssignPositions(b *pgx.Batch, hasBacklog *bool) {
	b.Queue(lockPublisherSQL)
	b.Queue(assignPositionsSQL, pgx.NamedArgs{"limit": writesPerRound}).
		QueryRow(func(row pgx.Row) error { return row.Scan(hasBacklog) })
}
