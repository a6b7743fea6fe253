package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"shop/internal/clock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func (d *deployment) prune(before time.Time, flags ...string) string {
	d.Helper()
	args := append([]string{"prune", "--before", before.Format(time.RFC3339Nano)}, flags...)
	out, code := runShop(d, stack.Settings{"DATABASE_URL": d.settings["DATABASE_URL"]}, args...)
	if code != 0 {
		d.Fatalf("shop prune exited with %d:\n%s", code, out)
	}
	return out
}

// preloadShipped stores n shipped orders of one unit each, with their idempotency keys and events.
func (i *instance) preloadShipped(sku string, n int) {
	i.Helper()
	i.create(sku, int64(n))
	i.preload(sku, n, "confirmed", "15 minutes")
	i.execAndRecount(`
		WITH lines AS (UPDATE order_items SET shipped = quantity WHERE sku = '` + sku + `' RETURNING order_id)
		UPDATE orders SET first_shipped_at = now(), shipped_at = now(), finished_at = now()
		WHERE id IN (TABLE lines)`)
	i.exec(queueEventsSQL("order.reserved", 200, `SELECT row_number() OVER (ORDER BY order_id), sku, -1, order_id
		FROM order_items WHERE sku = '`+sku+`'`))
}

func TestPruneRemovesOnlyWhatWasFinishedAndKeepsTheLedger(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg))(t)
	eachOf(t, []string{"cache_statement", "simple_protocol"}, func(t *testing.T, mode string) {
		t.Helper()
		addr := pg.Addr
		if mode == "simple_protocol" {
			addr = pooler.Addr
		}
		url := stack.WithParam(newDatabase(t, pg, addr), "default_query_exec_mode", mode)
		d := deploy(t, stack.Settings{"DATABASE_URL": url})
		d.schema = &stack.Schema{URL: strings.Replace(url, pooler.Addr, pg.Addr, 1)}
		tradeAndPrune(d.serve(nil))
	})
}

