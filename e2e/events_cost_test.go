package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// storeLargeEvents stores and publishes n events of 20 kB for the product "a", five to a write.
func (i *instance) storeLargeEvents(n int) {
	i.Helper()
	i.exec(fmt.Sprintf(`
		INSERT INTO event_writes (skus, events)
		SELECT '{a}', array_fill('{"type":"product.updated","reason":"' || repeat('x', 20000) ||
			'","changes":[{"sku":"a","change":0,"quantity":0}]}', '{5}')
		FROM generate_series(1, %d)`, n/5))
	i.events("", "sku=none")
}

// growthOf reports how much a query of the statistics grows by work, which must end the sessions that it opens.
// It is for a deployment that is alone in its database.
func (d *deployment) growthOf(sql string, work func()) int64 {
	d.Helper()
	// A session reports what it has read at the latest when it ends.
	settled := func() int64 {
		stacktest.Eventually(d.TB, "the sessions end", func() bool {
			return d.count(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
				AND backend_type = 'client backend' AND pid <> pg_backend_pid() AND state <> 'idle in transaction'`) == 0
		})
		return d.count(sql)
	}
	before := settled()
	work()
	return settled() - before
}

// deployAlone has a database of its own, so that its sessions and snapshots can be told from those of other tests.
func deployAlone(t *testing.T, pg *stack.Postgres) *deployment {
	t.Helper()
	url := newDatabase(t, pg, pg.Addr)
	return deployOn(t, url, url, stack.Settings{"LOCK_TTL": "2m", "LOCK_WAIT": "2m"})
}

func TestPageOfEventsEndsAtAMegabyteAndReadsNoMore(t *testing.T) {
	t.Parallel()
	const stored, perPage = 160, 50
	d := deployAlone(t, stacktest.Postgres(t))
	i := d.serve(nil)
	i.storeLargeEvents(stored)
	i.Stop()

	const writesRead = `SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_user_tables WHERE relname = 'event_writes'`
	read := d.growthOf(writesRead, func() {
		i := d.serve(nil)
		defer i.Stop()
		i.events("", "limit=1") // it learns where the feed ends
		page, _ := i.events("", "limit=150")
		equal(t, "events of a page", len(page), perPage)
	})
	if read > perPage/5+4 {
		t.Errorf("a page of %d writes read %d", perPage/5, read)
	}

	i = d.serve(nil)
	for _, query := range []string{"limit=1000", "limit=1000&sku=a"} {
		var sizes []int
		for cursor, last := "", int64(0); last < stored; {
			var page []feedEvent
			page, cursor = i.events(cursor, query)
			equal(t, "the first of a page", page[0].ID, last+1)
			sizes, last = append(sizes, len(page)), page[len(page)-1].ID
		}
		equal(t, query, fmt.Sprint(sizes), "[50 50 50 10]")
	}
}

func TestLargeChangeStoresItsEventsInSmallRows(t *testing.T) {
	i := serveOne(t, nil)
	i.imported(numberedRows("sku,stock", "%04d-"+strings.Repeat("ä", 120)+",1", 500))
	equal(t, "rows", i.count(`SELECT count(*) FROM event_writes`), 2)
	events, _ := i.allEvents("", "limit=1000")
	equal(t, "products", len(replay(t, events).available), 500)
	last, _ := i.allEvents("", skuQuery(events[499].Changes[0].SKU))
	equal(t, "the events of the last", toJSON(last), toJSON(events[499:]))
}

// The server is its own, since a transaction of any database on it keeps ranges of ids pending.
func TestPublisherMissesNoLateWriteAndReadsNoDeadRows(t *testing.T) {
	t.Parallel()
	d := deployAlone(t, stacktest.Must(stacktest.New(t).Postgres(t.Context()))(t))
	i := d.serve(nil)
	i.create("a", 1)
	open := func(sql string) (end func(sql string)) {
		conn := stacktest.Must(stack.Connect(t.Context(), d.schema.URL))(t)
		t.Cleanup(func() { _ = conn.Close(context.Background()) })
		stacktest.Must(conn.Exec(t.Context(), sql))(t)
		return func(sql string) {
			stacktest.Must(conn.Exec(t.Context(), sql))(t)
			stacktest.Check(t, conn.Close(t.Context()))
		}
	}
	restock := func(writes int) string {
		return queueEvents("stock.restocked", 1, fmt.Sprintf(`SELECT generate_series(1, %d), 'a', 1, NULL`, writes))
	}
	published := func() int64 {
		i.events("", "sku=none")
		return d.count(`SELECT max(position) FROM event_batches`)
	}
	open(`BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM products`) // as a dump does

	// The late transaction has more writes than one round publishes.
	late, failing := open(`BEGIN;`+restock(450)), open(`BEGIN;`+restock(3))
	for n := range int64(3) {
		d.exec(restock(1))
		equal(t, "events while two writers are stuck", published(), 2+n)
	}
	failing(`ROLLBACK`)
	late(`COMMIT`)
	equal(t, "events once one has committed", published(), 454)
	d.exec(queueEvents("stock.restocked", 3, `SELECT generate_series(3, 21002), 'a', 1, NULL`))
	equal(t, "events in the end", published(), 21_454)
	equal(t, "writes with one place", d.count(`SELECT count(DISTINCT write_id) FROM event_batches`), 7454)
	equal(t, "pending ranges", d.count(`SELECT count(*) FROM event_pending`), 1)
	stacktest.Eventually(t, "the feed is indexed", func() bool {
		return published() > 0 && d.count(`SELECT count(*) FROM event_index`) > 0
	})
	i.Stop()

	// A prune begins with one round of publishing, and this one has nothing to remove.
	d.exec(`INSERT INTO event_index SELECT n::text, 20000, '{20000}' FROM generate_series(1, 5000) n`)
	prune := func() { contains(t, d.prune(time.Now().AddDate(-1, 0, 0), "--yes"), "events: 0\n") }
	const tables = ` WHERE relname IN ('event_pending', 'event_writes', 'event_index')`
	// Only these two figures show dead rows: the others count the rows that were visible.
	const entriesRead = `SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes` + tables
	const wholeScans = `SELECT sum(seq_scan)::bigint FROM pg_stat_user_tables` + tables
	if read := d.growthOf(entriesRead, prune); read > 10 {
		t.Errorf("publishing and pruning nothing read %d entries of indexes", read)
	}
	equal(t, "scans of whole tables", d.growthOf(wholeScans, prune), 0)
	const changes = `SELECT n_tup_upd + n_tup_del FROM pg_stat_user_tables WHERE relname = 'event_writes'`
	equal(t, "writes that were rewritten", d.count(changes), 0)
}

// After a move by logical replication, and a prune, no stored row has the ids that the sequence gives again.
func TestWriteThatNoPublisherWouldFindIsRefused(t *testing.T) {
	i := serveOne(t, stack.Settings{"LOCK_WAIT": "3s"})
	for _, sku := range []string{"a", "b", "c"} {
		i.create(sku, 2)
	}
	_, cursor := i.allEvents("", "")
	i.prune(time.Now(), "--yes")
	equal(t, "writes after the prune", i.count(`SELECT count(*) FROM event_writes`), 0)
	i.exec(`ALTER SEQUENCE event_write_ids RESTART`)
	i.expect("unavailable", i.buy("a"))
	i.awaitLog("setval")

	i.expect("201", i.serve(nil).buy("a"))
	events, _ := i.allEvents(cursor, "")
	equal(t, "after a start", fmt.Sprint(events), "[order.reserved a-1]")
}
