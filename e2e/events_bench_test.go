package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// Run the benchmarks of this file with -benchtime 1x.

// keepSelling starts 64 buyers, and counts their orders. Each cart has the given number of lines,
// chosen from 1,000 products.
func keepSelling(b *testing.B, i *instance, lines int) (sold *atomic.Int64, stop func()) {
	b.Helper()
	sold = new(atomic.Int64)
	var carts atomic.Int64
	send := newKeepAliveSender(b)
	return sold, runClients(b, 64, func(_ context.Context, buyer int) {
		cart, first := make([]line, lines), int(carts.Add(1))*lines
		for n := range cart {
			cart[n] = line{fmt.Sprint((first + n) % 1000), 1}
		}
		status := send(b.Context(), "POST", i.URL()+"/v1/orders", orderBody(fmt.Sprint("buyer-", buyer), cart...))
		if status == 201 {
			sold.Add(1)
		}
	})
}

// BenchmarkFollowers reports how readers that wait on the feed affect a sale's throughput. It also reports the pages
// that they read a second, PostgreSQL's processor use and the instance's peak memory.
func BenchmarkFollowers(b *testing.B) {
	const readers, period = 1000, 6 * time.Second
	d, i := fullTrial(b, "pg-row").deploy(1000, nil)
	sold, _ := keepSelling(b, i, 1)
	rate := func(counter *atomic.Int64) <-chan float64 {
		before := counter.Load()
		return later(func() float64 {
			time.Sleep(period)
			return float64(counter.Load()-before) / period.Seconds()
		})
	}
	alone := <-rate(sold)

	var pages, failures atomic.Int64
	follower := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: readers}}
	b.Cleanup(follower.CloseIdleConnections)
	_, start := i.events("", "sku=none")
	cursors := make([]string, readers)
	runClients(b, readers, func(ctx context.Context, n int) {
		url := i.URL() + "/v1/events?wait=30&limit=1000&cursor=" + cmp.Or(cursors[n], start)
		next, err := readNextCursor(ctx, follower, url)
		if err != nil {
			failures.Add(1)
			clock.Sleep(ctx, time.Second)
			return
		}
		cursors[n] = next
		pages.Add(1)
	})
	time.Sleep(2 * time.Second)
	before := postgresCPUSeconds(d)
	pageRate, besideReaders := rate(&pages), <-rate(sold)
	b.ReportMetric(alone, "orders/s-alone")
	b.ReportMetric(besideReaders/alone, "share-kept")
	b.ReportMetric(<-pageRate, "pages/s")
	b.ReportMetric((postgresCPUSeconds(d)-before)/period.Seconds(), "postgres-cores")
	b.ReportMetric(float64(failures.Load()), "failed-reads")
	b.ReportMetric(stacktest.Must(peakMegabytes(i.PID()))(b), "peak-MB")
}

// readNextCursor returns a page's next cursor.
// It discards the events unparsed, because parsing them would take processor time from the sale that is being measured.
func readNextCursor(ctx context.Context, client *http.Client, url string) (next string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	res, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	if _, err := io.CopyN(io.Discard, res.Body, max(0, res.ContentLength-100)); err != nil {
		return "", err
	}
	end, err := io.ReadAll(res.Body)
	_, next, found := strings.Cut(string(end), `"next_cursor":"`)
	if err != nil || !found {
		return "", fmt.Errorf("no cursor in an answer with status %d", res.StatusCode)
	}
	return strings.TrimSuffix(next, "\"}\n"), nil
}

// postgresCPUSeconds is the processor time of the PostgreSQL processes that are running. It needs Linux.
func postgresCPUSeconds(d *deployment) (seconds float64) {
	d.Helper()
	conn := stacktest.Must(stack.Connect(d.Context(), d.schema.URL))(d)
	defer conn.Close(d.Context())
	rows, _ := conn.Query(d.Context(), `SELECT pid FROM pg_stat_activity WHERE backend_type <> 'autovacuum worker'`)
	for _, pid := range stacktest.Must(pgx.CollectRows(rows, pgx.RowTo[int]))(d) {
		var nanoseconds float64
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", pid)) // a process that has just ended counts as 0
		_, _ = fmt.Sscan(string(stat), &nanoseconds)
		seconds += nanoseconds / 1e9
	}
	return seconds
}

