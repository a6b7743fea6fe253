-- These let an older release run beside a newer one.
DROP TABLE leases, shop_compatibility;

-- An older instance that was left running must now fail. Without the trigger below, 54d1638 would
-- change stock with no event. Each of its writes names one of these columns, as does each change of a product by d8e03f2.
ALTER TABLE products RENAME token TO fencing_token;
ALTER TABLE products RENAME limit_per_customer TO max_per_customer;
ALTER TABLE limit_groups RENAME token TO fencing_token;

DROP TRIGGER queue_movement_events ON movements;
DROP FUNCTION queue_movement_events, movement_event;
ALTER TABLE movements DROP has_event;

-- d8e03f2 built this index outside a transaction, so it could record version 5 or 6 with the index invalid or missing.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('orders_by_customer_status') AND indisvalid) THEN
        DROP INDEX IF EXISTS orders_by_customer_status;
        CREATE INDEX orders_by_customer_status ON orders (customer_id, status, id);
    END IF;
END $$;
