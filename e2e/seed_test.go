package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// seedBegan is the start of the seeded history. Order k was placed k seconds later, and if it is finished,
// it finished at that same time.
var seedBegan = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// seedSQL describes %[1]d orders of one unit. As in a real shop, they are not spread evenly:
//   - the last %[2]d are reserved, and of the %[2]d before those, the confirmed ones wait to be packed;
//   - the product "hot" sells throughout, "new" only in the last tenth, and each of the rest at most once;
//   - the customer "regular", and cancellations, come only in the second half. Others have up to five orders.
const seedSQL = `
	CREATE TEMPORARY VIEW seed AS
	SELECT *, (status = 'confirmed' AND k <= %[1]d - 2 * %[2]d)::int AS shipped,
	       (status = 'reserved')::int AS reserved, (status = 'confirmed')::int AS confirmed
	FROM (
		SELECT k, lpad(to_hex(k), 32, '0')::uuid AS id, '%[3]s'::timestamptz + k * interval '1 s' AS at,
		       CASE WHEN k %% 10 < 3 THEN 'hot' WHEN k %% 10 < 8 AND k > %[1]d * 0.9 THEN 'new'
		            ELSE 'product-' || k END COLLATE "C" AS sku,
		       CASE WHEN k %% 11 = 0 AND k > %[1]d / 2 THEN 'regular'
		            ELSE 'customer-' || k %% (%[1]d / 5) END COLLATE "C" AS customer,
		       CASE WHEN k > %[1]d - %[2]d THEN 'reserved'::order_status WHEN k %% 7 = 0 THEN 'expired'
		            WHEN k %% 13 = 0 AND k > %[1]d / 2 THEN 'cancelled' ELSE 'confirmed' END AS status
		FROM generate_series(1, %[1]d) k
	) orders`

// seed stores size orders and size products in an empty schema, with a ledger that adds up. It stores no events.
// reserved is the number of those orders that are open reservations.
func (d *deployment) seed(size, reserved int) {
	d.Helper()
	d.migrate()
	finished, shipped := "", ""
	if d.schemaHasParcels() {
		finished = `, CASE WHEN shipped = 1 THEN at END, CASE WHEN shipped = 1 OR reserved + confirmed = 0 THEN at END`
		shipped = `, shipped`
	}
	d.exec(fmt.Sprintf(seedSQL, size, reserved, seedBegan.Format(time.RFC3339)) + `;
		SET work_mem = '256MB'; SET maintenance_work_mem = '256MB'; SET jit = off;` + withoutIndexes(`
		INSERT INTO orders
		SELECT id, customer, status, at, CASE WHEN reserved = 1 THEN now() + interval '2 h' ELSE at END, 'cart-' || k,
		       CASE WHEN confirmed = 1 THEN at END, CASE WHEN shipped = 1 THEN at END,
		       CASE WHEN status = 'cancelled' THEN at END`+finished+` FROM seed;
		INSERT INTO order_items SELECT id, sku, 1, 0`+shipped+` FROM seed;
		INSERT INTO idempotency_keys SELECT md5(k::text), sha256(''), id FROM seed;
		INSERT INTO holdings (customer_id, sku, units)
		SELECT customer, sku, sum(reserved + confirmed) FROM seed GROUP BY customer, sku;
		INSERT INTO products (sku, name, stocked, available, reserved, confirmed, shipped)
		SELECT sku, 'The ' || sku, 1e7, 1e7 - sum(reserved + confirmed), sum(reserved), sum(confirmed), sum(shipped)
		FROM (SELECT sku, reserved, confirmed, shipped FROM seed
		      UNION ALL SELECT 'product-' || k, 0, 0, 0 FROM seed WHERE k > 2) lines GROUP BY sku ORDER BY sku;
		INSERT INTO movements (sku, kind, change) SELECT sku, 'stock', stocked FROM products;
		INSERT INTO movements (sku, kind, change, order_id)
		SELECT sku, kind::movement_kind, change, id
		FROM seed, LATERAL (VALUES ('reserve', -1), (CASE status WHEN 'expired' THEN 'expire' ELSE 'cancel' END, 1))
		           AS movement (kind, change)
		WHERE change < 0 OR reserved + confirmed = 0`))
	d.exec(`VACUUM ANALYZE ` + seededTables)
}

