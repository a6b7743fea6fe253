-- There are no foreign keys: each would lock the product's row once for every
-- order. One statement writes all these tables, and `shop audit` checks the links.

CREATE TABLE products (
    sku                text COLLATE "C" PRIMARY KEY,
    name               text   NOT NULL,
    stocked            bigint NOT NULL,
    available          bigint NOT NULL CHECK (available >= 0),
    limit_per_customer bigint CHECK (limit_per_customer > 0),
    -- The fence: the last lease to claim the row, and a count of claims and writes.
    token              bigint NOT NULL DEFAULT 0,
    version            bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

CREATE TYPE order_status AS ENUM ('reserved', 'confirmed', 'cancelled', 'expired');

CREATE TABLE orders (
    id          uuid PRIMARY KEY,
    customer_id text COLLATE "C" NOT NULL,
    status      order_status NOT NULL,
    created_at  timestamptz  NOT NULL,
    expires_at  timestamptz  NOT NULL
);
CREATE INDEX orders_by_customer ON orders (customer_id, id);
CREATE INDEX orders_by_status ON orders (status, id);
CREATE INDEX orders_due ON orders (expires_at, id) WHERE status = 'reserved';

CREATE TABLE order_items (
    order_id uuid NOT NULL,
    sku      text COLLATE "C" NOT NULL,
    quantity bigint NOT NULL,
    PRIMARY KEY (order_id, sku)
);
CREATE INDEX order_items_by_sku ON order_items (sku, order_id);

CREATE TYPE movement_kind AS ENUM ('stock', 'restock', 'decrement', 'reserve', 'cancel', 'expire');

-- One row for every change of products.available.
CREATE TABLE movements (
    id         bigint GENERATED ALWAYS AS IDENTITY (CACHE 64) PRIMARY KEY,
    sku        text COLLATE "C" NOT NULL,
    kind       movement_kind NOT NULL,
    change     bigint NOT NULL,
    order_id   uuid,
    created_at timestamptz NOT NULL DEFAULT statement_timestamp()
);

CREATE TABLE idempotency_keys (
    key         text COLLATE "C" PRIMARY KEY,
    fingerprint bytea NOT NULL, -- SHA-256 of the parsed request
    order_id    uuid            -- null for a decrement or restock
);

-- The locks of the pg-lease strategy.
CREATE TABLE leases (
    name       text COLLATE "C" PRIMARY KEY,
    holder     text        NOT NULL,
    token      bigint      NOT NULL,
    expires_at timestamptz NOT NULL,
    waiting    text[]      NOT NULL DEFAULT '{}'
) WITH (fillfactor = 50);

CREATE SEQUENCE lease_tokens;
