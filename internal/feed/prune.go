package feed

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
)

// A prune removes events from the beginning of the feed, and stops at the first event that is not older than the given
// time, so the remaining events have no gaps. The last pruned batch is kept as a row without events. Its position lets
// the numbering continue, and its time lets a cursor that points at it still be validated.

// pruneSQL removes one page of old batches, with their writes and their rows in event_index. It finds those rows
// through the SKUs of the removed writes, so it does not scan event_index. If a publisher is indexing the same batches
// concurrently, its new rows remain. That is harmless, because readers skip them.
const pruneSQL = `
	WITH page AS MATERIALIZED (
		SELECT * FROM event_batches
		WHERE position > $1::text::bigint
		  AND position <= (SELECT min(position) FROM event_batches WHERE position > $1::text::bigint) + 20000
		ORDER BY position LIMIT 2000
	), old AS MATERIALIZED (
		SELECT * FROM page
		WHERE position < ALL (SELECT position FROM page WHERE at >= $2::timestamptz ORDER BY position LIMIT 1)
	), cut AS MATERIALIZED (
		SELECT max(position) AS last, coalesce(sum(length), 0) AS events FROM old
	), removed AS (
		DELETE FROM event_batches WHERE position >= $1::text::bigint AND position < (SELECT last FROM cut)
	), emptied AS (
		UPDATE event_batches SET write_id = NULL, length = 0 WHERE position = (SELECT last FROM cut)
	), writes AS (
		DELETE FROM event_writes WHERE id = ANY (ARRAY(SELECT write_id FROM old)) RETURNING skus
	), unindexed AS (
		DELETE FROM event_index WHERE sku = ANY (ARRAY(SELECT DISTINCT unnest(skus) FROM writes))
		AND position > $1::text::bigint AND position <= (SELECT last FROM cut)
	)
	SELECT last::text, events FROM cut`

// PrunePasses returns the deletions that remove the events older than before. They remove only published events, so
// call PublishAll first.
func PrunePasses(before time.Time) []postgres.PagedDelete {
	return []postgres.PagedDelete{{Label: "events", SQL: pruneSQL, Start: "0", Args: []any{before}}}
}

// PublishAll publishes every committed write, so that a prune finds every event even if no instance is running.
func PublishAll(ctx context.Context, pool *postgres.Pool) error {
	hasBacklog := true
	for hasBacklog {
		var b pgx.Batch
		queueAssignPositions(&b, &hasBacklog)
		if err := pool.Send(ctx, &b); err != nil {
			return err
		}
	}
	return nil
}

// prunableSQL counts the published events before the first batch that is too new to prune. If there is no such batch,
// it adds the unpublished events that are old enough.
const prunableSQL = `
	WITH kept AS (SELECT min(position) AS first FROM event_batches WHERE at >= $1::timestamptz)
	SELECT coalesce((SELECT max(position) FROM event_batches WHERE position < first OR first IS NULL)
	              - (SELECT position - length FROM event_batches ORDER BY position LIMIT 1), 0)
	     + (SELECT coalesce(sum(cardinality(events)), 0) FROM (` + pendingRangesSQL + `) p,
	        LATERAL (SELECT at, events FROM event_writes WHERE id >= from_id AND id < before_id OFFSET 0) w
	        WHERE at < $1 AND first IS NULL)
	FROM kept`

// CountPrunable counts the events that PrunePasses would remove after PublishAll.
func CountPrunable(ctx context.Context, conn *pgx.Conn, before time.Time) (events int64, err error) {
	err = conn.QueryRow(ctx, prunableSQL, before).Scan(&events)
	return events, err
}
