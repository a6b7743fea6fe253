package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// An operator's open transaction holds the row locks of two orders: one is being paid, and one is overdue.
// The rows of their products are not locked.
func TestLockedOrderDelaysOnlyItself(t *testing.T) {
	t.Parallel()
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		i := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy}).serve(nil)
		i.create("a", 100)
		i.create("b", 100)
		cart := []line{{"a", 1}, {"b", 1}}
		paid := i.expect("201", i.order("", "locked", cart...)).ID
		i.expect("201", i.order("", "locked overdue", cart...))
		i.expect("201", i.order("", "overdue", cart...))
		endTransaction := i.beginInSession(`
			UPDATE orders SET expires_at = clock_timestamp() + interval '300 ms'
			WHERE customer_id LIKE '%overdue';
			COMMIT;
			BEGIN; SELECT FROM orders WHERE customer_id LIKE 'locked%' FOR UPDATE`)

		payment := later(func() answer { return i.advance("confirm", paid) })
		stacktest.Eventually(t, "the unlocked order expires", func() bool {
			return i.metric("shop_expired_orders_total") > 0
		})
		for range 5 {
			sale := later(func() answer { return i.order("", "c", cart...) })
			i.expect("201", stacktest.Receive(t, "a sale", sale))
		}
		i.awaitLog("an order's row is locked")
		equal(t, "payments answered", len(payment), 0)

		endTransaction("COMMIT")
		i.expect("200", <-payment)
		i.awaitMetric("shop_expired_orders_total", 2)
		i.audit()
	})
}

func TestReturnOfALockedLineDelaysOnlyItself(t *testing.T) {
	t.Parallel()
	eachOf(t, families, func(t *testing.T, strategy string) {
		t.Helper()
		i := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy}).serve(nil)
		i.create("a", 100)
		id := i.expect("201", i.buy("a")).ID
		endTransaction := i.beginInSession(`BEGIN; SELECT FROM order_items FOR UPDATE`)

		returned := later(func() answer {
			return i.call("POST", "/v1/orders/"+id+"/returns", `{"items":[{"sku":"a","quantity":1}]}`)
		})
		i.awaitLog(id)
		for range 5 {
			i.expect("201", stacktest.Receive(t, "a sale", later(func() answer { return i.buy("a") })))
		}
		equal(t, "returns answered", len(returned), 0)

		endTransaction("COMMIT")
		i.expect("200", <-returned)
		equal(t, "available", i.available("a"), 95)
	})
}

func TestPaymentOfALockedOrderIsBusyAndSaysWhy(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	i, shortWait := d.serve(nil), d.serve(stack.Settings{"LOCK_WAIT": "2s"})
	i.create("a", 1)
	id := i.expect("201", i.buy("a")).ID
	d.beginInSession(`BEGIN; SELECT FROM orders FOR UPDATE`)
	stacktest.Eventually(t, "a refusal that names the order's row", func() bool {
		a := shortWait.advance("confirm", id)
		return a.outcome() == "busy" && strings.Contains(a.Detail, "the order's row")
	})
	equal(t, "status", i.call("GET", "/v1/orders/"+id, "").orderStatus(), "reserved")
}

func TestLogNamesAStuckProduct(t *testing.T) {
	i := serveOne(t, nil)
	i.create("scarf", 1)
	unlock := i.lockRow("scarf")
	bought := later(func() answer { return i.buy("scarf") })
	i.awaitLog("product/scarf")
	unlock()
	i.expect("201", <-bought)
}

// Each order has a batch to itself, and the lock alone keeps the stock right.
func TestBatchMaxOfOneLocksOnceForEachOrder(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-row", "pg-advisory"}, func(t *testing.T, strategy string) {
		t.Helper()
		const buyers = 30
		p := newPair(t, stack.Settings{
			"LOCK_STRATEGY": strategy, "BATCH_MAX": "1", "SIMULATED_WORK": "5ms",
			"FENCING": "false", "ALLOW_OVERSELL": "true",
		})
		p.on(0).create("hot", 20)
		for n := range 3 {
			p.on(0).create(fmt.Sprint(n), buyers)
		}
		answers := atOnce(buyers, func(n int) answer {
			return p.on(n).order("", "c", line{"hot", 1}, line{fmt.Sprint(n % 3), 1})
		})
		equal(t, "answers", tally(answers), "map[201:20 sold_out:10]")
		batches := p.on(0).metric("shop_batch_size_count") + p.on(1).metric("shop_batch_size_count")
		equal(t, "batches", batches, buyers)
		equal(t, "transactions", p.count(`SELECT count(DISTINCT xmin::text) FROM orders`), 20)
		p.audit()
	})
}

// The fencing check would hide a lock that lets two batches in. So the instance with fencing on must count no
// refusal, and the stock must stay correct although the other instance has fencing off.
// A shape is a way to choose the products of a cart, as with the lab's --shape.
func TestLockAloneKeepsBatchesApartOnEveryShape(t *testing.T) {
	t.Parallel()
	const products, buyers = 200, 60
	shapes := map[string]func() []string{
		"hot":   func() []string { return []string{"hot"} },
		"carts": func() []string { return []string{"hot", fmt.Sprint(rand.N(products))} },
		"store": func() []string {
			return []string{fmt.Sprint(rand.N(3)), fmt.Sprint(3 + rand.N(20)), fmt.Sprint(23 + rand.N(products-23))}
		},
		"spread": func() []string { return []string{fmt.Sprint(rand.N(products))} },
	}
	eachOf(t, safeStrategies, func(t *testing.T, strategy string) {
		t.Helper()
		// One instance has fencing on, so that its metrics count any refusal. The other has fencing off.
		settings := stack.Settings{"SIMULATED_WORK": "5ms", "LOCK_WAIT": "2m"}
		d, withFencing := trial{TB: t, strategy: strategy}.deploy(products, settings)
		withoutFencing := d.serve(stack.Settings{"FENCING": "false", "ALLOW_OVERSELL": "true"})
		p := pair{d, [2]*instance{withFencing, withoutFencing}}
		for shape, cart := range shapes {
			answers := atOnce(buyers, func(n int) answer { return p.on(n).orderUnchecked(t.Context(), cart()...) })
			equal(t, shape, tally(answers), fmt.Sprintf("map[201:%d]", buyers))
		}
		for _, counter := range []string{
			"shop_fence_refusals_total", "shop_token_resets_total", "shop_fence_fallbacks_total",
		} {
			equal(t, counter, p.on(0).metric(counter)+p.on(1).metric(counter), 0)
		}
		d.audit()
	})
}
