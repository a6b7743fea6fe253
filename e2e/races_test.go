package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// The tests in this file reproduce races and failures that are known from other shops, on two or more instances.

// A pair is a deployment with two instances.
type pair struct {
	*deployment
	instances [2]*instance
}

// on returns the first instance for an even n, and the second for an odd n.
func (p pair) on(n int) *instance { return p.instances[n%2] }

func newPair(t *testing.T, settings stack.Settings) pair {
	t.Helper()
	d := deploy(t, settings)
	return pair{d, [2]*instance{d.serve(nil), d.serve(nil)}}
}

// forSubtest returns a copy of the pair that reports its failures to the subtest t.
func (p pair) forSubtest(t *testing.T) pair {
	t.Helper()
	d := *p.deployment
	d.TB = t
	p.deployment = &d
	for n, i := range p.instances {
		p.instances[n] = &instance{deployment: &d, Instance: i.Instance, token: i.token}
	}
	return p
}

func TestRaces(t *testing.T) {
	t.Parallel()
	eachOf(t, safeStrategies, func(t *testing.T, strategy string) {
		t.Helper()
		// SIMULATED_WORK widens the gap between read and write, so that a missing guard would show.
		p := newPair(t, stack.Settings{"LOCK_STRATEGY": strategy, "SIMULATED_WORK": "15ms"})
		for name, test := range map[string]func(pair){
			"OneOfTwoLargeOrdersWins":         oneOfTwoLargeOrdersWins,
			"OneIdempotencyKeyMakesOneOrder":  oneIdempotencyKeyMakesOneOrder,
			"OneIdempotencyKeyForTwoProducts": oneIdempotencyKeyForTwoProducts,
			"OppositeCartsDoNotDeadlock":      oppositeCartsDoNotDeadlock,
			"ConfirmedOrExpiredNeverBoth":     confirmedOrExpiredNeverBoth,
			"LimitHoldsForConcurrentOrders":   limitHoldsForConcurrentOrders,
			"CancellingTwiceReturnsUnitOnce":  cancellingTwiceReturnsOnce,
		} {
			t.Run(name, func(t *testing.T) { test(p.forSubtest(t)) })
		}
		runCartAndWarehouseRaces(t, p)
		if slices.Contains(families, strategy) {
			startAndRunSaleRaces(t, p)
		}
		p.audit()
		counters := []string{"shop_fence_refusals_total", "shop_token_resets_total", "shop_fence_fallbacks_total"}
		for _, counter := range counters {
			equal(t, counter+" with one strategy and no fault", p.on(0).metric(counter)+p.on(1).metric(counter), 0)
		}
	})
}

func oneOfTwoLargeOrdersWins(p pair) {
	p.on(0).create("five", 5)
	answers := atOnce(2, func(n int) answer { return p.on(n).order("", "buyer", line{"five", 3}) })
	equal(p, "answers", tally(answers), "map[201:1 sold_out:1]")
	equal(p, "available", p.on(0).available("five"), 2)
}

func oneIdempotencyKeyMakesOneOrder(p pair) {
	p.on(0).create("last", 1)
	answers := atOnce(20, func(n int) answer { return p.on(n).order("twenty", "buyer", line{"last", 1}) })
	equal(p, "answers", tally(answers), "map[201:20]")
	firsts := 0
	for _, a := range answers {
		equal(p, "order", a.ID, answers[0].ID)
		if !a.replayed() {
			firsts++
		}
	}
	equal(p, "answers that are no replay", firsts, 1)
	equal(p, "orders", p.count(`SELECT count(*) FROM order_items WHERE sku = 'last'`), 1)
}