// BenchmarkOrderCost reports the WAL and the processor time that PostgreSQL spends on an order, publishing included.
func BenchmarkOrderCost(b *testing.B) {
	for _, shape := range []struct{ lines, batch, orders int }{{1, 512, 30_000}, {4, 512, 15_000}, {1, 1, 4000}} {
		b.Run(fmt.Sprintf("lines=%d/batch=%d", shape.lines, shape.batch), func(b *testing.B) {
			d, i := fullTrial(b, "pg-row").deploy(1000, stack.Settings{"BATCH_MAX": fmt.Sprint(shape.batch)})
			const walPosition = `SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint`
			bytes, seconds := d.count(walPosition), postgresCPUSeconds(d)
			sold, stop := keepSelling(b, i, shape.lines)
			stacktest.Eventually(b, "the orders are placed", func() bool { return sold.Load() >= int64(shape.orders) })
			stop()
			i.events("", "limit=1000&sku=none") // this waits until all is published
			b.ReportMetric((postgresCPUSeconds(d)-seconds)*1e6/float64(sold.Load()), "postgres-µs/order")
			b.ReportMetric(float64(d.count(walPosition)-bytes)/float64(sold.Load()), "WAL-bytes/order")
		})
	}
}

// BenchmarkFeedBesideADump reports the processor time of a round of publishing, before and after 30,000 writes
// that an open snapshot keeps from being vacuumed.
func BenchmarkFeedBesideADump(b *testing.B) {
	d, i := fullTrial(b, "pg-row").deploy(1000, stack.Settings{"BATCH_MAX": "1"})
	dump := stacktest.Must(stack.Connect(b.Context(), d.schema.URL))(b)
	defer dump.Close(context.Background())
	stacktest.Must(dump.Exec(b.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM products`))(b)
	roundMilliseconds := func() float64 {
		const rounds = 40
		_, end := i.events("", "sku=none")
		before := postgresCPUSeconds(d)
		for range rounds {
			i.callUnchecked("GET", "/v1/events?cursor="+end, "")
		}
		return (postgresCPUSeconds(d) - before) * 1000 / rounds
	}
	b.ReportMetric(roundMilliseconds(), "ms/round-before")
	sold, stop := keepSelling(b, i, 1)
	stacktest.EventuallyWithin(b, 2*time.Minute, "the orders are placed", func() bool { return sold.Load() >= 30_000 })
	stop()
	b.ReportMetric(roundMilliseconds(), "ms/round-after")
}

// BenchmarkPruneOfNoEvents times a prune that finds nothing to remove in a feed of a million events, each for
// a different product. The other tables are small.
func BenchmarkPruneOfNoEvents(b *testing.B) {
	d := deploy(b, nil)
	d.restore("0011") // the schema of the previous release, whose binary can then be measured too
	d.exec(`
		INSERT INTO event_queue (skus, events)
		SELECT array_agg('p' || n),
		       array_agg('{"type":"product.deleted","changes":[{"sku":"p' || n || '","change":0}]}')
		FROM generate_series(1, 1000000) n GROUP BY n / 500`)
	i := d.serve(nil)
	for i.count(`SELECT max(position) FROM event_index_end`) < 980_000 {
		i.events("", "limit=1000&sku=none")
	}
	reportMedian(b, func(int) { i.prune(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), "--yes") })
}

// BenchmarkSaleBesideADump sells one product for a minute while a snapshot stays open, and then closes the snapshot.
// It reports the throughput over five seconds at three times: the start of that minute, its end, and afterwards.
func BenchmarkSaleBesideADump(b *testing.B) {
	d, i := fullTrial(b, "pg-row").deploy(1, nil)
	d.exec(`UPDATE products SET stocked = 100000000, available = 100000000`)
	dump := stacktest.Must(stack.Connect(b.Context(), d.schema.URL))(b)
	defer dump.Close(context.Background())
	stacktest.Must(dump.Exec(b.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM products`))(b)

	var sold atomic.Int64
	send := newKeepAliveSender(b)
	stop := runClients(b, 64, func(_ context.Context, buyer int) {
		status := send(b.Context(), "POST", i.URL()+"/v1/orders", orderBody(fmt.Sprint("buyer-", buyer), line{"0", 1}))
		if status == 201 {
			sold.Add(1)
		}
	})
	defer stop()
	ordersPerSecond := func() float64 {
		before := sold.Load()
		time.Sleep(5 * time.Second)
		return float64(sold.Load()-before) / 5
	}

	b.ReportMetric(ordersPerSecond(), "orders/s-at-first")
	time.Sleep(50 * time.Second)
	b.ReportMetric(ordersPerSecond(), "orders/s-after-a-minute")
	stacktest.Must(dump.Exec(b.Context(), `ROLLBACK`))(b)
	b.ReportMetric(ordersPerSecond(), "orders/s-once-closed")
}
