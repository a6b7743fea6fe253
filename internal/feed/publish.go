package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

const (
	// writesPerRound bounds the writes that one round publishes, and so its time.
	writesPerRound = 200
	// indexSpan is how many events are indexed at once. event_index has one row for each product in such a span.
	// A row for each item of each order would slow sales.
	indexSpan = 20_000
)

// lockPublisherSQL waits for other publishers.
// It reads a table so that EndStalledSessions can find a publisher that is cut off.
const lockPublisherSQL = `
	SELECT pg_advisory_xact_lock(hashtextextended('publisher', id))
	FROM (SELECT tableoid::bigint AS id FROM event_index_end ORDER BY position DESC LIMIT 1) e`

// pendingSQL lists the ranges of ids in which a write may be unpublished.
const pendingSQL = `SELECT * FROM event_pending WHERE round = (SELECT max(round) FROM event_pending)`

// numberSQL gives positions to the first unpublished writes, and splits the pending ranges at their ids.
// If there is no such write, it writes nothing. A horizon in the future is from another server, before a restore.
const numberSQL = `
	WITH pending AS MATERIALIZED (
		SELECT p.*, horizon NOT BETWEEN txid_snapshot_xmin(snapshot) AND txid_snapshot_xmax(snapshot) AS settled
		FROM (` + pendingSQL + `) p, txid_current_snapshot() AS snapshot
	), taken AS MATERIALIZED (
		SELECT from_id, id, at, length FROM pending, LATERAL (
			SELECT id, at, cardinality(events) AS length FROM event_writes
			WHERE id >= from_id AND id < before_id ORDER BY id LIMIT @most
		) w
		ORDER BY id LIMIT @most
	), outcome AS MATERIALIZED (
		SELECT count(*) > 0 AS found, count(*) = @most AS behind FROM taken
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
		WHERE found AND from_id < before_id AND (behind OR settled IS NOT TRUE)
	)
	SELECT behind FROM outcome`

// namingSQL has the products that each batch names. OFFSET 0 makes it look up the batches' writes one by one.
const namingSQL = `
	SELECT position, skus FROM event_batches, LATERAL (SELECT skus FROM event_writes WHERE id = write_id OFFSET 0) w`

// indexSQL adds the next span to event_index. It does nothing until a whole span lies past the index's end.
const indexSQL = `
	WITH span AS MATERIALIZED (
		SELECT after, (SELECT min(position) FROM event_batches WHERE position >= after + @span) AS last
		FROM (SELECT max(position) AS after FROM event_index_end) e
	), indexed AS (
		INSERT INTO event_index (sku, position, positions)
		SELECT sku, max(position), array_agg(position ORDER BY position)
		FROM (` + namingSQL + `) b, unnest(skus) AS sku
		WHERE position > (SELECT after FROM span) AND position <= (SELECT last FROM span)
		GROUP BY sku
	)
	UPDATE event_index_end SET position = (SELECT last FROM span)
	WHERE position = (SELECT after FROM span WHERE last IS NOT NULL)`

// endSQL finds the last event. If that event is new, another publisher may have committed it without the synchronous
// standby. So this transaction then writes to the WAL.
// Its commit therefore waits until the standby has all earlier commits.
const endSQL = `
	SELECT position, at, CASE WHEN position <> @known THEN pg_logical_emit_message(true, 'shop', '')::text END
	FROM (SELECT position, at FROM event_batches ORDER BY position DESC LIMIT 1) last`

// skusSQL lists the products that recent events name.
const skusSQL = `
	SELECT DISTINCT unnest(skus) FROM (` + namingSQL + `) b
	WHERE position > @known AND position <= @known::bigint + @span`

// prunedSQL says whether any event after @known has been pruned.
const prunedSQL = `
	SELECT coalesce(
		(SELECT position - length > @known FROM event_batches WHERE position > @known ORDER BY position LIMIT 1),
		false)`

// publish runs one round, as one transaction in one round trip. So an instance that freezes holds no lock.
// known is the end that the last round found. withSKUs asks which products the events since then name.
func (f *Feed) publish(ctx context.Context, known Cursor, withSKUs bool) round {
	var r round
	var pruned bool
	var b pgx.Batch
	queueNumbering(&b, &r.behind)
	b.Queue(indexSQL, pgx.NamedArgs{"span": indexSpan})
	b.Queue(endSQL, pgx.NamedArgs{"known": known.Position}).Query(func(rows pgx.Rows) (err error) {
		if rows.Next() {
			var at time.Time
			err = rows.Scan(&r.end.Position, &at, nil)
			r.end.Micros = at.UnixMicro()
		}
		return err
	})
	if withSKUs {
		r.skus = map[string]bool{}
		b.Queue(skusSQL, pgx.NamedArgs{"known": known.Position, "span": indexSpan}).Query(func(rows pgx.Rows) error {
			var sku string
			_, err := pgx.ForEachRow(rows, []any{&sku}, func() error {
				r.skus[sku] = true
				return nil
			})
			return err
		})
		b.Queue(prunedSQL, pgx.NamedArgs{"known": known.Position}).
			QueryRow(func(row pgx.Row) error { return row.Scan(&pruned) })
	}
	if err := f.publisher.Send(ctx, &b); err != nil {
		if postgres.IsLockTimeout(err) {
			_, _ = postgres.EndStalledSessions(ctx, f.publisher, timeout) // the next round shows whether it helped
		}
		return round{end: known, err: fmt.Errorf("PostgreSQL: %w", err)}
	}

	r.start = known
	if pruned || r.end.Position > known.Position+indexSpan {
		r.skus = nil // the set is incomplete
	}
	return r
}

// queueNumbering publishes some writes. behind is set if there may be more.
func queueNumbering(b *pgx.Batch, behind *bool) {
	b.Queue(lockPublisherSQL)
	b.Queue(numberSQL, pgx.NamedArgs{"most": writesPerRound}).
		QueryRow(func(row pgx.Row) error { return row.Scan(behind) })
}