func tradeAndPrune(i *instance) {
	_, beginning := i.events("", "")
	i.createLimited("a", 20, 3)
	i.importCSV("sku,stock,limit_per_customer,limit_group\nb,5,2,pair\nc,5,2,pair")
	i.expect("200", i.change("restock", "delivery", line{"a", 1}))
	shipped := i.expect("201", i.order("shipped", "ann", line{"a", 1})).ID
	i.expect("200", i.amend(shipped, line{"a", 3}, line{"b", 2}))
	i.expect("200", i.advance("confirm", shipped))
	i.expect("200", i.onOrder(shipped, "ship", "", idempotencyHeader("parcel")...))
	i.expect("200", i.onOrder(shipped, "returns", `{"items":[{"sku":"b","quantity":1}],"restock":false}`))
	_, early := i.allEvents("", "")
	cancelled := i.expect("200", i.advance("cancel", i.order("cancelled", "bob", line{"b", 1}).ID)).ID
	gone := []string{shipped, cancelled, i.expiredOrder("cy", line{"a", 1})}
	open := i.order("open", "di", line{"a", 1}).ID
	paid := i.paidOrder("ed", line{"a", 1})
	shippedLater := i.paidOrder("flo", line{"a", 1})
	cancelledLater := i.order("", "gus", line{"a", 1}).ID
	kept := []string{open, paid, shippedLater, cancelledLater}

	old, upToDate := i.allEvents("", "")
	before := time.Now()
	i.expect("200", i.advance("ship", shippedLater))
	i.expect("200", i.advance("cancel", cancelledLater))
	ledgers := func() string {
		return i.call("GET", "/v1/products/a/books", "").body + i.call("GET", "/v1/products/b/books", "").body
	}
	want := ledgers()

	contains(i.TB, i.prune(before), "orders: 3 (1 confirmed, 1 cancelled, 1 expired)",
		fmt.Sprint("events: ", len(old), ","), "--yes")
	equal(i.TB, "orders after the preview", i.count(`SELECT count(*) FROM orders`), 7)
	contains(i.TB, i.prune(before, "--yes"), "orders: 3\n", "movements: 9\n", "keys: 3\n",
		fmt.Sprint("events: ", len(old), "\n"))
	contains(i.TB, i.prune(before, "--yes"), "orders: 0\n", "movements: 0\n", "keys: 0\n", "events: 0\n")
	for outcome, ids := range map[string][]string{"not_found": gone, "200": kept} {
		for _, id := range ids {
			i.expect(outcome, i.call("GET", "/v1/orders/"+id, ""))
		}
	}
	equal(i.TB, "the ledgers", ledgers(), want)
	equal(i.TB, "holdings with 0 units", i.count(`SELECT count(*) FROM holdings WHERE units = 0`), 0)
	i.audit()
	i.expect("limit_exceeded", i.order("shipped", "ann", line{"a", 1}))
	equal(i.TB, "the restock is replayed", i.change("restock", "delivery", line{"a", 1}).replayed(), true)
	equal(i.TB, "the open order is replayed", i.order("open", "di", line{"a", 1}).replayed(), true)

	for _, query := range []string{"", "sku=a"} {
		for _, cursor := range []string{beginning, early} {
			refusal := i.expect("cursor_expired", i.call("GET", "/v1/events?cursor="+cursor+"&"+query, ""))
			equal(i.TB, "status", refusal.status, 410)
		}
		for _, cursor := range []string{"", upToDate} {
			events, _ := i.allEvents(cursor, query)
			equal(i.TB, "the feed", fmt.Sprint(events), "[order.shipped a+0 order.cancelled a+1]")
			equal(i.TB, "the first id", events[0].ID, int64(len(old)+1))
		}
	}

	// Event ids keep rising after the whole feed is pruned. A product whose orders are pruned can be deleted.
	_, end := i.allEvents("", "")
	contains(i.TB, i.prune(time.Now().Add(time.Hour), "--yes"),
		"the current time is used", "orders: 2\n", "events: 2\n")
	i.expect("204", i.deleteProduct("b"))
	events, _ := i.allEvents(end, "")
	equal(i.TB, "the feed", fmt.Sprint(events, events[0].ID), fmt.Sprint("[product.deleted b-3] ", len(old)+3))
	i.audit()
	i.expect("limit_exceeded", i.order("", "ann", line{"c", 2})) // ann has kept one unit of b
	i.create("b", 1)
	i.expect("201", i.order("", "ann", line{"c", 2})) // the new b is in no group
	i.audit()
}

func TestPruneKeepsEveryOrderThatIsUnfinishedOrWasTouchedSince(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.create("a", 20)
	shipped := func() string { return i.expect("200", i.advance("ship", i.paidOrder("c", line{"a", 2}))).ID }
	returned, shippedAgain, refusedSince := shipped(), shipped(), shipped()
	inParcels, emptied := i.paidOrder("c", line{"a", 2}), i.paidOrder("c", line{"a", 1})
	i.expect("200", i.shipParcel(inParcels, "parcel", line{"a", 1}))
	i.expect("200", i.returnUnits(emptied, "all", line{"a", 1}, ""))
	revived, cancelledLate := i.expiredOrder("c", line{"a", 1}), i.expiredOrder("c", line{"a", 1})

	before := time.Now()
	i.expect("200", i.returnUnits(returned, "return", line{"a", 1}, ""))
	i.expect("200", i.onOrder(shippedAgain, "ship", "", idempotencyHeader("again")...))
	i.expect("too_many", i.returnUnits(refusedSince, "refused", line{"a", 3}, ""))
	i.expect("200", i.revive(revived))
	i.expect("200", i.advance("cancel", cancelledLate))

	contains(t, i.prune(before, "--yes"), "orders: 2\n")
	i.expect("not_found", i.call("GET", "/v1/orders/"+emptied, ""))
	i.expect("not_found", i.call("GET", "/v1/orders/"+refusedSince, ""))
	retry := i.expect("200", i.returnUnits(returned, "return", line{"a", 1}, ""))
	equal(t, "the return is replayed", retry.replayed(), true)
	contains(t, i.closeIdempotencyKey("again").body, `"used":true`)
	i.audit()
}

