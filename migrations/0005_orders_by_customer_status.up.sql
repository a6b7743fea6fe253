-- A limit counts a customer's live orders, and with the status in the index it passes over
-- the expired and cancelled ones. A concurrent build that was interrupted may have left an invalid index.
DROP INDEX IF EXISTS orders_by_customer_status;
CREATE INDEX orders_by_customer_status ON orders (customer_id, status, id);
