-- The locks of the pg-lease strategy: a row for each lock that is held, and one for each waiter.
-- They live for milliseconds and the stock does not rest on them, so they are not logged.
DROP TABLE lease_line;

CREATE UNLOGGED TABLE locks (
    prefix     text COLLATE "C",
    name       text COLLATE "C",
    owner      text        NOT NULL,
    ttl        interval    NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (prefix, name)
) WITH (vacuum_truncate = off); -- truncating would lock sales out

-- Nobody who began to wait after `since` takes one of these names.
CREATE UNLOGGED TABLE lock_marks (
    prefix     text COLLATE "C",
    waiter     text COLLATE "C",
    names      text[] COLLATE "C" NOT NULL,
    since      timestamptz NOT NULL,
    ttl        interval    NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (prefix, waiter)
) WITH (vacuum_truncate = off, toast_tuple_target = 8160);

-- A row that ends further ahead than its TTL allows was written before the clock was
-- put back, and would outlive a dead owner by as much. A second is left for small steps.
CREATE FUNCTION is_live(expires_at timestamptz, ttl interval) RETURNS boolean LANGUAGE sql AS $$
    SELECT expires_at - clock_timestamp() BETWEEN interval '0' AND ttl + interval '1 s'
$$;
