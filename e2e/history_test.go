package e2e_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// keepListing keeps 16 requests for a list of orders in flight, until stop is called.
func (i *instance) keepListing(query string) (stop func()) {
	ctx, cancel := context.WithCancel(i.Context())
	var lists sync.WaitGroup
	for range 16 {
		lists.Go(func() {
			for ctx.Err() == nil {
				i.send(ctx, "GET", "/v1/orders?"+query, "")
			}
		})
	}
	return func() { cancel(); lists.Wait() }
}

func TestSlowListsDelayOnlyEachOther(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-row"}, func(t *testing.T, strategy string) {
		t.Helper()
		// A view, created below, makes the read of an expired order take ten minutes.
		// The test has its own database role, so that it can tell its sessions from those of other tests.
		pg := stacktest.Postgres(t)
		role := fmt.Sprint("lister_", len(strategy), "_", stacktest.Schema(t).Name)
		const createRole = `CREATE ROLE %[1]s LOGIN PASSWORD '%[1]s'; GRANT CREATE ON DATABASE postgres TO %[1]s`
		stacktest.Check(t, pg.Exec(t.Context(), fmt.Sprintf(createRole, role)))
		url := urlAsRole(role, pg.URL())
		d := deployOn(t, url, url, stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_TTL": "2m", "LOCK_WAIT": "2m"})

		i := d.serve(nil)
		i.create("a", 10)
		d.preload("a", 1, "expired", "-1 hour")
		d.exec(`ALTER TABLE orders RENAME TO stored;
			CREATE VIEW orders AS SELECT * FROM stored
			WHERE CASE WHEN status = 'expired' THEN pg_sleep(600) IS NULL ELSE true END`)
		sleepingSessions := func() int64 {
			return d.count(`SELECT count(*) FROM pg_stat_activity
				WHERE usename = current_user AND wait_event = 'PgSleep'`)
		}

		stop := i.keepListing("sku=a&status=expired")
		defer stop()
		stacktest.Eventually(t, "the lists run", func() bool { return sleepingSessions() >= 2 })
		answers := stacktest.Receive(t, "the answers", later(func() []answer {
			placed := i.buy("a")
			return []answer{
				placed,
				i.advance("confirm", placed.ID),
				i.call("GET", productPath("a"), ""),
				i.call("GET", "/v1/products", ""),
			}
		}))
		equal(t, "outcomes", tally(answers), "map[200:3 201:1]")
		i.awaitReadiness("200")
		equal(t, "lists at the server", sleepingSessions(), 2)
		stop()
		stacktest.Eventually(t, "the queries of disconnected clients end", func() bool {
			return sleepingSessions() == 0
		})
	})
}

// giveHistory makes the first n preloaded orders one customer's, and updates the planner's statistics.
func (d *deployment) giveHistory(customer string, n int) {
	d.Helper()
	d.execAndRecount(fmt.Sprintf(`UPDATE orders SET customer_id = '%s'
		WHERE id <= lpad(to_hex(%d), 32, '0')::uuid`, customer, n))
	d.exec(`VACUUM ANALYZE orders, order_items, products`)
}

// BenchmarkBesideHistory measures sales among a million orders: while 16 slow lists run,
// and with a customer who has 100,000 of those orders.
func BenchmarkBesideHistory(b *testing.B) {
	const stored = 1_000_000
	d := deploy(b, stack.Settings{"LOCK_WAIT": "10s"})
	i := d.serve(nil)
	i.createLimited("old", 1e9, 1e6)
	i.createLimited("new", 1e9, 1e6)
	i.create("plain", 1e9)
	d.preload("old", stored, "confirmed", "15 minutes")
	// Many orders have expired, and none of those is for "old".
	// So a list of the expired orders of "old" must skip many orders.
	d.execAndRecount(`UPDATE orders SET status = 'expired' WHERE customer_id LIKE '%7';
		UPDATE order_items SET sku = 'plain' FROM orders WHERE id = order_id AND status = 'expired'`)
	d.giveHistory("regular", stored/10)
	d.exec(`CHECKPOINT`)

	place := func(customer, sku string) { i.callUnchecked("POST", "/v1/orders", orderBody(customer, line{sku, 1})) }
	for _, sku := range []string{"new", "old"} {
		b.Run("newcomer-buys-"+sku, func(b *testing.B) {
			reportMedian(b, func(n int) { place(fmt.Sprint("buyer-", n), sku) })
		})
		b.Run("regular-buys-"+sku, func(b *testing.B) { reportMedian(b, func(int) { place("regular", sku) }) })
	}
	sales := func(b *testing.B) {
		b.Helper()
		b.Run("place-and-confirm", func(b *testing.B) {
			reportMedian(b, func(int) {
				_, a := i.send(b.Context(), "POST", "/v1/orders", orderBody("buyer", line{"plain", 1}))
				i.callUnchecked("POST", a.header.Get("Location")+"/confirm", "")
			})
		})
		b.Run("readyz", func(b *testing.B) { reportMedian(b, func(int) { i.callUnchecked("GET", "/readyz", "") }) })
	}
	const slowList = "sku=old&status=expired"
	b.Run("one-list", func(b *testing.B) {
		reportMedian(b, func(int) { i.callUnchecked("GET", "/v1/orders?"+slowList, "") })
	})
	b.Run("alone", sales)
	defer i.keepListing(slowList)()
	b.Run("beside-lists", sales)
}
