-- A holding names its product's limit group. So the check of a group's limit finds a customer's
-- holdings by one index, however many products the group has, and whatever else the customer has bought.
ALTER TABLE holdings ADD limit_group text COLLATE "C";

-- A deleted product stays in its group, since the units of its pruned orders still count.
UPDATE holdings h SET limit_group = member.limit_group
FROM (
    SELECT sku, max(limit_group) AS limit_group
    FROM (SELECT sku, limit_group FROM products UNION ALL SELECT sku, limit_group FROM carried_forward) known
    WHERE limit_group IS NOT NULL GROUP BY sku
) member
WHERE h.sku = member.sku;

CREATE INDEX holdings_by_group ON holdings (limit_group, customer_id) WHERE limit_group IS NOT NULL;

-- When a product changes its group, its holdings must be found.
ALTER TABLE holdings DROP CONSTRAINT holdings_pkey, ADD PRIMARY KEY (sku, customer_id);

-- The products that have changed their group, and some of whose holdings may still name the old one.
-- There can be millions of those, so the leader moves them a page at a time, in the order of their customers.
CREATE TABLE regrouped_products (
    sku         text COLLATE "C" PRIMARY KEY,
    limit_group text COLLATE "C",
    moved_up_to text COLLATE "C" NOT NULL DEFAULT ''
);

CREATE INDEX regrouped_products_by_group ON regrouped_products (limit_group) WHERE limit_group IS NOT NULL;

-- This is a trigger so that limits also follow a group that is changed by SQL.
-- The function's own SET undoes its change of the search_path when it returns.
CREATE FUNCTION list_regrouped_product() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
    INSERT INTO regrouped_products (sku, limit_group)
    SELECT NEW.sku, NEW.limit_group
    WHERE EXISTS (SELECT FROM holdings WHERE sku = NEW.sku)
       OR EXISTS (SELECT FROM regrouped_products WHERE sku = NEW.sku)
    ON CONFLICT (sku) DO UPDATE SET limit_group = excluded.limit_group, moved_up_to = '';
    RETURN NULL;
END
$$;

CREATE TRIGGER list_regrouped_product AFTER UPDATE OF limit_group ON products
    FOR EACH ROW WHEN (OLD.limit_group IS DISTINCT FROM NEW.limit_group)
    EXECUTE FUNCTION list_regrouped_product();
