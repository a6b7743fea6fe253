-- Everything that alters a table in use is in this one file, so that sales pause once.

-- The weaker lock stops no sale, and is awaited for long enough that autovacuum gives way.
SET LOCAL lock_timeout = '3s';
LOCK TABLE products, orders, order_items, movements IN SHARE UPDATE EXCLUSIVE MODE;
-- Sales queue behind the stronger one. If it does not come at once, the migration starts again later.
SET LOCAL lock_timeout = '400ms';
LOCK TABLE products, orders, order_items, movements IN ACCESS EXCLUSIVE MODE;

-- A release may start on a version that it does not know, if that version has a
-- row here and the release knows the version `oldest`.
CREATE TABLE shop_compatibility (
    version bigint PRIMARY KEY,
    oldest  bigint NOT NULL
);

ALTER TABLE products
    ADD on_sale     boolean NOT NULL DEFAULT true,
    ADD opens_at    timestamptz,
    ADD closes_at   timestamptz,
    ADD limit_group text COLLATE "C",
    -- Rises when the terms change, and with every change by an import, which takes no guard.
    ADD revision    bigint NOT NULL DEFAULT 0;
CREATE INDEX products_by_limit_group ON products (limit_group) WHERE limit_group IS NOT NULL;

-- A limit group is guarded as a product is, and has a fence of its own.
CREATE TABLE limit_groups (
    name     text COLLATE "C" PRIMARY KEY,
    token    bigint NOT NULL DEFAULT 0,
    version  bigint NOT NULL DEFAULT 0,
    revision bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

ALTER TABLE orders
    ADD reference      text,
    -- A cancel was answered 200 after the order had expired, so it cannot be revived.
    ADD cancelled_late boolean NOT NULL DEFAULT false;

-- quantity is what the order still has, and returned what it gave back.
ALTER TABLE order_items ADD returned bigint NOT NULL DEFAULT 0;

-- An adjustment moves stocked and available alike. A return without restock is
-- a 'return' and a 'decrement', both with the order's id.
ALTER TYPE movement_kind ADD VALUE 'adjust';
ALTER TYPE movement_kind ADD VALUE 'revive';
ALTER TYPE movement_kind ADD VALUE 'return';

-- The feed. internal/feed says how these tables work together. A row of the
-- first two is one write: its events as JSON, and every product that they name.
-- They are stored uncompressed, since compressing would slow every sale.

-- Without a cache, a later call in any session gets a higher number.
CREATE SEQUENCE event_queue_ids CACHE 1;

CREATE TABLE event_queue (
    id     bigint PRIMARY KEY DEFAULT nextval('event_queue_ids'),
    at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    skus   text[] COLLATE "C" NOT NULL,
    events text[] NOT NULL
) WITH (vacuum_truncate = off); -- truncating would lock sales out
ALTER TABLE event_queue ALTER skus SET STORAGE EXTERNAL, ALTER events SET STORAGE EXTERNAL;

CREATE TABLE event_batches (
    -- Events are numbered from 1 with no gaps. This is the number of the row's last.
    position bigint PRIMARY KEY,
    at       timestamptz NOT NULL,
    skus     text[] COLLATE "C" NOT NULL,
    events   text[] NOT NULL
);
ALTER TABLE event_batches ALTER skus SET STORAGE EXTERNAL, ALTER events SET STORAGE EXTERNAL;

-- The batches that name a product, many to a row. position is the last of positions.
CREATE TABLE event_index (
    sku       text COLLATE "C" NOT NULL,
    position  bigint NOT NULL,
    positions bigint[] NOT NULL,
    PRIMARY KEY (sku, position)
);

-- One row: the last batch that event_index covers.
CREATE TABLE event_index_end (position bigint PRIMARY KEY);
INSERT INTO event_index_end VALUES (0);

-- A writer that queues its own events sets has_event. Instances from before the feed
-- do not, and the trigger below queues theirs. It is null in the rows that are here
-- already, whose events the next migration writes.
ALTER TABLE movements ADD has_event boolean;
ALTER TABLE movements ALTER has_event SET DEFAULT false;

-- The JSON is as internal/feed writes it: no spaces, and no member that is null.
CREATE FUNCTION movement_event(kind text, order_id uuid, changes json) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT json_strip_nulls(json_build_object('type', CASE kind
        WHEN 'stock'     THEN 'product.created'
        WHEN 'restock'   THEN 'stock.restocked'
        WHEN 'decrement' THEN 'stock.decremented'
        WHEN 'reserve'   THEN 'order.reserved'
        WHEN 'cancel'    THEN 'order.cancelled'
        WHEN 'expire'    THEN 'order.expired'
        ELSE 'stock.adjusted' END, 'order_id', order_id, 'changes', changes))::text
$$;

-- The lines of one order are one event. A large statement makes several rows, since a page reads whole rows.
CREATE FUNCTION queue_movement_events() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM inserted WHERE NOT has_event) THEN
        INSERT INTO event_queue (skus, events)
        SELECT array_agg(DISTINCT sku), array_agg(event ORDER BY n) FILTER (WHERE line = 1)
        FROM (SELECT row_number() OVER (ORDER BY min(id)) AS n, array_agg(sku) AS skus,
                     movement_event(kind::text, order_id, json_agg(json_build_object('sku', sku, 'change', change))) AS event
              FROM inserted WHERE NOT has_event
              GROUP BY kind, order_id, CASE WHEN order_id IS NULL THEN id END) e,
             unnest(skus) WITH ORDINALITY AS lines (sku, line)
        GROUP BY n / 200 ORDER BY n / 200;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER queue_movement_events AFTER INSERT ON movements
    REFERENCING NEW TABLE AS inserted FOR EACH STATEMENT EXECUTE FUNCTION queue_movement_events();
