package e2e_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// queueEventsSQL returns SQL that stores an unpublished event for each row of a query, with perWrite events in a write.
// As in package feed, a write is a row of event_writes.
// The query's columns are a rising number, a SKU, the change of its stock, and an order's id or null.
func queueEventsSQL(eventType string, perWrite int, query string) string {
	return fmt.Sprintf(`INSERT INTO event_writes (skus, events)
		SELECT array_agg(DISTINCT sku), array_agg(json_strip_nulls(json_build_object('type', '%s', 'order_id', order_id,
			'changes', json_build_array(
				json_build_object('sku', sku, 'change', change, 'quantity', abs(change)))))::text ORDER BY n)
		FROM (%s) AS given (n, sku, change, order_id)
		GROUP BY n / %[3]d ORDER BY n / %[3]d`, eventType, query, perWrite)
}

// unpublishedWrites is SQL that counts the writes whose events have no position yet.
const unpublishedWrites = `SELECT count(*) FROM event_pending JOIN event_writes ON id >= from_id AND id < before_id`

func TestEveryChangeHasOneEvent(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	none, start := i.events("", "")
	equal(t, "events at first", len(none), 0)

	i.create("a", 10)
	i.create("b", 5)
	i.expect("200", i.call("PATCH", "/v1/products/a", `{"name":"A"}`))
	const reason = `it said ,"reference": <\>`
	i.expect("200", i.call("POST", "/v1/products/a/restock", `{"quantity":3,"reason":`+toJSON(reason)+`}`))
	const count = `{"available":12,"expected_available":13,"reference":"count-1"}`
	i.expect("200", i.call("POST", "/v1/products/a/adjust", count))
	i.expect("200", i.change("decrement", "", line{"a", 2}))
	id := i.expect("201", i.order("key", "c", line{"a", 2}, line{"b", 1})).ID
	i.expect("201", i.order("key", "c", line{"a", 2}, line{"b", 1}))
	i.expect("sold_out", i.order("", "c", line{"b", 5}))
	i.expect("200", i.call("POST", "/v1/orders/"+id+"/extend", `{"ttl_seconds":7200}`))

	i.exec(`UPDATE orders SET expires_at = now()`)
	stacktest.Eventually(t, "the order expires", func() bool { return i.available("b") == 5 })
	i.expect("200", i.call("POST", "/v1/orders/"+id+"/confirm", `{"revive":true}`))
	i.expect("200", i.call("POST", "/v1/orders/"+id+"/returns", `{"items":[{"sku":"a","quantity":1}]}`))
	i.expect("200", i.refund(id))
	i.expect("200", i.advance("cancel", id))
	i.expect("200", i.advance("confirm", i.expect("201", i.buy("b")).ID))

	events, _ := i.events(start, "")
	equal(t, "events", fmt.Sprint(events), "[product.created a+10 product.created b+5 product.updated a+0 "+
		"stock.restocked a+3 stock.adjusted a-1 "+
		"stock.decremented a-2 order.reserved a-2 b-1 order.extended a+0 b+0 "+
		"order.expired a+2 b+1 order.revived a-2 b-1 order.returned a+1 "+
		"order.cancelled a+1 b+1 order.reserved b-1 order.confirmed b+0]")
	equal(t, "the notes", events[3].Reason+"|"+events[3].Reference+"|"+events[4].Reference, reason+"||count-1")
	equal(t, "the order's id", events[6].OrderID, id)
	rebuilt, listed := replicaFromFeed(t, events), i.replicaFromLists()
	equalMaps(t, "available", rebuilt.available, listed.available)
	equalMaps(t, "status", rebuilt.statuses, listed.statuses)
}

