package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"shop/loadtest/stack"
)

// BenchmarkUnpaidRush reports how late expiry gets during a rush of buyers who never pay. Run it with -benchtime 1x.
func BenchmarkUnpaidRush(b *testing.B) {
	for _, instances := range []int{2, 4} {
		for _, strategy := range []string{"redis", "pg-row"} {
			b.Run(fmt.Sprintf("%dInstances/%s", instances, strategy), func(b *testing.B) {
				unpaidRush(fullTrial(b, strategy), instances)
			})
		}
	}
}

func unpaidRush(t trial, instances int) {
	const buyers, products, length = 1500, 1000, 30 * time.Second
	d, first := t.deploy(products, stack.Settings{"RESERVATION_TTL": "2s", "SIMULATED_WORK": "20ms", "LOCK_TTL": "5s"})
	shops := []*instance{first}
	for len(shops) < instances {
		shops = append(shops, d.serve(nil))
	}

	send := newKeepAliveSender(t)
	began := time.Now()
	stop := runClients(t, buyers, func(ctx context.Context, n int) {
		cart := []line{{fmt.Sprint(rand.N(products / 2)), 1}, {fmt.Sprint(products/2 + rand.N(products/2)), 1}}
		send(ctx, "POST", shops[n%instances].URL()+"/v1/orders", orderBody(fmt.Sprint("buyer-", n), cart...))
	})

	const overdue = ` FROM orders WHERE status = 'reserved' AND expires_at <= statement_timestamp()`
	const lateness = `SELECT coalesce(extract(epoch FROM statement_timestamp() - min(expires_at)) * 1000, 0)::bigint`
	var mostOverdueMillis int64
	for ; time.Since(began) < length; time.Sleep(250 * time.Millisecond) {
		mostOverdueMillis = max(mostOverdueMillis, d.count(lateness+overdue))
	}
	t.report(float64(mostOverdueMillis), "ms-most-overdue")
	t.report(float64(d.count(`SELECT count(*)`+overdue)), "overdue-at-end")
	t.report(float64(d.count(`SELECT count(*) FROM orders`))/time.Since(began).Seconds(), "orders/s")
	expired := d.count(`SELECT count(*) FROM orders WHERE status = 'expired'`)
	t.report(float64(expired)/time.Since(began).Seconds(), "expiries/s")
	stop()
	d.audit()
}
