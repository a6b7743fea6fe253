package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// anyOperation applies a random operation to an order, or to one of its products. Each operation produces events.
func anyOperation(i *instance, id string, cart []line, random *rand.Rand) {
	path := "/v1/orders/" + id
	switch random.IntN(7) {
	case 0:
		i.advance("confirm", id)
	case 1:
		i.advance("cancel", id)
	case 2:
		i.advance("confirm", id)
		i.call("POST", path+"/returns", fmt.Sprintf(`{"items":%s,"restock":%t}`, toJSON(cart[1:]), random.IntN(2) == 0))
	case 3:
		i.call("POST", path+"/extend", `{"ttl_seconds":2}`)
	case 4:
		i.change("restock", "", cart[1])
	case 5:
		i.call("POST", productPath(cart[1].SKU)+"/adjust", `{"change":-1}`)
	default: // the order is left to expire
	}
}

func TestReaderRebuildsTheShopThroughAKillAndARestart(t *testing.T) {
	t.Parallel()
	pg := stacktest.Must(stacktest.New(t).Postgres(t.Context()))(t)
	d := deployOn(t, pg.URL(), pg.URL(), stack.Settings{"RESERVATION_TTL": "1s", "LOCK_TTL": "3s", "LOCK_WAIT": "3s"})
	killed := d.serve(stack.Settings{"LOCK_STRATEGY": "redis"})
	survivor := d.serve(stack.Settings{"LOCK_STRATEGY": "atomic"})
	// All products but "hot" keep selling out, so a misplaced event would take a stock count below 0.
	skus := append(survivor.ensureProducts("hot", 1e6), survivor.ensureProducts("a b c d e f", 20)...)
	sale := sellCarts(skus, anyOperation, killed, survivor)

	var events []feedEvent
	var cursor string
	var done atomic.Bool
	defer done.Store(true)
	followed := later(func() bool {
		for random := rand.New(rand.NewPCG(2, 2)); !done.Load(); time.Sleep(10 * time.Millisecond) {
			a := sale.pick(random).call("GET", "/v1/events?wait=1&limit=25&cursor="+cursor, "")
			if a.status == 200 {
				events = append(events, eventsOf(t, a)...)
				cursor = *a.Next
			} else if a.status != 0 {
				equal(t, "the reader's refusal", a.outcome(), "unavailable")
			}
		}
		return true
	})

	sale.awaitMore(t, 60)
	killed.Kill()
	sale.setInstances(survivor, d.serve(stack.Settings{"LOCK_STRATEGY": "pg-row"}))
	sale.awaitMore(t, 60)
	stacktest.Check(t, pg.Crash(t.Context()))
	stacktest.Check(t, pg.Recover(t.Context()))
	sale.awaitMore(t, 60)
	sale.stop()

	stacktest.Eventually(t, "every reservation has ended", func() bool {
		return d.count(`SELECT count(*) FROM orders WHERE status = 'reserved'`) == 0
	})
	mustSucceed := func(request func() answer) answer { return survivor.expect("200", retryUntilAnswered(request)) }
	expired := mustSucceed(func() answer { return survivor.call("GET", "/v1/orders?status=expired", "") }).Orders[0]
	mustSucceed(func() answer { return survivor.change("restock", "last", expired.Items[0]) })
	mustSucceed(func() answer { return survivor.call("POST", "/v1/orders/"+expired.ID+"/confirm", `{"revive":true}`) })

	done.Store(true)
	stacktest.Receive(t, "the reader", followed)
	if len(events) < 100 {
		t.Errorf("the reader had only %d events during the sale", len(events))
	}

	rest, _ := survivor.allEvents(cursor, "")
	rebuilt, listed := replicaFromFeed(t, append(events, rest...)), survivor.replicaFromLists()
	equalMaps(t, "available", rebuilt.available, listed.available)
	equalMaps(t, "status", rebuilt.statuses, listed.statuses)
	d.audit()
}

func TestFeedShowsNothingThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	pair := stacktest.Must(stacktest.New(t).PostgresPair(t.Context(), stack.Synchronous))(t)
	d := deployOn(t, pair.Primary.URL(), pair.URL(), nil)
	i := d.serve(nil)
	i.ensureProduct("a", 5)
	_, cursor := i.allEvents("", "")

	// If a commit's wait for the standby is cancelled, the commit is visible on the primary alone. The test cancels
	// the wait of an import, and then of the publisher. That leaves a published event which the standby lacks.
	stacktest.Check(t, pair.DetachStandby(t.Context()))
	const cancelWaits = `SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	const file = "sku,stock\nlost,1\n"
	for range 2 { // The repeat has no product to write, but its commit must wait for the standby too.
		answered := later(func() answer { return i.call("POST", "/v1/imports", file) })
		stacktest.Eventually(t, "the import is answered", func() bool {
			d.count(cancelWaits)
			return len(answered) > 0
		})
		i.expect("outcome_unknown", <-answered)
	}
	stacktest.Eventually(t, "the event is published", func() bool {
		d.count(cancelWaits)
		return d.count(`SELECT max(position) FROM event_batches`) == 2
	})
	i.expect("unavailable", i.call("GET", "/v1/events?cursor="+cursor, ""))

	stacktest.Check(t, pair.Primary.Crash(t.Context()))
	stacktest.Check(t, pair.Promote(t.Context()))
	i.buyRetrying("after", "a")
	events, _ := i.allEvents(cursor, "")
	equal(t, "after the failover", fmt.Sprint(events), "[order.reserved a-1]")
}

// The test's connection stands for an instance that was cut off while it held the lock for publishing events.
// shop must end that session.
func TestPublisherThatIsCutOffIsEnded(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	url := stack.WithParam(i.schema.URL, "application_name", "shop")
	cutOff := stacktest.Must(stack.Connect(t.Context(), url))(t)
	defer cutOff.Close(context.Background())
	stacktest.Must(cutOff.Exec(t.Context(), `BEGIN;
		SELECT pg_advisory_xact_lock(hashtextextended('publisher', tableoid::bigint)) FROM event_index_end`))(t)
	i.create("a", 1)
	i.expect("201", i.buy("a"))
	i.expect("unavailable", i.call("GET", "/v1/events", ""))
	events, _ := i.events("", "")
	equal(t, "events", fmt.Sprint(events), "[product.created a+1 order.reserved a-1]")
}

func TestCursorOutlivesADumpAndRestore(t *testing.T) {
	t.Parallel()
	pg := stacktest.Postgres(t)
	d := deploy(t, nil)
	i := d.serve(nil)
	i.create("a", 9)
	_, early := i.allEvents("", "")
	i.expect("201", i.buy("a"))
	_, last := i.allEvents(early, "")

	copied := stacktest.Must(stacktest.CopySchema(t.Context(), d.schema, pg, newDatabase(t, pg, pg.Addr)))(t)
	i.expect("201", i.buy("a"))
	_, tooLate := i.allEvents(last, "")

	restored := d.serve(stack.Settings{"DATABASE_URL": copied.URL})
	for range 2 { // the second time, the copy has a different event at the cursor's position
		refusal := restored.expect("invalid_request", restored.call("GET", "/v1/events?cursor="+tooLate, ""))
		contains(t, refusal.Detail, "restored to an earlier state")
		restored.expect("200", restored.change("restock", "", line{"a", 2}))
	}
	events, _ := restored.allEvents(early, "")
	equal(t, "from an early cursor", fmt.Sprint(events), "[order.reserved a-1 stock.restocked a+2 stock.restocked a+2]")
	events, _ = restored.allEvents(last, "sku=a")
	equal(t, "from the last", len(events), 2)
	restored.expect("invalid_request", restored.call("GET", "/v1/events?cursor="+tooLate, ""))
}