// No product's lock covers an idempotency key. Of two orders with the same idempotency key, exactly one must
// take a unit. The other orders in their batches must not fail.
func oneIdempotencyKeyForTwoProducts(p pair) {
	skus := []string{"left", "right"}
	p.on(0).create(skus[0], 100)
	p.on(0).create(skus[1], 100)
	answers := atOnce(40, func(n int) answer {
		idempotencyKey := fmt.Sprint("clash", n/2)
		if n >= 20 {
			idempotencyKey = fmt.Sprint("neighbour", n)
		}
		return p.on(n).order(idempotencyKey, "buyer", line{skus[n%2], 1})
	})
	equal(p, "clashes", tally(answers[:20]), "map[201:10 idempotency_key_reused:10]")
	equal(p, "neighbours", tally(answers[20:]), "map[201:20]")
	equal(p, "available", p.on(0).available(skus[0])+p.on(0).available(skus[1]), 170)
}

func oppositeCartsDoNotDeadlock(p pair) {
	a, b := line{"cart-a", 1}, line{"cart-b", 1}
	p.on(0).create(a.SKU, 100)
	p.on(0).create(b.SKU, 100)
	answers := atOnce(100, func(n int) answer {
		if n < 50 {
			return p.on(n).order("", "buyer", a, b)
		}
		return p.on(n).order("", "buyer", b, a)
	})
	equal(p, "answers", tally(answers), "map[201:100]")
	equal(p, "available", p.on(0).available(a.SKU)+p.on(0).available(b.SKU), 0)
}

func confirmedOrExpiredNeverBoth(p pair) {
	const orders = 40
	p.on(0).create("ticket", orders)
	placed := atOnce(orders, func(n int) answer { return p.on(n).order("", fmt.Sprint("c", n), line{"ticket", 1}) })
	// One is overdue, one has time to spare, and the rest run out while they are being confirmed.
	p.exec(`UPDATE orders SET expires_at = clock_timestamp() + CASE customer_id
			WHEN 'c0' THEN interval '0' WHEN 'c1' THEN interval '1 hour' ELSE random() * interval '600 ms' END
		WHERE id IN (SELECT order_id FROM order_items WHERE sku = 'ticket')`)
	answers := atOnce(orders, func(n int) answer {
		time.Sleep(rand.N(600 * time.Millisecond))
		return p.on(n).advance("confirm", placed[n].ID)
	})
	equal(p, "the overdue order", answers[0].outcome(), "order_closed")
	equal(p, "the order with time", answers[1].outcome(), "200")
	var expired int64
	for n, a := range answers {
		want := map[string]string{"200": "confirmed", "order_closed": "expired"}[a.outcome()]
		equal(p, "status after "+a.outcome(), p.on(n+1).call("GET", "/v1/orders/"+placed[n].ID, "").orderStatus(), want)
		if want == "expired" {
			expired++
		}
	}
	equal(p, "available", p.on(0).available("ticket"), expired)
}

func limitHoldsForConcurrentOrders(p pair) {
	p.on(0).createLimited("limited", 100, 2)
	answers := atOnce(20, func(n int) answer { return p.on(n).buy("limited") })
	equal(p, "answers", tally(answers), "map[201:2 limit_exceeded:18]")
	equal(p, "available", p.on(0).available("limited"), 98)
}

func cancellingTwiceReturnsOnce(p pair) {
	p.on(0).create("returned", 1)
	id := p.on(0).expect("201", p.on(0).buy("returned")).ID
	equal(p, "answers", tally(atOnce(10, func(n int) answer { return p.on(n).advance("cancel", id) })), "map[200:10]")
	equal(p, "available", p.on(0).available("returned"), 1)
}

// The dead instance holds both the product's lock and the leadership.
func TestRetryAndExpiryGoOnAfterAnInstanceDies(t *testing.T) {
	t.Parallel()
	eachOf(t, safeStrategies, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy, "LOCK_TTL": "3s"})
		holder := d.serve(stack.Settings{"SIMULATED_WORK": "1m"})
		holder.awaitMetric("shop_leader", 1)
		other := d.serve(nil)
		other.create("one", 1)
		first := later(func() answer { return holder.order("key", "buyer", line{"one", 1}) })
		holder.awaitRead("one")
		holder.Kill()
		equal(t, "the first attempt", (<-first).status, 0)

		other.expect("201", retryUntilAnswered(func() answer { return other.order("key", "buyer", line{"one", 1}) }))
		equal(t, "orders", d.count(`SELECT count(*) FROM orders`), 1)

		d.exec(`UPDATE orders SET expires_at = clock_timestamp()`)
		stacktest.Eventually(t, "the unit is back", func() bool { return other.available("one") == 1 })
		d.audit()
	})
}

