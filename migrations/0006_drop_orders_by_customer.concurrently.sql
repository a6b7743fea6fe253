-- Each index of orders slows every sale, and orders_by_customer_status does this one's work.
-- It goes in a migration of its own, so that repeating the last never leaves neither.
DROP INDEX CONCURRENTLY IF EXISTS orders_by_customer;
