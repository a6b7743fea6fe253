-- Starts the feed with the movements from before it. This blocks no sale, and nothing
-- else is in the feed yet: an instance publishes events only once it has migrated.
--
-- The ids of movements are not in order of time, so their times give the order. Those
-- of one moment were one write, and become one batch, or several if they are many.
SET LOCAL work_mem = '64MB';
SET LOCAL jit = off;

WITH past AS (
    SELECT created_at, row_number() OVER (ORDER BY created_at, min(id)) AS position, array_agg(sku) AS skus,
           movement_event(kind::text, order_id, json_agg(json_build_object('sku', sku, 'change', change))) AS event
    FROM movements WHERE has_event IS NULL
    GROUP BY created_at, kind, order_id, CASE WHEN order_id IS NULL THEN id END
)
INSERT INTO event_batches (position, at, skus, events)
SELECT max(position), created_at, array_agg(DISTINCT sku), array_agg(event ORDER BY position) FILTER (WHERE line = 1)
FROM past, unnest(skus) WITH ORDINALITY AS lines (sku, line)
GROUP BY created_at, position / 200;

INSERT INTO event_index (sku, position, positions)
SELECT sku, max(position), array_agg(position ORDER BY position)
FROM event_batches, unnest(skus) AS sku
GROUP BY sku, position / 10000;

UPDATE event_index_end SET position = (SELECT coalesce(max(position), 0) FROM event_batches);
