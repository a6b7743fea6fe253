-- Each index of orders slows every sale, and orders_by_customer_status does this one's work.
DROP INDEX IF EXISTS orders_by_customer;
