package feed_test

import (
	"fmt"
	"testing"
	"time"

	"shop/internal/feed"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestTwoPublishersNumberEventsInOrderWithoutGaps(t *testing.T) {
	f := newFixture(t)
	first, second := f.open(), f.open()
	f.exec(writeEvents(3, `SELECT generate_series(1, 900), ARRAY['a']`))
	f.begin(restocks("rolled back", 5))(`ROLLBACK`)
	f.exec(writeEvents(3, `SELECT generate_series(901, 1800), ARRAY['a']`))

	for _, r := range []*reader{first, second} {
		events, _ := r.readAll(feed.Query{Limit: 500})
		wantNoGaps(t, events, 1800)
		for _, e := range events {
			equal(t, "the change of an event", e.Changes[0].Change, e.ID)
		}
	}
}

func TestEventsArePublishedWithNoReader(t *testing.T) {
	f := newFixture(t)
	f.open()
	f.exec(restocks("a", 10_000))

	stacktest.Eventually(t, "all are published", func() bool {
		return f.count(`SELECT count(*) FROM event_pending JOIN event_writes ON id >= from_id AND id < before_id`) == 0
	})
	equal(t, "events", f.count(`SELECT max(position) FROM event_batches`), 10_000)
}

func TestStuckWriterDelaysOnlyItsOwnEvents(t *testing.T) {
	f := newFixture(t)
	r := f.open()
	endStuckWrite := f.begin(restocks("stuck", 1))
	f.exec(restocks("b", 1))

	events, cursor := r.readAll(feed.Query{Limit: 10})
	equal(t, "meanwhile", fmt.Sprint(events), "[1:b]")

	endStuckWrite(`COMMIT`)
	events, _ = r.readAll(feed.Query{After: cursor, Limit: 10})
	equal(t, "afterwards", fmt.Sprint(events), "[2:stuck]")
}

// The test has a server of its own, because a transaction in any database of a server keeps ranges of ids pending.
func TestPublisherMissesNoLateWriteAndReadsNoDeadRows(t *testing.T) {
	t.Parallel()
	server := stacktest.Must(stacktest.New(t).Postgres(t.Context()))(t)
	f := newFixtureIn(t, stacktest.Must(stack.NewSchema(t.Context(), server.URL()))(t))
	r := f.open()
	f.exec(restocks("a", 1))
	f.begin(`SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM products`) // Like pg_dump, keep a snapshot.

	endLateWrite := f.begin(restocks("a", 450)) // One round publishes fewer writes than this.
	endFailingWrite := f.begin(restocks("a", 3))
	for n := range int64(3) {
		f.exec(restocks("a", 1))
		equal(t, "events while two writers are stuck", r.end().Position, 2+n)
	}
	endFailingWrite(`ROLLBACK`)
	endLateWrite(`COMMIT`)
	equal(t, "events once one has committed", r.end().Position, 454)

	f.exec(writeEvents(3, `SELECT generate_series(3, 21002), ARRAY['a']`))
	equal(t, "events in the end", r.end().Position, 21_454)
	equal(t, "published writes", f.count(`SELECT count(DISTINCT write_id) FROM event_batches`), 7454)
	equal(t, "pending ranges", f.count(`SELECT count(*) FROM event_pending`), 1)
	stacktest.Eventually(t, "the feed is indexed", func() bool {
		return f.count(`SELECT count(*) FROM event_index`) > 0
	})
	r.close()

	f.wantIdlePruneToReadNoDeadRows()
	const rewrites = `SELECT n_tup_upd + n_tup_del FROM pg_stat_user_tables WHERE relname = 'event_writes'`
	equal(t, "writes that were rewritten", f.count(rewrites), 0)
}

// wantIdlePruneToReadNoDeadRows measures a prune with nothing to remove, which begins with a round of publishing.
func (f *fixture) wantIdlePruneToReadNoDeadRows() {
	f.Helper()
	f.exec(`INSERT INTO event_index SELECT n::text, 20000, '{20000}' FROM generate_series(1, 5000) n`)
	prune := func() { equal(f, "pruned events", f.prune(time.Now().AddDate(-1, 0, 0)), 0) }

	// Only these two statistics show dead rows. The others count visible rows.
	const tables = ` WHERE relname IN ('event_pending', 'event_writes', 'event_index')`
	const entriesRead = `SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes` + tables
	const wholeScans = `SELECT sum(seq_scan)::bigint FROM pg_stat_user_tables` + tables
	if entries := f.growthOf(entriesRead, prune); entries > 10 {
		f.Errorf("publishing and pruning nothing read %d entries of indexes", entries)
	}
	equal(f, "scans of whole tables", f.growthOf(wholeScans, prune), 0)
}
