CREATE TYPE movement_kind AS ENUM (
    'stock',
    'restock',
    'decrement',
    'reserve',
    'cancel',
    'expire',
    'adjust',
    'revive',
    'return',
    'amend'
);
CREATE TYPE order_status AS ENUM (
    'reserved',
    'confirmed',
    'cancelled',
    'expired'
);
CREATE FUNCTION is_live(expires_at timestamp with time zone, ttl interval) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT expires_at - clock_timestamp() BETWEEN interval '0' AND ttl + interval '1 s'
$$;
CREATE FUNCTION require_all(written bigint, wanted bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF written <> wanted THEN
        RAISE 'another writer came first: % of % rows were as expected', written, wanted USING ERRCODE = 'SH001';
    END IF;
    RETURN true;
END
$$;
CREATE TABLE carried_forward (
    sku text NOT NULL COLLATE pg_catalog."C",
    stocked bigint DEFAULT 0 NOT NULL,
    available bigint DEFAULT 0 NOT NULL,
    shipped bigint DEFAULT 0 NOT NULL,
    decremented bigint DEFAULT 0 NOT NULL,
    held bigint DEFAULT 0 NOT NULL,
    limit_group text COLLATE pg_catalog."C"
)
WITH (fillfactor='50');
CREATE TABLE event_batches (
    "position" bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    skus text[] NOT NULL COLLATE pg_catalog."C",
    events text[] NOT NULL
);
ALTER TABLE ONLY event_batches ALTER COLUMN skus SET STORAGE EXTERNAL;
ALTER TABLE ONLY event_batches ALTER COLUMN events SET STORAGE EXTERNAL;
CREATE TABLE event_index (
    sku text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    positions bigint[] NOT NULL
);
CREATE TABLE event_index_end (
    "position" bigint NOT NULL
);
CREATE SEQUENCE event_queue_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE event_queue (
    id bigint DEFAULT nextval('event_queue_ids'::regclass) NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    skus text[] NOT NULL COLLATE pg_catalog."C",
    events text[] NOT NULL
)
WITH (vacuum_truncate=off);
ALTER TABLE ONLY event_queue ALTER COLUMN skus SET STORAGE EXTERNAL;
ALTER TABLE ONLY event_queue ALTER COLUMN events SET STORAGE EXTERNAL;
CREATE TABLE holdings (
    customer_id text NOT NULL COLLATE pg_catalog."C",
    sku text NOT NULL COLLATE pg_catalog."C",
    units bigint NOT NULL
)
WITH (fillfactor='90');
CREATE TABLE idempotency_keys (
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint bytea NOT NULL,
    order_id uuid
);
CREATE SEQUENCE lease_tokens
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE limit_groups (
    name text NOT NULL COLLATE pg_catalog."C",
    fencing_token bigint DEFAULT 0 NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    revision bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE UNLOGGED TABLE lock_marks (
    prefix text NOT NULL COLLATE pg_catalog."C",
    waiter text NOT NULL COLLATE pg_catalog."C",
    names text[] NOT NULL COLLATE pg_catalog."C",
    since timestamp with time zone NOT NULL,
    ttl interval NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (vacuum_truncate=off, toast_tuple_target='8160');
CREATE UNLOGGED TABLE locks (
    prefix text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL,
    ttl interval NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (vacuum_truncate=off);
CREATE TABLE movements (
    id bigint NOT NULL,
    sku text NOT NULL COLLATE pg_catalog."C",
    kind movement_kind NOT NULL,
    change bigint NOT NULL,
    order_id uuid,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);
ALTER TABLE movements ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME movements_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 64
);
CREATE TABLE order_items (
    order_id uuid NOT NULL,
    sku text NOT NULL COLLATE pg_catalog."C",
    quantity bigint NOT NULL,
    returned bigint DEFAULT 0 NOT NULL
);
CREATE TABLE orders (
    id uuid NOT NULL,
    customer_id text NOT NULL COLLATE pg_catalog."C",
    status order_status NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    reference text,
    confirmed_at timestamp with time zone,
    shipped_at timestamp with time zone,
    cancelled_at timestamp with time zone
);
CREATE TABLE products (
    sku text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    stocked bigint NOT NULL,
    available bigint NOT NULL,
    max_per_customer bigint,
    fencing_token bigint DEFAULT 0 NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    on_sale boolean DEFAULT true NOT NULL,
    opens_at timestamp with time zone,
    closes_at timestamp with time zone,
    limit_group text COLLATE pg_catalog."C",
    revision bigint DEFAULT ((random() * ('1000000000000000'::numeric)::double precision))::bigint NOT NULL,
    reserved bigint DEFAULT 0 NOT NULL,
    confirmed bigint DEFAULT 0 NOT NULL,
    decremented bigint DEFAULT 0 NOT NULL,
    shipped bigint DEFAULT 0 NOT NULL,
    CONSTRAINT products_available_check CHECK ((available >= 0)),
    CONSTRAINT products_limit_per_customer_check CHECK ((max_per_customer > 0))
)
WITH (fillfactor='50');
CREATE TABLE shop_migrations (
    version bigint NOT NULL,
    dirty boolean NOT NULL
);
INSERT INTO carried_forward VALUES
	('cap', 0, -3, 3, 0, 3, NULL),
	('größe/L', 0, 0, 0, 0, 0, NULL),
	('mug', 0, 0, 0, 0, 0, NULL),
	('shoe-41', 0, 0, 0, 0, 0, NULL),
	('shoe-42', 0, 0, 0, 0, 0, NULL),
	('gone', -4, -4, 0, 0, 0, NULL);
INSERT INTO event_batches VALUES
	(34, '2027-01-01 09:55:16.534824+00', '{}', '{}'),
	(35, '2027-01-01 09:55:16.725353+00', '{gone}', '{"{\"type\":\"product.deleted\",\"changes\":[{\"sku\":\"gone\",\"change\":-4}]}"}'),
	(36, '2027-01-01 09:55:16.751268+00', '{cap,"odd,\"change\":-7}"}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d28d-715c-8000-b0eae2079d15\",\"changes\":[{\"sku\":\"cap\",\"change\":-2},{\"sku\":\"odd,\\\"change\\\":-7}\",\"change\":-1}]}"}'),
	(37, '2027-01-01 09:55:16.79436+00', '{cap,"odd,\"change\":-7}"}', '{"{\"type\":\"order.confirmed\",\"order_id\":\"01a2d0ac-d28d-715c-8000-b0eae2079d15\",\"changes\":[{\"sku\":\"cap\",\"change\":0},{\"sku\":\"odd,\\\"change\\\":-7}\",\"change\":0}]}"}'),
	(38, '2027-01-01 09:55:16.817109+00', '{cap,"odd,\"change\":-7}"}', '{"{\"type\":\"order.shipped\",\"order_id\":\"01a2d0ac-d28d-715c-8000-b0eae2079d15\",\"changes\":[{\"sku\":\"cap\",\"change\":0},{\"sku\":\"odd,\\\"change\\\":-7}\",\"change\":0}]}"}'),
	(39, '2027-01-01 09:55:16.84309+00', '{cap}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d2e7-7887-8000-7de7ada7be35\",\"changes\":[{\"sku\":\"cap\",\"change\":-3}]}"}'),
	(40, '2027-01-01 09:55:16.866314+00', '{cap}', '{"{\"type\":\"order.confirmed\",\"order_id\":\"01a2d0ac-d2e7-7887-8000-7de7ada7be35\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(41, '2027-01-01 09:55:16.885971+00', '{cap}', '{"{\"type\":\"order.returned\",\"order_id\":\"01a2d0ac-d2e7-7887-8000-7de7ada7be35\",\"changes\":[{\"sku\":\"cap\",\"change\":1}]}"}'),
	(42, '2027-01-01 09:55:16.908886+00', '{cap}', '{"{\"type\":\"order.shipped\",\"order_id\":\"01a2d0ac-d2e7-7887-8000-7de7ada7be35\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(43, '2027-01-01 09:55:16.930577+00', '{cap}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d341-73c6-8000-02bac1707c1c\",\"changes\":[{\"sku\":\"cap\",\"change\":-3}]}"}'),
	(44, '2027-01-01 09:55:16.977614+00', '{cap}', '{"{\"type\":\"order.confirmed\",\"order_id\":\"01a2d0ac-d341-73c6-8000-02bac1707c1c\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(45, '2027-01-01 09:55:17.000096+00', '{cap}', '{"{\"type\":\"order.shipped\",\"order_id\":\"01a2d0ac-d341-73c6-8000-02bac1707c1c\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(46, '2027-01-01 09:55:17.018594+00', '{cap}', '{"{\"type\":\"order.returned\",\"order_id\":\"01a2d0ac-d341-73c6-8000-02bac1707c1c\",\"reason\":\"torn\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(47, '2027-01-01 09:55:17.041847+00', '{cap}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73\",\"changes\":[{\"sku\":\"cap\",\"change\":-3}]}"}'),
	(48, '2027-01-01 09:55:17.279343+00', '{cap}', '{"{\"type\":\"order.confirmed\",\"order_id\":\"01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(49, '2027-01-01 09:55:17.343115+00', '{cap}', '{"{\"type\":\"order.returned\",\"order_id\":\"01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73\",\"changes\":[{\"sku\":\"cap\",\"change\":3}]}"}'),
	(50, '2027-01-01 09:55:17.369508+00', '{cap}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d4f8-7400-8000-64bba38e97ed\",\"changes\":[{\"sku\":\"cap\",\"change\":-3}]}"}'),
	(51, '2027-01-01 09:55:17.389538+00', '{cap}', '{"{\"type\":\"order.confirmed\",\"order_id\":\"01a2d0ac-d4f8-7400-8000-64bba38e97ed\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(52, '2027-01-01 09:55:17.410467+00', '{cap}', '{"{\"type\":\"order.cancelled\",\"order_id\":\"01a2d0ac-d4f8-7400-8000-64bba38e97ed\",\"changes\":[{\"sku\":\"cap\",\"change\":3}]}"}'),
	(53, '2027-01-01 09:55:17.430689+00', '{cap,"odd,\"change\":-7}"}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d533-7e97-8000-20e79e35ceb9\",\"changes\":[{\"sku\":\"cap\",\"change\":-2},{\"sku\":\"odd,\\\"change\\\":-7}\",\"change\":-1}]}"}'),
	(54, '2027-01-01 09:55:17.472491+00', '{cap,"odd,\"change\":-7}"}', '{"{\"type\":\"order.changed\",\"order_id\":\"01a2d0ac-d533-7e97-8000-20e79e35ceb9\",\"changes\":[{\"sku\":\"cap\",\"change\":1},{\"sku\":\"odd,\\\"change\\\":-7}\",\"change\":0}]}"}'),
	(55, '2027-01-01 09:55:17.496286+00', '{cap}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d576-7eb8-8000-f9e11ac39fc6\",\"changes\":[{\"sku\":\"cap\",\"change\":-3}]}"}'),
	(56, '2027-01-01 09:55:17.594371+00', '{cap}', '{"{\"type\":\"order.expired\",\"order_id\":\"01a2d0ac-d576-7eb8-8000-f9e11ac39fc6\",\"changes\":[{\"sku\":\"cap\",\"change\":3}]}"}'),
	(57, '2027-01-01 09:55:17.689409+00', '{cap}', '{"{\"type\":\"stock.adjusted\",\"changes\":[{\"sku\":\"cap\",\"change\":-1}]}"}'),
	(58, '2027-01-01 09:55:17.742+00', '{cap}', '{"{\"type\":\"stock.adjusted\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}'),
	(59, '2027-01-01 09:55:17.761744+00', '{cap}', '{"{\"type\":\"stock.adjusted\",\"changes\":[{\"sku\":\"cap\",\"change\":1}]}"}');
INSERT INTO event_index_end VALUES
	(10);
INSERT INTO event_queue VALUES
	(47, '2027-01-01 09:55:17.899121+00', '{cap}', '{"{\"type\":\"order.reserved\",\"order_id\":\"01a2d0ac-d704-7fb6-8000-6bab669208e2\",\"changes\":[{\"sku\":\"cap\",\"change\":-3}]}"}'),
	(48, '2027-01-01 09:55:17.924652+00', '{cap}', '{"{\"type\":\"order.confirmed\",\"order_id\":\"01a2d0ac-d704-7fb6-8000-6bab669208e2\",\"changes\":[{\"sku\":\"cap\",\"change\":0}]}"}');
INSERT INTO holdings VALUES
	('ann', 'größe/L', 4),
	('ann', 'mug', 2),
	('cy', 'shoe-41', 1),
	('cy', 'shoe-42', 1),
	('ed', 'shoe-41', 1),
	('ed', 'shoe-42', 1),
	('fay', 'cap', 3),
	('gil', 'cap', 2),
	('gil', 'odd,"change":-7}', 1),
	('hal', 'cap', 2),
	('ida', 'cap', 2),
	('jo', 'cap', 0),
	('kit', 'cap', 0),
	('lou', 'odd,"change":-7}', 1),
	('lou', 'cap', 1),
	('mo', 'cap', 0),
	('ned', 'cap', 3);
INSERT INTO idempotency_keys VALUES
	('delivery', '\x1247d41d08a22e2695fefec2a077ad529bd8920da486442a2927fca77fc3f030', NULL),
	('breakage', '\x83840205a0120c2ad3600db2afa65baf1f59bc2d69c9486f081b573f5dc9cc14', NULL),
	('paid', '\x651caf9d21aba464b703f9588a4df123d72daa5a5fa74d842f3578cb5fcbd2ea', '01a2c4ac-45b8-7548-9f18-d00ce1b7418a'),
	('open', '\x651caf9d21aba464b703f9588a4df123d72daa5a5fa74d842f3578cb5fcbd2ea', '01a2c4ac-4878-7ab5-a0e5-a83e0463053e'),
	('count', '\xefee64f45f28959ced68864563bdb1d146c99c5629f6ca30b79689abf4aa7754', NULL),
	('returned', '\x0fff925bfe0fb9e57744655952347ec6a3383da9dd6cc6977bc6e1c071c83372', '01a2c4ac-52c3-7170-8000-177c56b314f7'),
	('return-1', '\x2c648dd610695bc2790ff7112af7c5b9297264a4fbb3b9326c8f5f32194e9e26', '01a2c4ac-52c3-7170-8000-177c56b314f7'),
	('return-2', '\x9d1d55802dfd1e0985bd1c12b027cf214513899420301d62ed98a520bdfb6166', '01a2c4ac-52c3-7170-8000-177c56b314f7'),
	('revived', '\x5d1df6721ad2578d1a12d9ac5f2017f841c3c0566717280553c59d08afaed043', '01a2c4ac-5354-75d2-8000-e2dda61edd44'),
	('closed', '\x', NULL),
	('extended', '\x39bfc0e17f2a4ed1604f2d5be58738ad8cacda5d12741f4a20bd2bc854ab7ad0', '01a2c4ac-5683-79ae-8000-84c6088437f0'),
	('catalog', '\xc61379788731998ff7d765983f1745b7fce34df68b42aff412dde4c1cde7e517', NULL),
	('shipped', '\x6309d75b266b8e2da0591324f2a7435cf67cf680a17d7c089b65978dca58b3e4', '01a2d0ac-d28d-715c-8000-b0eae2079d15'),
	('pay-shipped', '\x9bdcb965971df355aedc26a30aa9fa8dbb321674f811f92a6e10d7d6c40b17a0', '01a2d0ac-d28d-715c-8000-b0eae2079d15'),
	('ship-1', '\x6c971db82b59e94cb0de50f1dd0450d58bbf73a2244636e9c4c9d9097150ce47', '01a2d0ac-d28d-715c-8000-b0eae2079d15'),
	('returned-before', '\x2f2a62588a68992b8a7dd7084ea311f40f65b681e3e13e7481cab209f5b1563c', '01a2d0ac-d2e7-7887-8000-7de7ada7be35'),
	('pay-returned-before', '\x7394ef8044f58619c042dacb1bc869620bdda4356ef9e4c0439e19d51f786761', '01a2d0ac-d2e7-7887-8000-7de7ada7be35'),
	('return-before', '\x693cc1f0d65eadefde3df21aceb3b557fddca1c40c9ba961966982d08e577e19', '01a2d0ac-d2e7-7887-8000-7de7ada7be35'),
	('returned-after', '\x3154f553c58f4274725e3bf684c6049787e06f0e358c7eee141b4e44776c3c52', '01a2d0ac-d341-73c6-8000-02bac1707c1c'),
	('pay-returned-after', '\x7e23694cf6d1d1c72200ae6920564ba74a9d7572e01c11e4efb39bf8bbb1871b', '01a2d0ac-d341-73c6-8000-02bac1707c1c'),
	('return-after', '\x7e208846d5f1688bb740311c0c57303f20c74d9d438dd7837e8792928d831c21', '01a2d0ac-d341-73c6-8000-02bac1707c1c'),
	('all-returned', '\xa2aea3ee2ceb74e4bba94f5014b3b690b848f12bd0f3febafb84ebe56968ac87', '01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73'),
	('pay-all-returned', '\xcf1ae4782f037436d4fa7645374a14ba9aa5071f49dc15cd5025769f328cc9ad', '01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73'),
	('return-all', '\x2d1feee2d7f84916208231fa3fe33fff6d3a969a350b0527d86d287c28656fb5', '01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73'),
	('refunded', '\xc676d4f5c9623db3c71e942493667e5cbb329ca5b9572c897155a1961b06d8cc', '01a2d0ac-d4f8-7400-8000-64bba38e97ed'),
	('pay-refunded', '\xaed909935a02a357a6d761ba9d2aee26fc32b0ec054dcc283bf844210b7d1c3f', '01a2d0ac-d4f8-7400-8000-64bba38e97ed'),
	('refund', '\xa0b4be4857cfe6e706e90da1735eb72535eaaf0956aa4a1cb0431c61165bc9ae', '01a2d0ac-d4f8-7400-8000-64bba38e97ed'),
	('changed', '\x5b8721162cda6492b6f2520ca6146418c05e8f3a102ef2dc58ac31a081d40bd0', '01a2d0ac-d533-7e97-8000-20e79e35ceb9'),
	('left', '\x5c03a38b19c6b1a99c9fedbadbbc256138d21e7b9a2ab52105b9fddb3892d525', '01a2d0ac-d576-7eb8-8000-f9e11ac39fc6'),
	('broken-cap', '\xe9e511a51a5dca2d44549015128f3ea08a43c844060cb4c4cd6e95a6d6e81b5b', NULL),
	('free-caps', '\x95b1489edc3a5a79b252d98fe26fa12c7db3d45eed68c3cd5d1e56b33bf52a68', NULL),
	('shelf-count', '\x9dbcbd2d05ddd6e256f3e8993f75c170a566fc0fe165a44e769ea36d8f0b7692', NULL),
	('to-pack', '\xa99d8f12026d337203212f6fcb791bd343baebd49beddc035d138b060c40b2ed', '01a2d0ac-d704-7fb6-8000-6bab669208e2'),
	('pay-to-pack', '\x8b5f9ee9e7e90d69c02fd68e1fa5a2e0141980633e581c82a41ab7a709ec127c', '01a2d0ac-d704-7fb6-8000-6bab669208e2');
INSERT INTO limit_groups VALUES
	('shoe', 36, 10, 0);
INSERT INTO locks VALUES
	('shop', 'leader', 'krki2o6nfzq37b2rjrkw.2', '00:00:05', '2027-01-01 09:55:21.324582+00');
INSERT INTO movements OVERRIDING SYSTEM VALUE VALUES
	(1, 'mug', 'stock', 10, NULL, '2026-12-30 01:59:13.910957+00'),
	(2, 'größe/L', 'stock', 20, NULL, '2026-12-30 01:59:13.938162+00'),
	(65, 'mug', 'restock', 5, NULL, '2026-12-30 01:59:14.012214+00'),
	(66, 'mug', 'decrement', -2, NULL, '2026-12-30 01:59:14.050228+00'),
	(67, 'größe/L', 'reserve', -2, '01a2c4ac-45b8-7548-9f18-d00ce1b7418a', '2026-12-30 01:59:14.126328+00'),
	(68, 'mug', 'reserve', -1, '01a2c4ac-45b8-7548-9f18-d00ce1b7418a', '2026-12-30 01:59:14.126328+00'),
	(77, 'größe/L', 'reserve', -2, '01a2c4ac-4878-7ab5-a0e5-a83e0463053e', '2026-12-30 01:59:14.846112+00'),
	(78, 'mug', 'reserve', -1, '01a2c4ac-4878-7ab5-a0e5-a83e0463053e', '2026-12-30 01:59:14.846112+00'),
	(129, 'shoe-41', 'stock', 10, NULL, '2026-12-30 01:59:17.247651+00'),
	(130, 'shoe-42', 'stock', 10, NULL, '2026-12-30 01:59:17.247651+00'),
	(193, 'later', 'stock', 3, NULL, '2026-12-30 01:59:17.2878+00'),
	(194, 'withdrawn', 'stock', 3, NULL, '2026-12-30 01:59:17.317+00'),
	(257, 'shoe-41', 'adjust', -1, NULL, '2026-12-30 01:59:17.38846+00'),
	(258, 'shoe-41', 'reserve', -1, '01a2c4ac-52c3-7170-8000-177c56b314f7', '2026-12-30 01:59:17.454323+00'),
	(259, 'shoe-42', 'reserve', -1, '01a2c4ac-52c3-7170-8000-177c56b314f7', '2026-12-30 01:59:17.454323+00'),
	(260, 'shoe-41', 'return', 1, '01a2c4ac-52c3-7170-8000-177c56b314f7', '2026-12-30 01:59:17.526564+00'),
	(261, 'shoe-42', 'return', 1, '01a2c4ac-52c3-7170-8000-177c56b314f7', '2026-12-30 01:59:17.555183+00'),
	(262, 'shoe-42', 'decrement', -1, '01a2c4ac-52c3-7170-8000-177c56b314f7', '2026-12-30 01:59:17.555183+00'),
	(263, 'shoe-41', 'reserve', -1, '01a2c4ac-5354-75d2-8000-e2dda61edd44', '2026-12-30 01:59:17.589877+00'),
	(264, 'shoe-42', 'reserve', -1, '01a2c4ac-5354-75d2-8000-e2dda61edd44', '2026-12-30 01:59:17.589877+00'),
	(265, 'shoe-41', 'expire', 1, '01a2c4ac-5354-75d2-8000-e2dda61edd44', '2026-12-30 01:59:17.73241+00'),
	(266, 'shoe-42', 'expire', 1, '01a2c4ac-5354-75d2-8000-e2dda61edd44', '2026-12-30 01:59:17.73241+00'),
	(267, 'shoe-41', 'revive', -1, '01a2c4ac-5354-75d2-8000-e2dda61edd44', '2026-12-30 01:59:17.778473+00'),
	(268, 'shoe-42', 'revive', -1, '01a2c4ac-5354-75d2-8000-e2dda61edd44', '2026-12-30 01:59:17.778473+00'),
	(273, 'shoe-41', 'reserve', -1, '01a2c4ac-5683-79ae-8000-84c6088437f0', '2026-12-30 01:59:18.404662+00'),
	(274, 'shoe-42', 'reserve', -1, '01a2c4ac-5683-79ae-8000-84c6088437f0', '2026-12-30 01:59:18.404662+00'),
	(321, 'cap', 'stock', 40, NULL, '2027-01-01 09:55:16.428235+00'),
	(322, 'gone', 'stock', 4, NULL, '2027-01-01 09:55:16.428235+00'),
	(323, 'odd,"change":-7}', 'stock', 9, NULL, '2027-01-01 09:55:16.428235+00'),
	(386, 'cap', 'reserve', -2, '01a2d0ac-d28d-715c-8000-b0eae2079d15', '2027-01-01 09:55:16.751153+00'),
	(387, 'odd,"change":-7}', 'reserve', -1, '01a2d0ac-d28d-715c-8000-b0eae2079d15', '2027-01-01 09:55:16.751153+00'),
	(388, 'cap', 'reserve', -3, '01a2d0ac-d2e7-7887-8000-7de7ada7be35', '2027-01-01 09:55:16.84298+00'),
	(389, 'cap', 'return', 1, '01a2d0ac-d2e7-7887-8000-7de7ada7be35', '2027-01-01 09:55:16.88587+00'),
	(390, 'cap', 'reserve', -3, '01a2d0ac-d341-73c6-8000-02bac1707c1c', '2027-01-01 09:55:16.930488+00'),
	(391, 'cap', 'return', 1, '01a2d0ac-d341-73c6-8000-02bac1707c1c', '2027-01-01 09:55:17.018504+00'),
	(392, 'cap', 'decrement', -1, '01a2d0ac-d341-73c6-8000-02bac1707c1c', '2027-01-01 09:55:17.018504+00'),
	(393, 'cap', 'reserve', -3, '01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73', '2027-01-01 09:55:17.04162+00'),
	(394, 'cap', 'return', 3, '01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73', '2027-01-01 09:55:17.342997+00'),
	(395, 'cap', 'reserve', -3, '01a2d0ac-d4f8-7400-8000-64bba38e97ed', '2027-01-01 09:55:17.3694+00'),
	(396, 'cap', 'cancel', 3, '01a2d0ac-d4f8-7400-8000-64bba38e97ed', '2027-01-01 09:55:17.41036+00'),
	(397, 'cap', 'reserve', -2, '01a2d0ac-d533-7e97-8000-20e79e35ceb9', '2027-01-01 09:55:17.430595+00'),
	(398, 'odd,"change":-7}', 'reserve', -1, '01a2d0ac-d533-7e97-8000-20e79e35ceb9', '2027-01-01 09:55:17.430595+00'),
	(399, 'cap', 'amend', 1, '01a2d0ac-d533-7e97-8000-20e79e35ceb9', '2027-01-01 09:55:17.47239+00'),
	(400, 'cap', 'reserve', -3, '01a2d0ac-d576-7eb8-8000-f9e11ac39fc6', '2027-01-01 09:55:17.496187+00'),
	(401, 'cap', 'expire', 3, '01a2d0ac-d576-7eb8-8000-f9e11ac39fc6', '2027-01-01 09:55:17.594216+00'),
	(402, 'cap', 'adjust', -1, NULL, '2027-01-01 09:55:17.689312+00'),
	(403, 'cap', 'adjust', 0, NULL, '2027-01-01 09:55:17.741923+00'),
	(404, 'cap', 'adjust', 1, NULL, '2027-01-01 09:55:17.761605+00'),
	(405, 'cap', 'reserve', -3, '01a2d0ac-d704-7fb6-8000-6bab669208e2', '2027-01-01 09:55:17.899032+00');
INSERT INTO order_items VALUES
	('01a2c4ac-45b8-7548-9f18-d00ce1b7418a', 'größe/L', 2, 0),
	('01a2c4ac-45b8-7548-9f18-d00ce1b7418a', 'mug', 1, 0),
	('01a2c4ac-4878-7ab5-a0e5-a83e0463053e', 'größe/L', 2, 0),
	('01a2c4ac-4878-7ab5-a0e5-a83e0463053e', 'mug', 1, 0),
	('01a2c4ac-52c3-7170-8000-177c56b314f7', 'shoe-41', 0, 1),
	('01a2c4ac-52c3-7170-8000-177c56b314f7', 'shoe-42', 0, 1),
	('01a2c4ac-5354-75d2-8000-e2dda61edd44', 'shoe-41', 1, 0),
	('01a2c4ac-5354-75d2-8000-e2dda61edd44', 'shoe-42', 1, 0),
	('01a2c4ac-5683-79ae-8000-84c6088437f0', 'shoe-41', 1, 0),
	('01a2c4ac-5683-79ae-8000-84c6088437f0', 'shoe-42', 1, 0),
	('01a2d0ac-d28d-715c-8000-b0eae2079d15', 'cap', 2, 0),
	('01a2d0ac-d28d-715c-8000-b0eae2079d15', 'odd,"change":-7}', 1, 0),
	('01a2d0ac-d2e7-7887-8000-7de7ada7be35', 'cap', 2, 1),
	('01a2d0ac-d341-73c6-8000-02bac1707c1c', 'cap', 2, 1),
	('01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73', 'cap', 0, 3),
	('01a2d0ac-d4f8-7400-8000-64bba38e97ed', 'cap', 3, 0),
	('01a2d0ac-d533-7e97-8000-20e79e35ceb9', 'odd,"change":-7}', 1, 0),
	('01a2d0ac-d533-7e97-8000-20e79e35ceb9', 'cap', 1, 0),
	('01a2d0ac-d576-7eb8-8000-f9e11ac39fc6', 'cap', 3, 0),
	('01a2d0ac-d704-7fb6-8000-6bab669208e2', 'cap', 3, 0);
INSERT INTO orders VALUES
	('01a2c4ac-45b8-7548-9f18-d00ce1b7418a', 'ann', 'confirmed', '2026-12-30 01:59:14.116728+00', '2126-12-06 01:59:14.116728+00', NULL, NULL, NULL, NULL),
	('01a2c4ac-4878-7ab5-a0e5-a83e0463053e', 'ann', 'reserved', '2026-12-30 01:59:14.835205+00', '2126-12-06 01:59:14.835205+00', NULL, NULL, NULL, NULL),
	('01a2c4ac-5683-79ae-8000-84c6088437f0', 'ed', 'reserved', '2026-12-30 01:59:18.403605+00', '2058-09-07 03:45:58.473165+00', NULL, NULL, NULL, NULL),
	('01a2c4ac-52c3-7170-8000-177c56b314f7', 'bo', 'confirmed', '2026-12-30 01:59:17.44309+00', '2126-12-06 01:59:17.44309+00', 'cart-1', '2026-12-30 01:59:17.490991+00', NULL, NULL),
	('01a2c4ac-5354-75d2-8000-e2dda61edd44', 'cy', 'confirmed', '2026-12-30 01:59:17.588364+00', '2026-12-30 01:59:17.690404+00', NULL, '2026-12-30 01:59:17.778864+00', NULL, NULL),
	('01a2d0ac-d28d-715c-8000-b0eae2079d15', 'gil', 'confirmed', '2027-01-01 09:55:16.749085+00', '2126-12-08 09:55:16.749085+00', NULL, '2027-01-01 09:55:16.793487+00', '2027-01-01 09:55:16.816057+00', NULL),
	('01a2d0ac-d2e7-7887-8000-7de7ada7be35', 'hal', 'confirmed', '2027-01-01 09:55:16.839533+00', '2126-12-08 09:55:16.839533+00', NULL, '2027-01-01 09:55:16.865336+00', '2027-01-01 09:55:16.907896+00', NULL),
	('01a2d0ac-d341-73c6-8000-02bac1707c1c', 'ida', 'confirmed', '2027-01-01 09:55:16.929236+00', '2126-12-08 09:55:16.929236+00', NULL, '2027-01-01 09:55:16.976522+00', '2027-01-01 09:55:16.998737+00', NULL),
	('01a2d0ac-d3b0-7b43-8000-e85ae4a1cc73', 'jo', 'confirmed', '2027-01-01 09:55:17.040704+00', '2126-12-08 09:55:17.040704+00', NULL, '2027-01-01 09:55:17.278323+00', NULL, NULL),
	('01a2d0ac-d4f8-7400-8000-64bba38e97ed', 'kit', 'cancelled', '2027-01-01 09:55:17.36825+00', '2126-12-08 09:55:17.36825+00', NULL, '2027-01-01 09:55:17.388739+00', NULL, '2027-01-01 09:55:17.409472+00'),
	('01a2d0ac-d533-7e97-8000-20e79e35ceb9', 'lou', 'reserved', '2027-01-01 09:55:17.427912+00', '2126-12-08 09:55:17.427912+00', NULL, NULL, NULL, NULL),
	('01a2d0ac-d576-7eb8-8000-f9e11ac39fc6', 'mo', 'expired', '2027-01-01 09:55:17.49492+00', '2027-01-01 09:55:17.579178+00', NULL, NULL, NULL, NULL),
	('01a2d0ac-d704-7fb6-8000-6bab669208e2', 'ned', 'confirmed', '2027-01-01 09:55:17.892982+00', '2126-12-08 09:55:17.892982+00', NULL, '2027-01-01 09:55:17.923758+00', NULL, NULL);
INSERT INTO products VALUES
	('later', '', 3, 3, NULL, 0, 0, true, '2120-01-01 09:00:00+00', '2120-01-02 09:00:00+00', NULL, 0, 0, 0, 0, 0),
	('withdrawn', '', 3, 3, NULL, 23, 2, false, NULL, NULL, NULL, 1, 0, 0, 0, 0),
	('shoe-41', 'Shoe', 9, 7, 2, 37, 26, true, NULL, NULL, 'shoe', 0, 1, 1, 0, 0),
	('größe/L', 'It''s "large"', 20, 16, NULL, 19, 15, true, NULL, NULL, NULL, 0, 2, 2, 0, 0),
	('shoe-42', 'Shoe', 10, 7, 2, 37, 24, true, NULL, NULL, 'shoe', 0, 1, 1, 1, 0),
	('mug', 'Blue mug', 15, 11, 2, 20, 20, true, NULL, NULL, NULL, 0, 1, 1, 2, 0),
	('cap', '', 40, 26, 5, 68, 58, true, NULL, NULL, NULL, 921902609933869, 1, 12, 1, 9),
	('odd,"change":-7}', '', 9, 7, NULL, 61, 10, true, NULL, NULL, NULL, 80913128578399, 1, 1, 0, 1);
INSERT INTO shop_migrations VALUES
	(11, false);
SELECT pg_catalog.setval('event_queue_ids', 48, true);
SELECT pg_catalog.setval('lease_tokens', 68, true);
SELECT pg_catalog.setval('movements_id_seq', 448, true);
ALTER TABLE ONLY carried_forward
    ADD CONSTRAINT carried_forward_pkey PRIMARY KEY (sku);
ALTER TABLE ONLY event_batches
    ADD CONSTRAINT event_batches_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY event_index_end
    ADD CONSTRAINT event_index_end_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY event_index
    ADD CONSTRAINT event_index_pkey PRIMARY KEY (sku, "position");
ALTER TABLE ONLY event_queue
    ADD CONSTRAINT event_queue_pkey PRIMARY KEY (id);
ALTER TABLE ONLY holdings
    ADD CONSTRAINT holdings_pkey PRIMARY KEY (customer_id, sku);
ALTER TABLE ONLY idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY limit_groups
    ADD CONSTRAINT limit_groups_pkey PRIMARY KEY (name);
ALTER TABLE ONLY lock_marks
    ADD CONSTRAINT lock_marks_pkey PRIMARY KEY (prefix, waiter);
ALTER TABLE ONLY locks
    ADD CONSTRAINT locks_pkey PRIMARY KEY (prefix, name);
ALTER TABLE ONLY movements
    ADD CONSTRAINT movements_pkey PRIMARY KEY (id);
ALTER TABLE ONLY order_items
    ADD CONSTRAINT order_items_pkey PRIMARY KEY (order_id, sku);
ALTER TABLE ONLY orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY products
    ADD CONSTRAINT products_pkey PRIMARY KEY (sku);
ALTER TABLE ONLY shop_migrations
    ADD CONSTRAINT shop_migrations_pkey PRIMARY KEY (version);
CREATE INDEX carried_forward_by_limit_group ON carried_forward USING btree (limit_group) WHERE (limit_group IS NOT NULL);
CREATE INDEX order_items_by_sku ON order_items USING btree (sku, order_id);
CREATE INDEX orders_by_customer_status ON orders USING btree (customer_id, status, id);
CREATE INDEX orders_by_reference ON orders USING btree (reference COLLATE "C", id) WHERE (reference IS NOT NULL);
CREATE INDEX orders_by_status ON orders USING btree (status, id) WHERE (status <> 'reserved'::order_status);
CREATE INDEX orders_due ON orders USING btree (expires_at, id) WHERE (status = 'reserved'::order_status);
CREATE INDEX products_by_limit_group ON products USING btree (limit_group) WHERE (limit_group IS NOT NULL);
