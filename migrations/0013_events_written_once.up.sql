-- Events now stay in the row that their writer stored. internal/feed says how these tables work together.
SET LOCAL jit = off;

LOCK TABLE event_queue, event_batches IN ACCESS EXCLUSIVE MODE;

-- The published events are not copied. Their table becomes that of the writes, with their positions as ids.
ALTER TABLE event_batches RENAME TO event_writes;
ALTER TABLE event_writes RENAME position TO id;
ALTER INDEX event_batches_pkey RENAME TO event_writes_pkey;
ALTER TABLE event_writes SET (vacuum_truncate = off); -- truncating would lock sales out
ALTER SEQUENCE event_queue_ids RENAME TO event_write_ids;

-- The place of each published write in the feed.
CREATE TABLE event_batches (
    -- Events are numbered from 1 with no gaps. This is the number of the write's last.
    position bigint NOT NULL,
    at       timestamptz NOT NULL,
    -- These are null and 0 in the row that a prune leaves behind.
    write_id bigint,
    length   integer NOT NULL
);
INSERT INTO event_batches
SELECT id, at, CASE WHEN length > 0 THEN id END, length FROM event_writes, cardinality(events) AS length ORDER BY id;
ALTER TABLE event_batches ADD PRIMARY KEY (position);

-- The ranges of ids in which a write may still be unpublished. All rows have the same round.
CREATE TABLE event_pending (
    round     bigint NOT NULL,
    from_id   bigint NOT NULL,
    before_id bigint NOT NULL,
    -- Only a transaction older than this one can store a write in the range. It is null in the last, endless range.
    horizon   bigint,
    PRIMARY KEY (round, from_id)
) WITH (vacuum_truncate = off);
INSERT INTO event_pending SELECT 0, coalesce(max(id), 0) + 1, 9223372036854775807, NULL FROM event_writes;

DELETE FROM event_writes WHERE id IN (SELECT position FROM event_batches WHERE write_id IS NULL);
INSERT INTO event_writes (id, at, skus, events)
SELECT from_id - 1 + row_number() OVER (ORDER BY id), at, skus, events FROM event_queue, event_pending;
SELECT setval('event_write_ids', from_id + (SELECT count(*) FROM event_queue), false) FROM event_pending;

-- Without this table, an older instance that was left running can neither write nor publish.
DROP TABLE event_queue;

-- A prune now removes a row of the index with its last batch. These are left by an earlier prune that was interrupted.
DELETE FROM event_index
WHERE position <= (SELECT position - length FROM event_batches ORDER BY position LIMIT 1);

CREATE FUNCTION next_event_write_id() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    lowest bigint := (SELECT from_id FROM event_pending ORDER BY round DESC, from_id DESC LIMIT 1);
    -- A horizon relies on the transaction having its id before the write has.
    writer bigint := txid_current();
    id     bigint := nextval('event_write_ids');
BEGIN
    -- The sequence was set back. No publisher would look for this write, and a prune may have freed its id.
    IF id < lowest THEN
        RAISE unique_violation USING CONSTRAINT = 'event_writes_pkey',
            MESSAGE = 'the sequence event_write_ids is behind the feed';
    END IF;
    RETURN id;
END
$$;

ALTER TABLE event_writes ALTER id SET DEFAULT next_event_write_id(), ALTER at SET DEFAULT clock_timestamp();
