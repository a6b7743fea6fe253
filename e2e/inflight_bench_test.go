package e2e_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"shop/internal/clock"
	"shop/loadtest/stack/stacktest"
)

// BenchmarkFlood reports an instance's peak memory, and how a buyer fares, while clients stall.
// Run it with -benchtime 1x. It needs Linux, and a limit of 16,000 open files.
func BenchmarkFlood(b *testing.B) {
	for name, request := range map[string]func(n int) string{
		"same-events":  func(int) string { return rawGet("/v1/events?limit=1000") },
		"other-events": func(n int) string { return rawGet(fmt.Sprint("/v1/events?limit=", 1000-n)) },
		"orders":       func(int) string { return rawGet("/v1/orders?limit=1000") },
	} {
		b.Run("300Unread/"+name, func(b *testing.B) {
			i := deploy(b, nil).serve(nil)
			cart := i.stockLargeCart(24)
			atOnce(20, func(int) bool {
				for range 50 {
					i.callUnchecked("POST", "/v1/orders", orderBody("buyer", cart...))
				}
				return true
			})
			i.events("", "sku=none")
			measureFlood(b, i, 300, request)
		})
	}
	for name, text := range map[string]string{
		"large":    halfSent("/v1/orders", 64<<10, 60_000),
		"small":    halfSent("/v1/orders", 100, 50),
		"unwanted": halfSent("/v1/unknown", 100, 50),
	} {
		b.Run("15000HalfSent/"+name, func(b *testing.B) {
			measureFlood(b, deploy(b, nil).serve(nil), 15_000, func(int) string { return text })
		})
	}
}

func measureFlood(b *testing.B, i *instance, clients int, text func(n int) string) {
	b.Helper()
	i.create("other", 1e9)
	var failures float64
	var longest time.Duration
	send := newKeepAliveSender(b)
	stop := runClients(b, 1, func(ctx context.Context, _ int) {
		began := time.Now()
		status := send(b.Context(), "POST", i.URL()+"/v1/orders", orderBody("buyer", line{"other", 1}))
		longest = max(longest, time.Since(began))
		if status != 201 || send(b.Context(), "GET", i.URL()+"/readyz", "") != 200 {
			failures++
		}
		clock.Sleep(ctx, 10*time.Millisecond)
	})
	f := i.flood(clients, text)
	time.Sleep(5 * time.Second)
	stop()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stacktest.Must(peakMegabytes(i.PID()))(b), "peak-MB")
	b.ReportMetric(float64(f.refused.Load()), "refused")
	b.ReportMetric(failures, "failed-orders-or-readyz")
	b.ReportMetric(longest.Seconds(), "longest-order-s")
}
