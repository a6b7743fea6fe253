package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// longestOrderDuring buys one unit after another while work runs, and returns the time of the slowest order.
func (i *instance) longestOrderDuring(sku string, work func()) time.Duration {
	var done atomic.Bool
	defer done.Store(true)
	result := later(func() (longest time.Duration) {
		for ; !done.Load(); time.Sleep(5 * time.Millisecond) {
			began := time.Now()
			i.callUnchecked("POST", "/v1/orders", orderBody("buyer", line{sku, 1}))
			longest = max(longest, time.Since(began))
		}
		return longest
	})
	work()
	done.Store(true)
	return <-result
}

// peakMegabytes is the most memory that a running process has used. The peak in its resource usage would not do,
// because Linux starts that from the peak of the parent, which is this test.
func peakMegabytes(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}

// BenchmarkUpgrade migrates a million orders from schema 0001. Run it with -benchtime 1x.
func BenchmarkUpgrade(b *testing.B) {
	for b.Loop() {
		d := deploy(b, nil)
		d.restore("0001")
		d.exec(`INSERT INTO products (sku, name, stocked, available) VALUES ('hot', '', 1e9, 1e9);
			INSERT INTO movements (sku, kind, change) VALUES ('hot', 'stock', 1e9)`)
		d.preload("hot", 1_000_000, "confirmed", "15 minutes")
		d.exec(`CHECKPOINT`)
		began := time.Now()
		d.migrate()
		b.ReportMetric(time.Since(began).Seconds(), "migration-s")
		d.audit()
	}
}

// BenchmarkImport creates 100,000 products from a file of nearly 16 MiB, and then edits them all.
// Meanwhile a buyer keeps ordering another product.
// Run it with -benchtime 1x. It needs Linux for the instance's peak memory.
func BenchmarkImport(b *testing.B) {
	i := deploy(b, stack.Settings{"LOCK_TTL": "5s"}).serve(nil)
	i.create("other", 1e9)
	for _, step := range []string{"create", "edit"} {
		row := "product-%06[1]d,1200," + step + strings.Repeat(" name", 14) + ",2," + step +
			"-%[1]d,true,2030-01-01T09:00:00Z,2030-01-02T09:00:00Z"
		file := numberedRows("sku,stock,name,limit_per_customer,limit_group,on_sale,opens_at,closes_at", row, 100_000)
		b.Run(step, func(b *testing.B) {
			for b.Loop() {
				began := time.Now()
				longestOrder := i.longestOrderDuring("other", func() {
					equal(b, "unchanged rows", i.importCSV(file).Unchanged, 0)
				})
				b.ReportMetric(time.Since(began).Seconds(), "import-s")
				b.ReportMetric(longestOrder.Seconds(), "longest-order-s")
			}
			b.ReportMetric(stacktest.Must(peakMegabytes(i.PID()))(b), "peak-MB")
		})
	}
}

// BenchmarkHistory times pages of the feed, and orders that check a limit, with 100,000 and a million orders stored.
// The buyer has a tenth of those orders: expired orders of the limited product, and confirmed orders
// from before that product was sold.
func BenchmarkHistory(b *testing.B) {
	for _, orders := range []int{100_000, 1_000_000} {
		i := deploy(b, nil).serve(nil)
		i.importCSV("sku,stock,limit_per_customer,limit_group\n" +
			"earlier,1000000000,,\nhot,1000000000,1000000,shoe\nrare,1000000000,1000000,shoe")
		i.execAndRecount(fmt.Sprintf(`
			WITH past AS (
				SELECT lpad(to_hex(n), 32, '0')::uuid AS id,
				       CASE WHEN n %% 10 = 1 THEN 'regular' ELSE 'customer-' || n END AS customer,
				       CASE WHEN n < %[1]d / 2 THEN 'earlier'
				            WHEN n %% (%[1]d / 200) = 0 THEN 'rare' ELSE 'hot' END AS sku,
				       CASE WHEN n < %[1]d / 2 THEN 'confirmed' ELSE 'expired' END::order_status AS status
				FROM generate_series(1, %[1]d) n
			), placed AS (INSERT INTO orders SELECT id, customer, status, now(), now() FROM past
			), lines AS (INSERT INTO order_items SELECT id, sku, 1 FROM past)
			INSERT INTO movements (sku, kind, change, order_id) SELECT sku, 'reserve', -1, id FROM past`, orders))
		i.exec(queueEventsSQL("order.reserved", 200,
			`SELECT row_number() OVER (ORDER BY order_id), sku, -1, order_id FROM order_items`))
		for i.count(unpublishedWrites) > 0 ||
			i.count(`SELECT (SELECT max(position) FROM event_batches) - position FROM event_index_end`) > 20_000 {
			i.events("", "sku=none")
		}
		i.exec(`VACUUM ANALYZE`)
		i.exec(`CHECKPOINT`)

		_, late := i.events("", "sku=rare&limit=50") // a cursor three quarters of the way through the feed
		for _, query := range []string{"", "sku=hot", "sku=rare&limit=40"} {
			for from, cursor := range map[string]string{"start": "", "late": late} {
				b.Run(fmt.Sprintf("%d/page?%s/from-%s", orders, query, from), func(b *testing.B) {
					reportMedian(b, func(int) { i.callUnchecked("GET", "/v1/events?cursor="+cursor+"&"+query, "") })
				})
			}
		}
		b.Run(fmt.Sprint(orders, "/limit"), func(b *testing.B) {
			reportMedian(b, func(int) { i.callUnchecked("POST", "/v1/orders", orderBody("regular", line{"hot", 1})) })
		})
		i.Stop()
	}
}

// BenchmarkHousekeeping runs a prune that removes nothing, and an audit, on a million orders and products.
// Run it with -benchtime 1x. It needs Linux for the peak memory.
func BenchmarkHousekeeping(b *testing.B) {
	d := deploy(b, nil)
	d.seed(1_000_000, seededReservations)
	for _, args := range [][]string{{"prune", "--yes", "--before", seedBegan.Format(time.RFC3339)}, {"audit"}} {
		b.Run(args[0], func(b *testing.B) {
			took, peak := d.measureCommand(args...)
			b.ReportMetric(took.Seconds(), "command-s")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}
