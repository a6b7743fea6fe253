package feed_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"shop/internal/feed"
	"shop/loadtest/stack/stacktest"
)

func TestCursorIsParsedOnlyAsItIsPrinted(t *testing.T) {
	cursor := feed.Cursor{Position: 12, UnixMicro: 345}
	equal(t, "the cursor", stacktest.Must(feed.ParseCursor(cursor.String()))(t), cursor)

	for _, text := range []string{"", "1", "-1.0", "01.5", "+1.5", " 1.5", "1.5x", "a.b"} {
		_, err := feed.ParseCursor(text)
		equal(t, "the refusal of "+text, errors.Is(err, feed.ErrInvalidCursor), true)
	}
}

func TestCursorResumesWithinAWriteOnAnotherInstance(t *testing.T) {
	f := newFixture(t)
	f.exec(writeEvents(100, `SELECT generate_series(1, 3), ARRAY['a']`))

	events, cursor := f.open().page(feed.Query{Limit: 2})
	equal(t, "the first page", fmt.Sprint(events), "[1:a 2:a]")
	events, _ = f.open().page(feed.Query{After: cursor, Limit: 2})
	equal(t, "the second page", fmt.Sprint(events), "[3:a]")
}

func TestCursorOfAnotherHistoryIsRefused(t *testing.T) {
	f := newFixture(t)
	f.exec(restocks("a", 2))
	r := f.open()
	end := r.end()

	for _, cursor := range []feed.Cursor{
		{Position: 1, UnixMicro: end.UnixMicro + 1},
		{Position: 2, UnixMicro: end.UnixMicro + 1},
		{Position: 3, UnixMicro: end.UnixMicro},
	} {
		r.wantError(feed.Query{After: cursor, Limit: 10}, feed.ErrInvalidCursor)
	}
}

// Some products have events both in the index and past its end. Pages begin and end within writes.
// Two SKUs are also names of JSON members, and one needs escaping.
func TestPagesOfOneProductAreThoseOfTheWholeFeed(t *testing.T) {
	f := newFixture(t)
	f.exec(writeEvents(200, `
		SELECT n, ARRAY[CASE WHEN n % 2000 < 3 THEN '"é\' WHEN n % 7001 = 0 THEN 'sku' ELSE 'filler' END]
		FROM generate_series(1, 21000) n`))
	f.exec(restocks("type", 1))
	f.exec(writeEvents(1, `SELECT 1, ARRAY['rare', 'sku']`))
	r := f.open()

	all, _ := r.readAll(feed.Query{Limit: 999})
	wantNoGaps(t, all, 21_002)
	indexed := f.count(`SELECT position FROM event_index_end`)
	equal(t, "only part of the feed is indexed", indexed > 0 && indexed <= 20_500, true)

	for _, sku := range []string{`"é\`, "sku", "type", "rare", "unknown"} {
		var want []event
		for _, e := range all {
			if slices.ContainsFunc(e.Changes, func(c change) bool { return c.SKU == sku }) {
				want = append(want, e)
			}
		}
		for _, limit := range []int{2, 100} {
			got, _ := r.readAll(feed.Query{SKU: sku, Limit: limit})
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s in pages of %d: got %v, want %v", sku, limit, got, want)
			}
		}
	}
}

func TestPageEndsAtAMegabyteAndReadsNoMore(t *testing.T) {
	const writes, eventsPerWrite, eventsPerPage = 32, 5, 50 // An event takes 20 kB.
	f := newFixture(t)
	f.exec(fmt.Sprintf(`
		INSERT INTO event_writes (skus, events)
		SELECT '{a}', array_fill('{"type":"product.updated","reason":"' || repeat('x', 20000) ||
			'","changes":[{"sku":"a","change":0,"quantity":0}]}', ARRAY[%d])
		FROM generate_series(1, %d)`, eventsPerWrite, writes))

	r := f.open()
	for _, query := range []feed.Query{{Limit: 1000}, {Limit: 1000, SKU: "a"}} {
		var all []event
		for _, size := range []int{eventsPerPage, eventsPerPage, eventsPerPage, 10} {
			events, next := r.page(query)
			equal(t, "events of a page", len(events), size)
			all = append(all, events...)
			query.After = next
		}
		wantNoGaps(t, all, writes*eventsPerWrite)
	}
	r.close()

	const writesRead = `SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_user_tables
		WHERE relid = 'event_writes'::regclass`
	rowsRead := f.growthOf(writesRead, func() {
		r := f.open()
		defer r.close()
		r.page(feed.Query{Limit: 1}) // The feed learns where it ends.
		events, _ := r.page(feed.Query{Limit: 150})
		equal(t, "events of a page", len(events), eventsPerPage)
	})
	if rowsRead > eventsPerPage/eventsPerWrite+4 {
		t.Errorf("a page of %d writes read %d", eventsPerPage/eventsPerWrite, rowsRead)
	}
}
