SET LOCAL work_mem = '64MB';
SET LOCAL jit = off;

-- Every table is altered before any is read, so an older instance cannot write between the two.

-- short is the units of unshipped orders that the last count did not find.
-- shelf_version rises whenever the units on hand change, and with every count.
ALTER TABLE products
    ADD short         bigint NOT NULL DEFAULT 0,
    ADD shelf_version bigint NOT NULL DEFAULT 1;

-- shipped_at is when the last unit left. finished_at is null unless the order is cancelled, expired, or
-- confirmed with nothing left to ship. Then it is the last time that anything happened to it, which a prune goes by.
ALTER TABLE orders ADD first_shipped_at timestamptz, ADD finished_at timestamptz;

-- shipped is a part of quantity.
ALTER TABLE order_items ADD shipped bigint NOT NULL DEFAULT 0;

-- An older instance that was left running must now fail, since it knows nothing of the columns above.
-- Every write of b616a42 names the first of these two, and its prune names the second.
ALTER TABLE idempotency_keys RENAME fingerprint TO request_hash;
ALTER TABLE carried_forward RENAME held TO held_units;

-- That of a deleted product, from which it goes on if the product is created anew.
ALTER TABLE carried_forward ADD shelf_version bigint NOT NULL DEFAULT 0;

-- Stored orders left whole or not at all. A return has already been taken off quantity, whenever it came.
UPDATE order_items SET shipped = quantity FROM orders WHERE id = order_id AND shipped_at IS NOT NULL;

-- Only the movements know when units were last returned.
UPDATE orders o SET
    first_shipped_at = shipped_at,
    finished_at = greatest(created_at, confirmed_at, shipped_at, cancelled_at, moved.last,
                           CASE WHEN status = 'expired' THEN expires_at END)
FROM (SELECT order_id, sum(quantity - shipped) AS waiting FROM order_items GROUP BY order_id) lines
LEFT JOIN (SELECT order_id, max(created_at) AS last FROM movements GROUP BY order_id) moved USING (order_id)
WHERE o.id = lines.order_id AND (status IN ('cancelled', 'expired') OR status = 'confirmed' AND waiting = 0);

CREATE INDEX orders_to_pack ON orders (id) WHERE status = 'confirmed' AND finished_at IS NULL;

-- Each change of an event gains its quantity. These kinds of event did not store it where no stock moved.
-- No text can be mistaken for a change, because its quotes are escaped.
CREATE FUNCTION with_quantities(events text[]) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(
        SELECT regexp_replace(
            CASE WHEN event ~ '^\{"type":"order\.(confirmed|shipped|extended|returned|cancelled)"'
                 THEN replace(event, ',"change":0}', ',"change":0,"quantity":null}') ELSE event END,
            ',"change":(-?)([0-9]+)\}', ',"change":\1\2,"quantity":\2}', 'g')
        FROM unnest(events) WITH ORDINALITY AS e (event, n) ORDER BY n)
$$;

-- Events move from the queue to the batches, so in this order none is missed.
UPDATE event_queue SET events = with_quantities(events);
UPDATE event_batches SET events = with_quantities(events);
DROP FUNCTION with_quantities;
