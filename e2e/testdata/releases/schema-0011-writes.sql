WITH placed AS (
	INSERT INTO orders (id, customer_id, status, created_at, expires_at, reference)
	SELECT unnest($1::uuid[]), unnest($2::text[]), 'reserved', $3::timestamptz, unnest($4::timestamptz[]), nullif(unnest($5::text[]), '')
), moved AS (
	INSERT INTO movements (sku, kind, change, order_id)
	SELECT unnest($6::text[]), unnest($7::text[])::movement_kind, unnest($8::bigint[]), unnest($9::uuid[])
	RETURNING sku, kind, change, order_id
), lines AS (
	INSERT INTO order_items (order_id, sku, quantity) SELECT order_id, sku, -change FROM moved WHERE kind = 'reserve'
), held AS (
	INSERT INTO holdings (customer_id, sku, units) SELECT unnest($10::text[]), unnest($11::text[]), unnest($12::bigint[])
	ON CONFLICT (customer_id, sku) DO UPDATE SET units = holdings.units + excluded.units
), keyed AS (
	INSERT INTO idempotency_keys (key, fingerprint, order_id) SELECT unnest($13::text[]), unnest($14::bytea[]), unnest($15::uuid[])
)
INSERT INTO event_queue (skus, events) SELECT $16::text[], $17::text[] WHERE cardinality($17::text[]) > 0;

INSERT INTO idempotency_keys (key, fingerprint) VALUES ($1::text, '') ON CONFLICT DO NOTHING;

WITH page AS MATERIALIZED (
	SELECT id FROM orders WHERE id > $1::text::uuid ORDER BY id LIMIT 1000
), removed AS (
	DELETE FROM orders WHERE id = ANY (ARRAY(
		SELECT id FROM orders WHERE id = ANY (ARRAY(TABLE page)) AND CASE status WHEN 'cancelled' THEN cancelled_at WHEN 'expired' THEN expires_at ELSE shipped_at END < $2::timestamptz FOR UPDATE SKIP LOCKED))
	RETURNING id, status
), lines AS (
	DELETE FROM order_items WHERE order_id = ANY (ARRAY(SELECT id FROM removed)) RETURNING order_id, sku, quantity
), carried AS (
	INSERT INTO carried_forward AS c (sku, shipped, held)
	SELECT sku, sum(quantity), sum(quantity) FROM lines
	WHERE (order_id IN (SELECT id FROM removed WHERE status = 'confirmed')) IS TRUE GROUP BY sku ORDER BY sku
	ON CONFLICT (sku) DO UPDATE SET shipped = c.shipped + excluded.shipped, held = c.held + excluded.held
)
SELECT (SELECT id::text FROM page ORDER BY page.id DESC LIMIT 1), count(*) FROM removed;
