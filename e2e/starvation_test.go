package e2e_test

import (
	"cmp"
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

// A starvationCase is traffic that can starve a buyer. As a test it is small, and asks only that everyone is served
// within a LOCK_WAIT that starvation would exceed. As a benchmark it has its full size, and reports its figures.
type starvationCase struct {
	name       string
	strategies []string
	run        func(trial)
}

func starvationCases() []starvationCase {
	return []starvationCase{
		{"RushOfCarts", safeStrategies, rushOfCarts},
		{"LockedRow", families, func(t trial) { stuckProduct(t, false) }},
		{"FrozenHolder", []string{"redis", "etcd", "pg-row", "pg-advisory"}, func(t trial) { stuckProduct(t, true) }},
		{"LongCart", []string{"redis-fair", "pg-row"}, longCart},
		{"ExpiryDuringASale", []string{"redis", "pg-row"}, expiryDuringASale},
		{"ManyFallDueTogether", []string{"redis", "pg-row"}, manyFallDueTogether},
		{"Overload", []string{"redis", "pg-row"}, overload},
		{"FullBatchOutlastsTheTTL", []string{"pg-row", "pg-advisory"}, fullBatchOutlastsTheTTL},
		{"WorkOutlastsTheFallback", []string{"redis"}, workOutlastsTheFallback},
	}
}

func TestNobodyStarves(t *testing.T) {
	t.Parallel()
	for _, c := range starvationCases() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			eachOf(t, c.strategies, func(t *testing.T, strategy string) {
				t.Helper()
				c.run(trial{TB: t, strategy: strategy, report: func(float64, string) {}})
			})
		})
	}
}

func BenchmarkStarvation(b *testing.B) {
	for _, c := range starvationCases() {
		for _, strategy := range c.strategies {
			b.Run(c.name+"/"+strategy, func(b *testing.B) {
				c.run(fullTrial(b, strategy))
			})
		}
	}
}

// A trial is one run of a case under one strategy: small in a test, and at full size in a benchmark.
type trial struct {
	testing.TB
	strategy string
	// database is the URL of the database to use. If it is empty, the trial uses a new schema.
	database string
	// full says that the trial has its full size.
	full bool
	// report records a figure in a benchmark, and does nothing in a test.
	report func(figure float64, unit string)
}

// fullTrial returns a trial at full size, which reports its own figures in place of the benchmark's time.
func fullTrial(b *testing.B, strategy string) trial {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	return trial{TB: b, strategy: strategy, full: true, report: b.ReportMetric}
}

// sized chooses a value by the size of the trial.
func sized[T any](t trial, small, full T) T {
	if t.full {
		return full
	}
	return small
}

// deploy starts an instance, and stocks "hot", "stuck", "free" and the given number of products named 0, 1 and so on.
// The numbered products sort before the other three.
func (t trial) deploy(products int, settings stack.Settings) (*deployment, *instance) {
	d := deploy(t.TB, settings)
	d.schema.URL = cmp.Or(t.database, d.schema.URL)
	d.settings["LOCK_STRATEGY"] = t.strategy
	d.settings["DATABASE_URL"] = d.schema.URL
	if settings["LOCK_WAIT"] == "" {
		d.settings["LOCK_WAIT"] = sized(t, "20s", "10s")
	}
	i := d.serve(nil)
	d.exec(fmt.Sprintf(`
		INSERT INTO products (sku, name, stocked, available)
		SELECT sku, '', 1000000, 1000000
		FROM (SELECT generate_series(0, %d)::text UNION VALUES ('hot'), ('stuck'), ('free')) p (sku);
		INSERT INTO movements (sku, kind, change) SELECT sku, 'stock', stocked FROM products`, products-1))
	return d, i
}

// orderUnchecked orders one of each product, and neither decodes nor checks the answer, which would slow a crowd.
func (i *instance) orderUnchecked(ctx context.Context, skus ...string) answer {
	lines := make([]line, len(skus))
	for n, sku := range skus {
		lines[n] = line{sku, 1}
	}
	_, a := i.send(ctx, "POST", "/v1/orders", orderBody("buyer", lines...))
	return a
}

