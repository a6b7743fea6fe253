-- The locks of the pg-lease strategy: a row for each attempt, which lists the names that it wants.
-- The table `leases` stays for instances of the first release, and both draw from lease_tokens.
--
-- The rows live for milliseconds and the books do not rest on them, so they are not logged.
-- They are used again and again: the spare room in each page, and having no index on a
-- column that changes, let PostgreSQL clear away their old versions without a vacuum.
CREATE UNLOGGED TABLE lease_line (
    prefix     text COLLATE "C",
    slot       text COLLATE "C",
    position   bigint      NOT NULL, -- the place in line, and the token
    names      text        NOT NULL, -- empty once the attempt has left
    expires_at timestamptz NOT NULL,
    watchers   text[]      NOT NULL DEFAULT '{}', -- the slots to notify of a change
    PRIMARY KEY (prefix, slot)
) WITH (fillfactor = 10, toast_tuple_target = 8160);
