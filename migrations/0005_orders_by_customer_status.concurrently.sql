-- A limit counts a customer's live orders, and with the status in the index it passes over
-- the expired and cancelled ones. A build that was interrupted leaves an invalid index.
DROP INDEX CONCURRENTLY IF EXISTS orders_by_customer_status;
CREATE INDEX CONCURRENTLY orders_by_customer_status ON orders (customer_id, status, id);