// schemaHasParcels reports whether the schema supports parcels. The schema of the previous release does not,
// and the benchmarks can be run on that release too.
func (d *deployment) schemaHasParcels() bool {
	return d.count(`SELECT count(*) FROM pg_attribute WHERE attrelid = 'orders'::regclass
		AND attname = 'finished_at'`) > 0
}

const seededTables = `orders, order_items, idempotency_keys, holdings, products, movements`

// withoutIndexes returns SQL that drops the indexes of the seeded tables, runs sql, and builds them again.
// That is quicker than updating them for each row.
func withoutIndexes(sql string) string {
	return `
		CREATE TEMPORARY TABLE indexes AS
		SELECT coalesce('ALTER TABLE ' || indrelid::regclass || ' DROP CONSTRAINT ' || conname,
		                'DROP INDEX ' || indexrelid::regclass) AS remove,
		       coalesce('ALTER TABLE ' || indrelid::regclass || ' ADD ' || pg_get_constraintdef(c.oid),
		                pg_get_indexdef(indexrelid)) AS build
		FROM pg_index LEFT JOIN pg_constraint c ON conindid = indexrelid
		WHERE indrelid = ANY ('{` + seededTables + `}'::regclass[]);
		DO $$ BEGIN EXECUTE (SELECT string_agg(remove, ';') FROM indexes); END $$;
		` + sql + `;
		DO $$ BEGIN EXECUTE (SELECT string_agg(build, ';') FROM indexes); END $$`
}

// seedEvents publishes an event for each stored line of an order.
func (i *instance) seedEvents() {
	i.Helper()
	i.exec(queueEventsSQL("order.reserved", 200,
		`SELECT row_number() OVER (ORDER BY order_id), sku, -1, order_id FROM order_items`))
	events := i.count(`SELECT count(*) FROM order_items`)
	stacktest.EventuallyWithin(i.TB, 5*time.Minute, "the feed is published and indexed", func() bool {
		i.events("", "sku=none")
		return i.count(`SELECT coalesce(max(position), 0) FROM event_batches`) >= events &&
			i.count(`SELECT position FROM event_index_end`) >= events-20_000
	})
}

// deployWithNamedSessions is like deploy, but every session, even the test's own, has the schema's name in its
// application_name. entriesReadBy needs that.
func deployWithNamedSessions(tb testing.TB) *deployment {
	tb.Helper()
	d := deploy(tb, nil)
	d.schema.URL = stack.WithParam(d.schema.URL, "application_name", d.schema.Name)
	d.settings["DATABASE_URL"] = stack.WithParam(d.settings["DATABASE_URL"], "application_name", d.schema.Name)
	return d
}

// entriesReadBy calls work, and returns the number of rows and index entries that were read meanwhile from the tables,
// whose names are separated by commas. No instance may be running when work starts or when it returns.
func (d *deployment) entriesReadBy(tables string, work func()) int64 {
	d.Helper()
	ofTables := `WHERE schemaname = current_schema() AND relname = ANY ('{` + tables + `}')`
	// A session can delay reporting its statistics, but has reported them by the time it ends.
	entriesRead := func() int64 {
		stacktest.Eventually(d.TB, "the sessions end", func() bool {
			return d.count(`SELECT count(*) FROM pg_stat_activity
				WHERE application_name LIKE '%`+d.schema.Name+`' AND pid <> pg_backend_pid()`) == 0
		})
		return d.count(`SELECT ((SELECT sum(seq_tup_read) FROM pg_stat_user_tables ` + ofTables + `)
			+ (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes ` + ofTables + `))::bigint`)
	}
	before := entriesRead()
	work()
	return entriesRead() - before
}
