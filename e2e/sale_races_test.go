package e2e_test

import (
	"fmt"
	"slices"
	"testing"

	"shop/loadtest/stack"
)

// startAndRunSaleRaces races a sale's operations against each other, under the strategy of the pair's deployment.
// It starts two instances of its own, since the pair's instances have the barrier off.
func startAndRunSaleRaces(t *testing.T, p pair) {
	t.Helper()
	strategy := p.strategy()
	staged := pair{p.deployment, [2]*instance{p.serveWithBarrier(strategy), p.serve(nil)}}
	runSaleRaces(t, staged, strategies.Named(strategy).TakesLock())

	for _, counter := range []string{
		"shop_fence_refusals_total", "shop_token_resets_total", "shop_fence_fallbacks_total",
	} {
		total := staged.on(0).metric(counter) + staged.on(1).metric(counter)
		equal(t, counter+" with one strategy and no fault", total, 0)
	}
}

// redis and atomic do not exclude each other at all, so only the conditions of their writes keep the stock right.
func TestSaleRacesAcrossStrategies(t *testing.T) {
	t.Parallel()
	for holder, rival := range map[string]string{"redis": "atomic", "atomic": "redis"} {
		t.Run(holder+" holds", func(t *testing.T) {
			t.Parallel()
			d := deploy(t, stack.Settings{"SIMULATED_WORK": "15ms"})
			p := pair{d, [2]*instance{d.serveWithBarrier(holder), d.serve(stack.Settings{"LOCK_STRATEGY": rival})}}
			runSaleRaces(t, p, false)
			runCartAndWarehouseRaces(t, p)
			d.audit()
		})
	}
}

// runSaleRaces needs the barrier on the pair's first instance.
func runSaleRaces(t *testing.T, p pair, sharesLock bool) {
	t.Helper()
	for name, test := range map[string]func(raceStage){
		"OneCustomerForTwelveSizes":         oneCustomerForTwelveSizes,
		"RevivalAgainstTheLastUnit":         revivalAgainstTheLastUnit,
		"ExtensionAgainstExpiry":            extensionAgainstExpiry,
		"ReturnsAgainstACancel":             returnsAgainstACancel,
		"CancelAgainstPayment":              cancelAgainstPayment,
		"OneOfTwoCountsIsStale":             oneOfTwoCountsIsStale,
		"WithdrawalAgainstOrders":           withdrawalAgainstOrders,
		"ClosingIdempotencyKeyAgainstOrder": closingIdempotencyKeyAgainstOrder,
	} {
		t.Run(name, func(t *testing.T) {
			own := p.forSubtest(t)
			test(raceStage{deployment: own.deployment, holder: own.on(0), rival: own.on(1), sharesLock: sharesLock})
		})
	}
}

// One customer orders twelve products of one limit group at once.
// An instance learns a product's limit group when it first serves an order of that product.
// So the race is run both before and after the instances have learnt the group.
func oneCustomerForTwelveSizes(s raceStage) {
	const product = `{"sku":%q,"stock":9,"limit_per_customer":2,"limit_group":%q}`
	for _, groupIsKnown := range []bool{false, true} {
		group := fmt.Sprint("shoe-known-", groupIsKnown)
		var orders []racingRequest
		for size := range 12 {
			unit := line{fmt.Sprint(group, "-size-", size), 1}
			s.holder.expect("201", s.holder.call("POST", "/v1/products", fmt.Sprintf(product, unit.SKU, group)))
			if groupIsKnown {
				earlier := fmt.Sprint("earlier-", size)
				s.holder.expect("201", s.holder.order("", earlier, unit))
				s.rival.expect("201", s.rival.order("", earlier, unit))
			}
			orders = append(orders, func(i *instance) answer { return i.order("", "collector", unit) })
		}

		answers := s.race(s.pauseOrder("collector", orders[0]), orders[1:]...)
		equal(s, "answers for "+group, tally(answers), "map[201:2 limit_exceeded:10]")
	}
}

// Six buyers want the last unit, and the notice of a late payment for that unit comes twice.
func revivalAgainstTheLastUnit(s raceStage) {
	for _, held := range []string{"buyer", "revival"} {
		last, plentiful := "late-"+held, "plentiful-"+held
		s.holder.create(last, 1)
		s.holder.create(plentiful, 1+bystanderUnits)
		id := s.holder.expiredOrder("late", line{last, 1}, line{plentiful, 1})
		buy := func(i *instance) answer { return i.buy(last) }
		revive := func(i *instance) answer { return i.revive(id) }

		var answers []answer
		if held == "buyer" {
			answers = s.race(s.pauseOrder("buyer", buy), revive, revive, buy, buy, buy, buy, buy)
		} else {
			answers = s.race(s.pauseChange(plentiful, revive), buy, buy, buy, buy, buy, buy, revive)
		}

		wantByStatus := map[string]string{"confirmed": "map[200:2 sold_out:6]", "expired": "map[201:1 sold_out:7]"}
		equal(s, "answers with the "+held+" held", tally(answers), wantByStatus[s.rival.statusOf(id)])
		equal(s, "available", s.holder.available(last), 0)
	}
}

