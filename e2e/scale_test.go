package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"shop/loadtest/stack"
)

// preload stores n orders of one unit of sku, as the service would have, with ids that sort before any new one.
func (d *deployment) preload(sku string, n int, status, expiresIn string) {
	d.Helper()
	d.execAndRecount(fmt.Sprintf(`
		WITH placed AS (
			INSERT INTO orders
			SELECT lpad(to_hex(n), 32, '0')::uuid, 'customer-' || n, '%[3]s', now(), now() + interval '%[4]s'
			FROM generate_series(1, %[2]d) n RETURNING id, customer_id
		), lines AS (INSERT INTO order_items SELECT id, '%[1]s', 1 FROM placed
		), keyed AS (INSERT INTO idempotency_keys SELECT customer_id, sha256(''), id FROM placed)
		INSERT INTO movements (sku, kind, change, order_id) SELECT '%[1]s', 'reserve', -1, id FROM placed;
		UPDATE products SET available = available - %[2]d WHERE sku = '%[1]s'`, sku, n, status, expiresIn))
}

func BenchmarkWithOrdersStored(b *testing.B) {
	for _, stored := range []int{1_000, 1_000_000} {
		d := deploy(b, nil)
		i := d.serve(nil)
		i.createLimited("hot", 1e9, 5) // a limit adds a read of the customer's holdings
		d.preload("hot", stored, "confirmed", "15 minutes")
		d.exec(`VACUUM ANALYZE`)
		d.exec(`CHECKPOINT`)
		queries := []string{"", "sku=hot", "status=confirmed", "customer_id=customer-500", "sku=hot&status=cancelled"}
		for _, query := range queries {
			b.Run(fmt.Sprintf("%d/page?%s", stored, query), func(b *testing.B) {
				reportMedian(b, func(int) { i.callUnchecked("GET", "/v1/orders?"+query, "") })
			})
		}
		b.Run(fmt.Sprint(stored, "/place"), func(b *testing.B) {
			reportMedian(b, func(n int) {
				buyer := fmt.Sprint("buyer-", n)
				i.callUnchecked("POST", "/v1/orders", orderBody(buyer, line{"hot", 1}), idempotencyHeader(buyer)...)
			})
		})
	}
}

func reportMedian(b *testing.B, call func(n int)) {
	b.Helper()
	var times []time.Duration
	for b.Loop() {
		began := time.Now()
		call(len(times))
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
}

// BenchmarkExpiry reports the longest time from expires_at until all the units were on sale again.
func BenchmarkExpiry(b *testing.B) {
	for _, strategy := range []string{"pg-row", "redis", "zookeeper"} {
		for _, orders := range []int{1, 100_000} {
			b.Run(fmt.Sprint(strategy, "/", orders), func(b *testing.B) {
				var longest int64
				for b.Loop() {
					d := deploy(b, stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_TTL": "5s", "LOCK_WAIT": "10s"})
					i := d.serve(nil)
					i.awaitMetric("shop_leader", 1)
					other := d.serve(nil)
					i.create("hot", int64(orders))
					d.preload("hot", orders, "reserved", fmt.Sprint(1+orders/20_000, " seconds"))
					for other.available("hot") < int64(orders) {
						time.Sleep(10 * time.Millisecond)
					}
					delay := d.count(`SELECT (1000 * extract(epoch FROM now() - expires_at))::bigint
						FROM orders LIMIT 1`)
					longest = max(longest, delay)
					d.audit()
					i.Stop()
					other.Stop()
				}
				b.ReportMetric(float64(longest), "longest-ms")
			})
		}
	}
}