func TestPruneCanBeKilledInEachPassDuringASale(t *testing.T) {
	t.Parallel()
	const history = 21_000 // enough events for the feed to index some of them
	i := deploy(t, nil).serve(nil)
	i.preloadShipped("old", history)
	i.create("new", 1e6)
	stacktest.Eventually(t, "the feed is indexed", func() bool {
		i.events("", "sku=none")
		return i.count(`SELECT count(*) FROM event_index`) > 0
	})
	before := time.Now()
	stop := runClients(t, 1, func(ctx context.Context, _ int) {
		i.callUnchecked("POST", "/v1/orders", orderBody("buyer", line{"new", 1}))
		clock.Sleep(ctx, 20*time.Millisecond)
	})

	orderIDColumns := map[string]string{"orders": "id", "movements": "order_id", "idempotency_keys": "order_id"}
	for table, column := range orderIDColumns {
		i.exec(fmt.Sprintf(`CREATE VIEW old_%[1]s AS
			SELECT FROM %[1]s WHERE %[2]s < lpad('ffffffff', 32, '0')::uuid`, table, column))
	}
	args := []string{"prune", "--yes", "--before", before.Format(time.RFC3339Nano)}
	for _, table := range []string{"orders", "movements", "idempotency_keys"} {
		cmd := shopCommand(t, stack.Settings{"DATABASE_URL": i.schema.URL}, args...)
		stacktest.Check(t, cmd.Start())
		stacktest.Eventually(t, "the prune has begun on "+table, func() bool {
			return i.count(`SELECT count(*) FROM old_`+table) < history
		})
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		i.audit()
	}
	i.prune(before, "--yes")
	stop()
	equal(t, "old rows", i.count(`SELECT count(*)
		FROM (TABLE old_orders UNION ALL TABLE old_movements UNION ALL TABLE old_idempotency_keys) old`), 0)
	equal(t, "rows of the feed's index", i.count(`SELECT count(*) FROM event_index WHERE sku = 'old'`), 0)
	events, _ := i.allEvents("", "sku=new&limit=1000")
	equal(t, "events of the sale", int64(len(events)), i.count(`SELECT count(*) FROM orders`))
	i.audit()
}

func TestPruneCompletesAPruneInterruptedBeforeTheUpgrade(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	d.restore("0011")
	d.exec(`INSERT INTO idempotency_keys VALUES ('of a pruned order', '', gen_random_uuid())`)
	d.migrate()
	contains(t, d.prune(seedBegan, "--yes"), "orders: 0\n", "keys: 1\n")
}

// The prune removes the order after the revival has read that order, and before the revival writes.
func TestOrderThatIsPrunedMeanwhileIsNotRevived(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-row"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		i, slow := d.serve(nil), d.serve(stack.Settings{"SIMULATED_WORK": "3s"})
		i.create("a", 1)
		id := i.expiredOrder("late", line{"a", 1})
		stacktest.Eventually(t, "the unit is back", func() bool { return i.available("a") == 1 })
		revival := later(func() answer { return slow.revive(id) })
		slow.awaitRead("a")
		if strings.Contains(d.prune(time.Now(), "--yes"), "orders: 1\n") {
			i.expect("not_found", <-revival)
			equal(t, "available", i.available("a"), 1)
		} else { // the machine was so slow that the revival came first
			i.expect("200", <-revival)
		}
		d.audit()
	})
}