func TestBadFeedQueriesAreRefused(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.ensureProducts("a b", 1)
	cursor := func(text string) string { return "cursor=" + base64.RawURLEncoding.EncodeToString([]byte(text)) }
	for _, query := range []string{
		"wait=31", "wait=-1", "wait=5s", "wait=NaN", "limit=0", "limit=1001", "sku=%00",
		"type=order.reserved", "cursor=1",
		cursor("products:a"), cursor("events:-1.0"), cursor("events:1"),
		cursor("events:1.5"), cursor("events:2.5"), cursor("events:3.5"),
	} {
		name, _, _ := strings.Cut(query, "=")
		contains(t, i.expect("invalid_request", i.call("GET", "/v1/events?"+query, "")).Detail, name+": ")
	}
}

func TestWaitingReadersWakeAndHoldNothingUp(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "pg-row"})
	d.settings["DATABASE_URL"] = stack.WithParam(d.schema.URL, "pool_max_conns", "1")
	reading, selling := d.serve(nil), d.serve(nil)
	selling.ensureProducts("a b", 10)
	_, cursor := reading.allEvents("", "")
	none, same := reading.events(cursor, "wait=0.2")
	equal(t, "after a wait for nothing", fmt.Sprint(none, same), "[]"+cursor)

	// Each reader asks for the longest wait, 30 s. An event that it wants, or the stop of its instance, must wake it.
	wait := func(query string) answer {
		return reading.call("GET", "/v1/events?wait=30&cursor="+cursor+"&"+query, "")
	}
	forB := later(func() answer { return wait("sku=b") })
	forNothing := later(func() []answer {
		return atOnce(40, func(n int) answer { return wait(fmt.Sprint("sku=none-", n)) })
	})
	forAny := later(func() answer { return wait("") })
	reading.events(cursor, "wait=0.5")
	reading.expect("201", reading.buy("a"))
	equal(t, "any", fmt.Sprint(eventsOf(t, stacktest.Receive(t, "any event", forAny))), "[order.reserved a-1]")
	selling.expect("201", selling.buy("b"))
	equal(t, "b", fmt.Sprint(eventsOf(t, stacktest.Receive(t, "b's event", forB))), "[order.reserved b-1]")

	began := time.Now()
	reading.Stop()
	equal(t, "the instance stopped before the waits ran out", time.Since(began) < 15*time.Second, true)
	equal(t, "exit status", reading.ExitCode(), 0)
	equal(t, "the others", tally(stacktest.Receive(t, "the other readers", forNothing)), "map[200:40]")
}

// newDatabase creates a database in pg, and returns a URL that reaches it through addr.
func newDatabase(t *testing.T, pg *stack.Postgres, addr string) string {
	t.Helper()
	name := "shop_" + strings.ToLower(rand.Text())
	stacktest.Check(t, pg.Exec(t.Context(), "CREATE DATABASE "+name))
	return strings.Replace(pg.URLVia(addr), "/postgres?", "/"+name+"?", 1)
}

func TestFeedAndImportWorkBehindAPooler(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	pooler := stacktest.Must(stacktest.PgBouncer(t.Context(), stacktest.New(t), pg))(t)
	eachOf(t, []string{"cache_statement", "exec", "simple_protocol"}, func(t *testing.T, mode string) {
		t.Helper()
		url := newDatabase(t, pg, pooler.Addr)
		i := deploy(t, stack.Settings{"DATABASE_URL": stack.WithParam(url, "default_query_exec_mode", mode)}).serve(nil)
		const sku = `o'\ $1 {"x"}`
		created := i.importCSV("sku;stock;limit_group;opens_at\n" + sku + ";5;NULL';2020-01-01T00:00:00Z\nNULL;1;;\n")
		equal(t, "created", created, counts{Created: 2})
		updated := i.importCSV("sku;limit_per_customer;on_sale\n" + sku + ";2;\nNULL;;no\n")
		equal(t, "updated", updated, counts{Updated: 2})

		i.expect("201", i.buy(sku))
		events, cursor := i.allEvents("", "limit=2")
		equalMaps(t, "available", replicaFromFeed(t, events).available, map[string]int64{sku: 4, "NULL": 1})
		events, _ = i.allEvents("", "limit=2&"+skuQuery(sku))
		equal(t, "events of one product", len(events), 3)
		i.events(cursor, "wait=0.2&sku=none")
	})
}
