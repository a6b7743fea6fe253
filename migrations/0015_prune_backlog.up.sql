SET LOCAL work_mem = '64MB';
SET LOCAL jit = off;

-- A row for each page of orders that a prune has removed, until their movements and idempotency keys are gone too.
-- It has the greatest of their ids. While this table is empty, a prune need not look for such rows.
CREATE TABLE prune_backlog (last_order uuid PRIMARY KEY);

-- An earlier prune may have been interrupted.
INSERT INTO prune_backlog
SELECT order_id FROM (
    SELECT order_id FROM (SELECT order_id FROM movements UNION ALL SELECT order_id FROM idempotency_keys) named
    WHERE order_id IS NOT NULL AND NOT EXISTS (SELECT FROM orders WHERE id = order_id) OFFSET 0
) removed ORDER BY order_id DESC LIMIT 1;