// expectServed fails the test for a buyer of a crowd who is turned away, since the crowd must not starve either.
func (t trial) expectServed(ctx context.Context, a answer) {
	if a.status != 201 && ctx.Err() == nil {
		t.Errorf("a buyer of the crowd got %s", a.outcome())
	}
}

// runClients starts one goroutine for each client. Each goroutine calls request in a loop until stop.
func runClients(tb testing.TB, clients int, request func(ctx context.Context, n int)) (stop func()) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	for n := range clients {
		running.Go(func() {
			for ctx.Err() == nil {
				request(ctx, n)
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	tb.Cleanup(stop)
	return stop
}

// With the test's SIMULATED_WORK, a batch for each cart would take half a minute in all, which exceeds LOCK_WAIT.
func rushOfCarts(t trial) {
	buyers := sized(t, 150, 1500)
	d, first := t.deploy(999, stack.Settings{"SIMULATED_WORK": sized(t, "200ms", "0s")})
	p := pair{d, [2]*instance{first, d.serve(nil)}}
	began := time.Now()
	answers := slices.Concat(atOnce(buyers, func(n int) (answers []answer) {
		for range sized(t, 1, 2) {
			answers = append(answers, p.on(n).orderUnchecked(t.Context(), "hot", fmt.Sprint(rand.N(999))))
		}
		return answers
	})...)
	t.report(time.Since(began).Seconds(), "s-to-sell-all")
	equal(t, "answers", tally(answers), fmt.Sprintf("map[201:%d]", len(answers)))
	d.audit()
}

// Carts wait for a product that a row lock or a frozen holder blocks. Other buyers are served while the carts still
// wait, so those buyers cannot have waited for the carts.
func stuckProduct(t trial, byHolder bool) {
	carts := sized(t, 40, 100)
	d, i := t.deploy(carts, stack.Settings{"LOCK_WAIT": "1m"})
	var unstick func()
	if byHolder {
		holder := d.serve(stack.Settings{"SIMULATED_WORK": "50s"})
		ctx, hangUp := context.WithCancel(t.Context())
		held := later(func() answer { return holder.orderUnchecked(ctx, "stuck") })
		holder.awaitRead("stuck")
		holder.Freeze()
		unstick = func() {
			hangUp()
			<-held
			holder.Thaw()
		}
	} else {
		unstick = d.lockRow("stuck")
	}
	waiting := later(func() []answer {
		return atOnce(carts, func(n int) answer { return i.orderUnchecked(t.Context(), "hot", "stuck", fmt.Sprint(n)) })
	})
	i.awaitMetric("shop_waiting_requests", float64(carts))
	for _, sku := range []string{"hot", "free"} {
		times := make([]float64, sized(t, 20, 200))
		for n := range times {
			began := time.Now()
			i.expect("201", i.orderUnchecked(t.Context(), sku))
			times[n] = time.Since(began).Seconds() * 1000
		}
		slices.Sort(times)
		t.report(times[len(times)/2], "ms-median-"+sku)
		t.report(times[len(times)-1], "ms-worst-"+sku)
	}
	equal(t, "carts still waiting", i.metric("shop_waiting_requests"), float64(carts))
	unstick()
	equal(t, "the carts", tally(<-waiting), fmt.Sprintf("map[201:%d]", carts))
	d.audit()
}

func longCart(t trial) {
	const lines = 40
	d, first := t.deploy(lines, stack.Settings{"SIMULATED_WORK": "200ms"})
	p := pair{d, [2]*instance{first, d.serve(nil)}}
	runClients(t, 2*lines, func(ctx context.Context, n int) {
		t.expectServed(ctx, p.on(n).orderUnchecked(ctx, fmt.Sprint(n/2)))
	})
	stacktest.Eventually(t, "every product sells", func() bool {
		return d.count(`SELECT count(DISTINCT sku) FROM order_items`) == lines
	})
	skus := make([]string, lines)
	for n := range skus {
		skus[n] = fmt.Sprint(n)
	}
	began := time.Now()
	first.expect("201", first.orderUnchecked(t.Context(), skus...))
	t.report(time.Since(began).Seconds(), "s-for-the-cart")
}

func expiryDuringASale(t trial) {
	d, first := t.deploy(999, stack.Settings{"RESERVATION_TTL": sized(t, "300ms", "2s")})
	p := pair{d, [2]*instance{first, d.serve(nil)}}
	runClients(t, sized(t, 4, 256), func(ctx context.Context, n int) {
		t.expectServed(ctx, p.on(n).orderUnchecked(ctx, "hot", fmt.Sprint(rand.N(999))))
	})
	time.Sleep(sized(t, time.Second, 15*time.Second)) // the sale's head start
	sold := d.count(`SELECT count(*) FROM orders`)
	began := time.Now()
	t.report(float64(sold), "orders")
	stacktest.Eventually(t, "expiry catches up while the sale goes on", func() bool {
		return d.count(`SELECT count(*) FROM orders WHERE status = 'expired'`) > sold
	})
	t.report(time.Since(began).Seconds(), "s-to-expire-as-many")
}

func manyFallDueTogether(t trial) {
	carts := sized(t, 2000, 50_000)
	d, i := t.deploy(999, nil)
	i.expect("201", i.order("", "latecomer", line{"free", 1}))
	d.execAndRecount(fmt.Sprintf(`
		CREATE TABLE carts AS
		SELECT gen_random_uuid() AS id, n %% 500 AS a, 500 + floor(random() * 499) AS b
		FROM generate_series(1, %d) n;
		INSERT INTO orders (id, customer_id, status, created_at, expires_at)
		SELECT id, 'c', 'reserved', now(), now() FROM carts;
		INSERT INTO order_items (order_id, sku, quantity)
		SELECT id, unnest(ARRAY[a::text, b::text, 'hot']), 1 FROM carts;
		INSERT INTO movements (sku, kind, change, order_id)
		SELECT sku, 'reserve', -1, order_id FROM order_items WHERE sku <> 'free';
		UPDATE products SET available = available - units, version = version + 1
		FROM (SELECT sku AS taken, count(*) AS units FROM order_items WHERE sku <> 'free' GROUP BY sku) t
		WHERE sku = taken`, carts))
	began := time.Now()
	d.exec(`UPDATE orders SET expires_at = now() WHERE customer_id = 'latecomer'`)
	stacktest.Eventually(t, "the latecomer's unit is back", func() bool { return i.available("free") == 1_000_000 })
	t.report(time.Since(began).Seconds(), "s-for-a-later-one")
	i.awaitMetric("shop_expired_orders_total", float64(carts+1))
	t.report(time.Since(began).Seconds(), "s-for-all")
	if batches := i.metric("shop_batch_size_count"); batches > float64(carts/10) {
		t.Errorf("%d carts took %v batches", carts, batches)
	}
	d.audit()
}

// Once the queue takes LOCK_WAIT to drain, its oldest request is always about to time out.
func overload(t trial) {
	wait := sized(t, 2*time.Second, 10*time.Second)
	length := sized(t, 8, 25) // in seconds
	gap := sized(t, 25*time.Millisecond, 5*time.Millisecond)
	_, i := t.deploy(1, stack.Settings{
		"BATCH_MAX": "1", "SIMULATED_WORK": sized(t, "100ms", "20ms"), "LOCK_WAIT": wait.String(),
	})

	began := time.Now()
	secondsOfSales := atOnce(length*int(time.Second/gap), func(n int) int {
		time.Sleep(time.Until(began.Add(time.Duration(n) * gap)))
		a := i.orderUnchecked(t.Context(), "hot")
		if a.status != 201 {
			return length // past the end, and so not counted
		}
		return int(time.Since(began).Seconds())
	})

	bySecond := make([]float64, length)
	for _, second := range secondsOfSales {
		if second < length {
			bySecond[second]++
		}
	}
	t.report(slices.Max(bySecond), "sales-in-the-best-second")
	t.report(slices.Min(bySecond), "sales-in-the-worst-second")
	var early, late float64
	for second := range length / 2 {
		early += bySecond[second]
		late += bySecond[length-1-second]
	}
	if late == 0 || late < early/4 || hasStall(bySecond) {
		t.Errorf("sales by the second: %v", bySecond)
	}
}

// hasStall reports whether three seconds in a row had no sale. A busy machine can cause one or two such seconds.
func hasStall(bySecond []float64) bool {
	for i := range len(bySecond) - 2 {
		if slices.Max(bySecond[i:i+3]) == 0 {
			return true
		}
	}
	return false
}

// An errorRecorder records the errors of a test that is meant to fail, and does not report them.
type errorRecorder struct {
	testing.TB
	text string
}

func (c *errorRecorder) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestStarvationIsSeenInAShopThatStallsAndThenRecovers(t *testing.T) {
	t.Parallel()
	stalling := sabotagedDatabase(t, `
		IF (SELECT count(*) FROM orders) = 3 AND nextval('public.sabotages') = 1 THEN
			PERFORM pg_sleep(4.5);
		END IF`)
	recorder := &errorRecorder{TB: t}
	overload(trial{TB: recorder, strategy: "pg-row", database: stalling, report: func(float64, string) {}})
	contains(t, recorder.text, " 0 0 0 ")
}

// A single batch of all these buyers would outlast LOCK_TTL, and PostgreSQL would end it on every attempt.
func fullBatchOutlastsTheTTL(t trial) {
	_, i := t.deploy(1, stack.Settings{"LOCK_TTL": "3s", "SIMULATED_WORK_PER_ORDER": "100ms"})
	began := time.Now()
	answers := atOnce(40, func(int) answer { return i.orderUnchecked(t.Context(), "hot") })
	equal(t, "answers", tally(answers), "map[201:40]")
	t.report(time.Since(began).Seconds(), "s-to-sell")
}

// The other instance's writes push the slow instance into its fallback. A fallback is one transaction, which
// PostgreSQL ends before the simulated work is done.
func workOutlastsTheFallback(t trial) {
	d, slow := t.deploy(1, stack.Settings{"LOCK_TTL": "1s", "SIMULATED_WORK": "1300ms"})
	other := d.serve(stack.Settings{"LOCK_STRATEGY": "pg-row", "SIMULATED_WORK": "0s"})
	stop := runClients(t, 1, func(ctx context.Context, _ int) {
		other.orderUnchecked(ctx, "hot")
		time.Sleep(100 * time.Millisecond)
	})
	runClients(t, 1, func(ctx context.Context, _ int) { slow.orderUnchecked(ctx, "hot") })
	stacktest.Eventually(t, "a fallback", func() bool { return slow.metric("shop_fence_fallbacks_total") > 0 })
	stop()
	began := time.Now()
	slow.expect("201", retryUntilAnswered(func() answer { return slow.order("after", "buyer", line{"hot", 1}) }))
	t.report(time.Since(began).Seconds(), "s-to-resume")
	d.audit()
}

func TestQueueFullOfOneProductAdmitsOtherRequests(t *testing.T) {
	t.Parallel()
	const room = 10
	i := deploy(t, stack.Settings{"QUEUE_MAX": fmt.Sprint(room)}).serve(nil)
	i.create("hot", 100)
	i.create("other", 1)
	id := i.expect("201", i.buy("hot")).ID
	unlock := i.lockRow("hot")
	flood := later(func() []answer { return atOnce(room, func(int) answer { return i.buy("hot") }) })
	i.awaitMetric("shop_waiting_requests", room)
	i.expect("busy", i.buy("hot"))
	// The payment and the order of "other" each displace a queued order of "hot", which is answered as busy.
	payment := later(func() answer { return i.advance("confirm", id) })
	i.awaitMetric(`shop_requests_total{outcome="busy"`, 2)
	i.expect("201", i.buy("other"))
	unlock()
	i.expect("200", <-payment)
	equal(t, "the flood", tally(<-flood), "map[201:8 busy:2]")
}