// Leases last two minutes here, so the product "A" can be sold in time only if the cart releases its lock.
func TestCartThatTimesOutLeavesNoLockHeld(t *testing.T) {
	t.Parallel()
	eachOf(t, safeStrategies, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		slow := d.serve(stack.Settings{"SIMULATED_WORK": "100s"})
		impatient := d.serve(stack.Settings{"LOCK_WAIT": "1s"})
		slow.create("A", 1)
		slow.create("B", 1)
		if !strategies.Named(strategy).TakesLock() { // it has no lock for another instance to hold
			d.lockRow("B")
		} else {
			ctx, hangUp := context.WithCancel(t.Context())
			holder := later(func() answer {
				return slow.callUntil(ctx, "POST", "/v1/orders", orderBody("buyer", line{"B", 1}))
			})
			defer func() { hangUp(); <-holder }()
			slow.awaitRead("B")
		}
		equal(t, "the cart", impatient.order("", "buyer", line{"A", 1}, line{"B", 1}).status, 503)
		impatient.expect("201", retryUntilAnswered(func() answer { return impatient.buy("A") }))
		equal(t, "B available", slow.available("B"), 1)
	})
}

// Two instances take turns at the hot product's lock. A batch first waits only briefly for its locks, so the cart
// at a third instance never gets that lock in its first wait.
func TestCartIsNotStarvedByItsHotProduct(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis-fair", "pg-row", "pg-advisory"}, func(t *testing.T, strategy string) {
		t.Helper()
		p := newPair(t, stack.Settings{"LOCK_STRATEGY": strategy, "SIMULATED_WORK": "350ms", "BATCH_MAX": "1"})
		patient := p.serve(nil)
		patient.create("a", 1)
		patient.create("hot", 1000)
		ctx, stop := context.WithCancel(t.Context())
		buyers := later(func() []answer {
			return atOnce(4, func(n int) (a answer) {
				for ctx.Err() == nil {
					a = p.on(n).callUntil(ctx, "POST", "/v1/orders", orderBody("buyer", line{"hot", 1}))
				}
				return a
			})
		})
		defer func() { stop(); <-buyers }()
		p.on(0).awaitRead("hot")
		p.on(1).awaitRead("hot")

		cart := later(func() answer { return patient.order("", "c", line{"a", 1}, line{"hot", 1}) })
		patient.expect("201", stacktest.Receive(t, "the cart", cart))
	})
}

// If retried carts did not all lock "a" and "b" in the same sequence, they would deadlock again and again.
func TestCartsRecoverFromAStall(t *testing.T) {
	t.Parallel()
	const carts = 16
	d := deploy(t, stack.Settings{"BATCH_MAX": "1"})
	defaultPool := stack.Settings{"DATABASE_URL": d.schema.URL}
	p := pair{d, [2]*instance{d.serve(defaultPool), d.serve(defaultPool)}}
	p.on(0).create("a", 1000)
	p.on(0).create("b", 1000)
	for n := range carts {
		p.on(0).create(fmt.Sprint("p", n), 1000)
	}
	unlock := p.lockRow("b")
	bought := later(func() []answer {
		return atOnce(carts, func(n int) (a answer) {
			for range 10 {
				a = p.on(n).order("", "c", line{"a", 1}, line{"b", 1}, line{fmt.Sprint("p", n), 1})
			}
			return a
		})
	})
	time.Sleep(2 * time.Second) // the stall
	unlock()
	equal(t, "last answers", tally(stacktest.Receive(t, "every cart", bought)), "map[201:16]")
}
