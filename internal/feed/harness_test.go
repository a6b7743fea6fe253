package feed_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"shop/internal/feed"
	"shop/internal/postgres"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

// A fixture is a migrated schema of one test.
type fixture struct {
	*testing.T
	schema *stack.Schema
	db     postgres.Database
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return newFixtureIn(t, stacktest.Schema(t))
}

func newFixtureIn(t *testing.T, schema *stack.Schema) *fixture {
	t.Helper()
	// The application_name lets growthOf tell this test's sessions from those of other tests.
	schema.URL = stack.WithParam(schema.URL, "application_name", schema.Name)
	db := stacktest.Must(postgres.Parse(schema.URL))(t)
	stacktest.Must(db.Migrate(t.Context(), slog.New(slog.DiscardHandler)))(t)
	return &fixture{T: t, schema: schema, db: db}
}

func (f *fixture) exec(sql string) {
	f.Helper()
	stacktest.Check(f, f.schema.Exec(f.Context(), sql))
}

// count runs sql, and returns the integer that it selects.
func (f *fixture) count(sql string) int64 {
	f.Helper()
	return stacktest.QueryInt(f, f.schema, sql)
}

// begin runs sql in a transaction, which stays open until end is called with COMMIT or ROLLBACK.
func (f *fixture) begin(sql string) (end func(sql string)) {
	f.Helper()
	conn := stacktest.Must(stack.Connect(f.Context(), f.schema.URL))(f)
	f.Cleanup(func() { _ = conn.Close(context.Background()) })
	stacktest.Must(conn.Exec(f.Context(), `BEGIN; `+sql))(f)
	return func(sql string) {
		stacktest.Must(conn.Exec(f.Context(), sql))(f)
		stacktest.Check(f, conn.Close(f.Context()))
	}
}

// growthOf runs work, and returns how much the result of sql, a query of PostgreSQL's statistics, has increased. No
// feed may be open before or after work, because a session may not report its statistics until it ends.
func (f *fixture) growthOf(sql string, work func()) int64 {
	f.Helper()
	countAfterSessionsEnd := func() int64 {
		stacktest.Eventually(f, "the sessions end", func() bool {
			return f.count(`SELECT count(*) FROM pg_stat_activity
				WHERE application_name LIKE '%' || current_schema()
				  AND pid <> pg_backend_pid() AND state <> 'idle in transaction'`) == 0
		})
		return f.count(sql)
	}
	before := countAfterSessionsEnd()
	work()
	return countAfterSessionsEnd() - before
}

// prune returns the number of events that it has removed.
func (f *fixture) prune(before time.Time) (removed int64) {
	f.Helper()
	pool := stacktest.Must(f.db.DedicatedPool(1, time.Minute))(f)
	defer pool.Close()

	stacktest.Check(f, feed.PublishAll(f.Context(), pool))
	for _, pass := range feed.PrunePasses(before) {
		stacktest.Check(f, pass.Run(f.Context(), pool, func(rows int64) { removed += rows }))
	}
	return removed
}

// writeEvents returns SQL that stores an event for each row of a query, with up to perWrite events in each write. The
// query must return an increasing number, which becomes the event's change of stock, and an array of SKUs.
func writeEvents(perWrite int, query string) string {
	return fmt.Sprintf(`
		WITH given (n, skus) AS (%[1]s),
		events AS (
			SELECT n / %[2]d AS write, array_agg(json_build_object('type', 'stock.restocked', 'changes',
				(SELECT json_agg(json_build_object('sku', sku, 'change', n)) FROM unnest(skus) sku)
			)::text ORDER BY n) AS events
			FROM given GROUP BY write
		),
		named AS (
			SELECT n / %[2]d AS write, array_agg(DISTINCT sku) AS skus
			FROM given, unnest(skus) sku GROUP BY write
		)
		INSERT INTO event_writes (skus, events)
		SELECT skus, events FROM events JOIN named USING (write) ORDER BY write`,
		query, perWrite)
}

// restocks returns SQL that stores the given number of writes, each with one event for the product.
func restocks(sku string, writes int) string {
	return writeEvents(1, fmt.Sprintf(`SELECT generate_series(1, %d), ARRAY['%s']`, writes, sku))
}

// A reader wraps an open Feed, and represents one instance.
type reader struct {
	*testing.T
	feed   *feed.Feed
	closed bool
}

func (f *fixture) open() *reader {
	f.Helper()
	r := &reader{T: f.T, feed: stacktest.Must(feed.Open(f.db, slog.New(slog.DiscardHandler)))(f)}
	f.Cleanup(r.close)
	return r
}

func (r *reader) close() {
	if !r.closed {
		r.closed = true
		r.feed.Close()
	}
}

type event struct {
	ID      int64
	At      time.Time
	Changes []change
}

type change struct {
	SKU    string
	Change int64
}

// String returns the event's id and its first SKU, such as "3:a".
func (e event) String() string { return fmt.Sprintf("%d:%s", e.ID, e.Changes[0].SKU) }

func eventsOf(tb testing.TB, page *feed.Page) (events []event) {
	tb.Helper()
	stacktest.Check(tb, json.Unmarshal(fmt.Appendf(nil, "[%s]", page.Events), &events))
	return events
}

// page reads one page. It tries again after any error that is not about the cursor, because a busy machine can be too
// slow to publish a backlog.
func (r *reader) page(query feed.Query) (events []event, next feed.Cursor) {
	r.Helper()
	var page *feed.Page
	var err error
	stacktest.Eventually(r, "the feed answers", func() bool {
		page, err = r.feed.Read(r.Context(), query)
		return err == nil || errors.Is(err, feed.ErrInvalidCursor) || errors.Is(err, feed.ErrPruned)
	})
	stacktest.Check(r, err)
	return eventsOf(r, page), page.Next
}

// readAll reads pages until one is empty.
func (r *reader) readAll(query feed.Query) (all []event, next feed.Cursor) {
	r.Helper()
	for {
		events, next := r.page(query)
		if len(events) == 0 {
			return all, next
		}
		all = append(all, events...)
		query.After, query.FromOldest = next, false
	}
}

// end waits until every committed write is published, and returns the cursor after the last event. It filters by a SKU
// that no event has, because an empty page ends at the end of the feed.
func (r *reader) end() feed.Cursor {
	r.Helper()
	_, end := r.page(feed.Query{FromOldest: true, SKU: "none", Limit: 1})
	return end
}

func (r *reader) wantError(query feed.Query, want error) {
	r.Helper()
	_, err := r.feed.Read(r.Context(), query)
	if !errors.Is(err, want) {
		r.Errorf("%+v: got %v, want %v", query, err, want)
	}
}

func wantNoGaps(tb testing.TB, events []event, count int) {
	tb.Helper()
	equal(tb, "events", len(events), count)
	for n, e := range events {
		if e.ID != int64(n+1) {
			tb.Fatalf("event %d has the id %d", n+1, e.ID)
		}
	}
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}
