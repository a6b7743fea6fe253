-- The index by which a new SKU or limit group finds the stored ones that it may look like. It is apart
-- from products, so that a sale's UPDATE has no further column or index. kind is 'sku' or 'group'.
CREATE TABLE look_alike_keys (
    key  bigint,
    kind text COLLATE "C",
    name text COLLATE "C",
    PRIMARY KEY (key, kind, name)
);

-- Only shop can compute a key. A name that was stored in any other way waits here until shop next compares names.
CREATE TABLE unindexed_names (
    kind text COLLATE "C",
    name text COLLATE "C",
    PRIMARY KEY (kind, name)
);

-- Its arguments are the kind, and the column that has the name. It does not rely on the writer's search_path.
CREATE FUNCTION note_unindexed_names() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO %I.unindexed_names SELECT %L, %I FROM inserted ON CONFLICT DO NOTHING',
                   TG_TABLE_SCHEMA, TG_ARGV[0], TG_ARGV[1]);
    RETURN NULL;
END
$$;

-- shop sets shop.indexes_names in a transaction that adds the keys itself.
CREATE TRIGGER note_unindexed_names AFTER INSERT ON products REFERENCING NEW TABLE AS inserted
    FOR EACH STATEMENT WHEN (current_setting('shop.indexes_names', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION note_unindexed_names('sku', 'sku');

CREATE TRIGGER note_unindexed_names AFTER INSERT ON limit_groups REFERENCING NEW TABLE AS inserted
    FOR EACH STATEMENT WHEN (current_setting('shop.indexes_names', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION note_unindexed_names('group', 'name');

-- Creating the triggers has locked out other writers, so no name is missed.
INSERT INTO unindexed_names SELECT 'group', name FROM limit_groups ORDER BY name;
INSERT INTO unindexed_names SELECT 'sku', sku FROM products ORDER BY sku;