// The order becomes overdue after the extension has read it. A request for an overdue order expires that order.
func extensionAgainstExpiry(s raceStage) {
	s.holder.create("slow", 1+bystanderUnits)
	id := s.holder.expect("201", s.holder.buy("slow")).ID
	extend := func(i *instance) answer { return i.onOrder(id, "extend", `{"ttl_seconds":3600}`) }

	finish := s.pauseChange("slow", extend)
	s.exec(`UPDATE orders SET expires_at = created_at WHERE id = '` + id + `'`)
	answers := s.race(finish, extend)

	want, wantAvailable := "order_closed", int64(1)
	if s.sharesLock { // the extension commits before anyone can expire the order
		want, wantAvailable = "200", 0
	}
	equal(s, "the held extension", answers[0].outcome(), want)
	equal(s, "the late extension", answers[1].outcome(), want)
	equal(s, "the payment", s.rival.advance("confirm", id).outcome(), want)
	equal(s, "available", s.holder.available("slow"), wantAvailable)
}

// Five returns of a damaged unit race the cancellation of an order for three units.
func returnsAgainstACancel(s raceStage) {
	const ordered, stocked = 3, 3 + bystanderUnits
	for _, held := range []string{"return", "cancel"} {
		sku := "pairs-" + held
		s.holder.create(sku, stocked)
		id := s.holder.expect("201", s.holder.order("", "buyer", line{sku, ordered})).ID
		body := fmt.Sprintf(`{"items":[{"sku":%q,"quantity":1}],"restock":false}`, sku)
		giveBack := func(i *instance) answer { return i.onOrder(id, "returns", body) }
		cancel := func(i *instance) answer { return i.advance("cancel", id) }

		cancelIndex := 0
		if held == "return" {
			cancelIndex = 5
		}
		requests := slices.Insert(slices.Repeat([]racingRequest{giveBack}, 5), cancelIndex, cancel)
		answers := s.race(s.pauseChange(sku, requests[0]), requests[1:]...)
		equal(s, "the cancel", answers[cancelIndex].orderStatus(), "cancelled")

		damaged := 0
		for _, a := range slices.Delete(answers, cancelIndex, cancelIndex+1) {
			if a.status == 200 {
				damaged++
			} else if a.Code != "too_many" {
				s.holder.expect("order_closed", a)
			}
		}
		s.rival.expectLedger(sku, stocked, ordered-damaged, bystanderUnits, 0, damaged)
	}
}

func cancelAgainstPayment(s raceStage) {
	wantByStatus := map[string]string{
		"confirmed": "map[200:1 wrong_status:1]",
		"cancelled": "map[200:1 order_closed:1]",
	}
	for held, rival := range map[string]string{"confirm": "cancel", "cancel": "confirm"} {
		sku := "raced-" + held
		s.holder.create(sku, 1+bystanderUnits)
		id := s.holder.expect("201", s.holder.buy(sku)).ID

		finish := s.pauseChange(sku, func(i *instance) answer { return i.advance(held, id) })
		answers := s.race(finish, func(i *instance) answer { return i.advance(rival, id) })
		equal(s, "answers with the "+held+" held", tally(answers), wantByStatus[s.rival.statusOf(id)])
	}
}

func oneOfTwoCountsIsStale(s raceStage) {
	s.holder.create("counted", 11) // the first bystander leaves the 10 units that both counts expect
	countOf := func(found int64) racingRequest {
		body := fmt.Sprintf(`{"available":%d,"expected_available":10}`, found)
		return func(i *instance) answer { return i.call("POST", "/v1/products/counted/adjust", body) }
	}

	answers := s.race(s.pauseChange("counted", countOf(7)), countOf(8))
	equal(s, "answers", tally(answers), "map[200:1 stale:1]")

	found := int64(8)
	if answers[0].status == 200 {
		found = 7
	}
	equal(s, "available after the second bystander's order", s.holder.available("counted"), found-1)
}

// The product is withdrawn between an order's read and its write. No order may commit after the withdrawal is answered.
func withdrawalAgainstOrders(s raceStage) {
	s.holder.create("recalled", 100)
	buy := func(i *instance) answer { return i.buy("recalled") }
	withdraw := func(i *instance) answer { return i.call("PATCH", "/v1/products/recalled", `{"on_sale":false}`) }

	answers := s.race(s.pauseOrder("buyer", buy), withdraw)
	want := "not_on_sale"
	if s.sharesLock { // the withdrawal waits for the order
		want = "201"
	}
	s.holder.expect(want, answers[0])
	withdrawn := s.rival.expect("200", answers[1])

	s.holder.expect("not_on_sale", buy(s.holder))
	s.rival.expect("not_on_sale", buy(s.rival))
	equal(s, "available", s.rival.available("recalled"), withdrawn.Available)
}

// Closing an idempotency key takes no product's lock, so it overtakes a held order under every strategy.
func closingIdempotencyKeyAgainstOrder(s raceStage) {
	unit := line{"settled", 1}
	s.holder.create(unit.SKU, 2)

	finish := s.pauseOrder("buyer", func(i *instance) answer { return i.order("overtaken", "buyer", unit) })
	closing := s.rival.call("POST", "/v1/keys/overtaken/close", "")
	equal(s, "closing before the write", closing.body, `{"used":false,"order_id":null}`+"\n")
	s.holder.expect("idempotency_key_reused", finish())

	id := s.holder.expect("201", s.holder.order("committed", "buyer", unit)).ID
	closing = s.rival.call("POST", "/v1/keys/committed/close", "")
	equal(s, "closing after the write", closing.body, `{"used":true,"order_id":"`+id+`"}`+"\n")
	equal(s, "available", s.rival.available(unit.SKU), 1)
}