func TestPruneRefusesAnUnclearTimeOrAnotherSchema(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	try := func(args ...string) string {
		args = append([]string{"prune", "--yes"}, args...)
		out, code := runShop(t, stack.Settings{"DATABASE_URL": d.schema.URL}, args...)
		return fmt.Sprint("exit ", code, " ", out)
	}
	contains(t, try(), "exit 2", "--before")
	for _, unclear := range []string{"", "30d", "01/02/2020", "2020-01-02 10:00:00"} {
		contains(t, try("--before", unclear), "exit 2", "--before", "zone")
	}
	contains(t, try("--before", "2020-01-02"), "exit 1", "shop migrate")
	d.migrate()
	contains(t, try("--before", " 2020-01-02"), "exit 0", "2020-01-02T00:00:00Z")
	contains(t, try("--before", "2620-01-02"), "exit 2", "future")
	d.exec(`UPDATE shop_migrations SET version = version + 1`)
	contains(t, try("--before", "2020-01-02"), "exit 1", "the schema is at version")
}

// salePeriods is the total number of orders, and the total length, of several periods of a sale.
type salePeriods struct{ orders, seconds float64 }

func (p salePeriods) throughput() float64 { return p.orders / p.seconds }

// BenchmarkPrune removes a million orders during a sale. Run it with -benchtime 1x.
// It needs Linux for the prune's peak memory.
// The machine's speed drifts, so the prune is frozen every few seconds.
// The sale's throughput is compared between the periods in which the prune runs and those in which it is frozen.
func BenchmarkPrune(b *testing.B) {
	const buyers = 256
	d, i := fullTrial(b, "redis").deploy(1, nil)
	other := d.serve(nil)
	i.preloadShipped("old", 1_000_000)
	for d.count(unpublishedWrites) > 0 {
		i.events("", "sku=none")
	}
	d.exec(`UPDATE products SET stocked = 1e9, available = 1e9 WHERE sku = 'hot';
		UPDATE movements SET change = 1e9 WHERE sku = 'hot'`)
	d.exec(`VACUUM ANALYZE`)
	d.exec(`CHECKPOINT`)
	before := time.Now().Format(time.RFC3339Nano)
	cmd := shopCommand(b, stack.Settings{"DATABASE_URL": d.schema.URL}, "prune", "--yes", "--before", before)

	var sold atomic.Int64
	send := newKeepAliveSender(b)
	stop := runClients(b, buyers, func(ctx context.Context, n int) {
		url := []*instance{i, other}[n%2].URL() + "/v1/orders"
		status := send(ctx, "POST", url, orderBody(fmt.Sprint("buyer-", n), line{"hot", 1}))
		if status == 201 {
			sold.Add(1)
		}
	})
	time.Sleep(2 * time.Second)
	stacktest.Check(b, cmd.Start())
	ended := later(cmd.Wait)

	var running, frozen salePeriods
	measure := func(periods *salePeriods, signal syscall.Signal, length time.Duration) {
		_ = cmd.Process.Signal(signal)
		soldBefore := sold.Load()
		began := time.Now()
		time.Sleep(length)
		periods.orders += float64(sold.Load() - soldBefore)
		periods.seconds += time.Since(began).Seconds()
	}
	var peak float64
	for period := 0; len(ended) == 0; period++ {
		if period%2 == 0 {
			measure(&running, syscall.SIGCONT, 5*time.Second)
		} else {
			measure(&frozen, syscall.SIGSTOP, time.Second)
		}
		if peakSoFar, err := peakMegabytes(cmd.Process.Pid); err == nil { // it fails once the prune has ended
			peak = peakSoFar
		}
	}
	stacktest.Check(b, <-ended)
	stop()
	equal(b, "old lines", d.count(`SELECT count(*) FROM order_items WHERE sku = 'old'`), 0)
	b.ReportMetric(running.seconds, "prune-s")
	b.ReportMetric(running.throughput(), "orders/s")
	b.ReportMetric(running.throughput()/frozen.throughput(), "share-kept")
	b.ReportMetric(peak, "peak-MB")
	d.audit()
}
