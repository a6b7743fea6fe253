package feed_test

import (
	"fmt"
	"testing"
	"time"

	"shop/internal/feed"
	"shop/loadtest/stack/stacktest"
)

func TestPruneExpiresOnlyCursorsThatWouldMissAnEvent(t *testing.T) {
	f := newFixture(t)
	r := f.open()
	f.exec(restocks("a", 1))
	early := r.end()
	f.exec(restocks("a", 2))
	upToDate := r.end()
	before := time.Now()
	f.exec(restocks("a", 1))

	equal(t, "pruned events", f.prune(before), 3)
	for _, sku := range []string{"", "a"} {
		r.wantError(feed.Query{SKU: sku, Limit: 10}, feed.ErrPruned)
		r.wantError(feed.Query{After: early, SKU: sku, Limit: 10}, feed.ErrPruned)

		events, _ := r.readAll(feed.Query{After: upToDate, SKU: sku, Limit: 10})
		equal(t, "from the last pruned event", fmt.Sprint(events), "[4:a]")
		events, _ = r.readAll(feed.Query{FromOldest: true, SKU: sku, Limit: 10})
		equal(t, "without a cursor", fmt.Sprint(events), "[4:a]")
	}
}

func TestPositionsContinueAfterAPruneOfUnpublishedEvents(t *testing.T) {
	f := newFixture(t)
	f.exec(restocks("a", 3))

	conn := stacktest.Must(f.db.Connect(t.Context()))(t)
	defer conn.Close(t.Context())
	equal(t, "prunable events", stacktest.Must(feed.CountPrunable(t.Context(), conn, time.Now()))(t), 3)
	equal(t, "pruned events", f.prune(time.Now()), 3)
	equal(t, "writes left", f.count(`SELECT count(*) FROM event_writes`), 0)

	f.exec(restocks("b", 1))
	events, _ := f.open().readAll(feed.Query{FromOldest: true, Limit: 10})
	equal(t, "events", fmt.Sprint(events), "[4:b]")
}

// An idle feed learns of its last event only about once a second. So when each of these reads begins, the last event
// that the feed knows of has been pruned.
func TestReadWithoutACursorSucceedsJustAfterAPrune(t *testing.T) {
	f := newFixture(t)
	r := f.open()
	for range 3 {
		f.exec(restocks("a", 1))
		r.end()
		f.exec(restocks("a", 1))
		f.prune(time.Now())
		r.wantError(feed.Query{FromOldest: true, Limit: 100}, nil)
	}
}
