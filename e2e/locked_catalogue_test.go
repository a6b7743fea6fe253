package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// lockCatalogue locks the row of every product but "free", until unlock.
func (d *deployment) lockCatalogue() (unlock func()) {
	d.Helper()
	endTransaction := d.beginInSession(`BEGIN; SELECT FROM products WHERE sku <> 'free' ORDER BY sku FOR UPDATE`)
	return func() { endTransaction("ROLLBACK") }
}

// The batcher's own tests show how waiting carts affect other buyers. This test shows that every family of strategies
// lets the batcher set those carts aside.
func TestCartsOfLockedProductsWaitWhileAFreeOneSells(t *testing.T) {
	t.Parallel()
	const carts = 100
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		d, i := trial{TB: t, strategy: strategy}.deploy(4*carts, stack.Settings{"LOCK_WAIT": "2m"})
		unlock := d.lockCatalogue()
		waiting := later(func() []answer {
			return atOnce(carts, func(n int) answer {
				cart := []string{fmt.Sprint(4 * n), fmt.Sprint(4*n + 1), fmt.Sprint(4*n + 2), fmt.Sprint(4*n + 3)}
				return i.orderUnchecked(t.Context(), cart...)
			})
		})
		i.awaitMetric("shop_waiting_requests", carts)
		for range 5 {
			i.expect("201", i.orderUnchecked(t.Context(), "free"))
		}
		equal(t, "carts still waiting", i.metric("shop_waiting_requests"), carts)
		unlock()
		equal(t, "the carts", tally(stacktest.Receive(t, "their answers", waiting)), fmt.Sprintf("map[201:%d]", carts))
		d.audit()
	})
}

// BenchmarkLockedCatalogue sends 1,000 four-line orders a second to 100,000 products while SQL or an import has them
// all locked. It reports the latency of a product that nobody locks. Run it with -benchtime 1x.
func BenchmarkLockedCatalogue(b *testing.B) {
	const products = 100_000
	edits := []byte("sku,name\n")
	for n := range products {
		edits = fmt.Appendf(edits, "%d,renamed\n", n)
	}
	for _, locker := range []string{"SQL", "Import"} {
		for _, strategy := range safeStrategies {
			b.Run(locker+"/"+strategy, func(b *testing.B) {
				t := fullTrial(b, strategy)
				d, i := t.deploy(products, stack.Settings{"LOCK_TTL": "5s"})
				stop := floodWithCarts(b, i, products)
				time.Sleep(time.Second) // to warm up
				unlocked := later(func() bool {
					if locker == "Import" {
						i.callUnchecked("POST", "/v1/imports", string(edits))
						return true
					}
					unlock := d.lockCatalogue()
					time.Sleep(4 * time.Second)
					unlock()
					return true
				})
				times := timeOrdersUntil(b, i, unlocked)
				stop()
				t.report(times[len(times)/2], "ms-median")
				t.report(times[len(times)*9/10], "ms-p90")
				t.report(times[len(times)-1], "ms-worst")
			})
		}
	}
}

// floodWithCarts sends an order of four random products every millisecond. stop waits for their answers.
func floodWithCarts(b *testing.B, i *instance, products int) (stop func()) {
	b.Helper()
	send := newKeepAliveSender(b)
	flooding, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for due := time.Now(); flooding.Err() == nil; due = due.Add(time.Millisecond) {
			time.Sleep(time.Until(due))
			cart := make([]line, 4)
			for n := range cart {
				cart[n] = line{fmt.Sprint(4*rand.N(products/4) + n), 1}
			}
			running.Go(func() { send(b.Context(), "POST", i.URL()+"/v1/orders", orderBody("buyer", cart...)) })
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// timeOrdersUntil orders the product "free" every 20 ms, and returns the sorted latencies in milliseconds.
func timeOrdersUntil(b *testing.B, i *instance, done <-chan bool) (times []float64) {
	b.Helper()
	send := newKeepAliveSender(b)
	var mu sync.Mutex
	var running sync.WaitGroup
	for len(done) == 0 {
		running.Go(func() {
			began := time.Now()
			status := send(b.Context(), "POST", i.URL()+"/v1/orders", orderBody("other", line{"free", 1}))
			if status != 201 {
				b.Errorf("a buyer of the free product got %d", status)
			}
			mu.Lock()
			defer mu.Unlock()
			times = append(times, time.Since(began).Seconds()*1000)
		})
		time.Sleep(20 * time.Millisecond)
	}
	running.Wait()
	slices.Sort(times)
	return times
}
