package e2e_test

import (
	"fmt"
	"testing"
	"time"
)

// runCartAndWarehouseRaces races cart changes, counts, parcels and deletions against other requests.
// Each case must end as it would if its requests had run one at a time, in some sequence.
func runCartAndWarehouseRaces(t *testing.T, p pair) {
	t.Helper()
	for name, test := range map[string]func(pair){
		"CartChangeAgainstStatusChange":   cartChangeAgainstStatusChange,
		"CartChangeAgainstOtherBuyers":    cartChangeAgainstOtherBuyers,
		"CountAgainstSalesAndShipments":   countAgainstSalesAndShipments,
		"ParcelsAgainstEachOther":         parcelsAgainstEachOther,
		"ParcelsAgainstReturnsAndCancels": parcelsAgainstReturnsAndCancels,
		"ParcelsAgainstCounts":            parcelsAgainstCounts,
		"ShortCountAgainstBuyers":         shortCountAgainstBuyers,
		"DeletionAgainstAnOrder":          deletionAgainstAnOrder,
	} {
		t.Run(name, func(t *testing.T) { test(p.forSubtest(t)) })
	}
}

// Each order swaps its one unit of the product "was" for two of the product "now". At the same time, the order is
// confirmed, is cancelled or expires. That second request names no product, so its lock keys can change while it waits.
func cartChangeAgainstStatusChange(p pair) {
	const orders = 9
	p.on(0).create("was", orders)
	p.on(0).create("now", 2*orders)
	endings := []string{"confirm", "cancel", "expire"}
	placed := atOnce(orders, func(n int) answer { return p.on(n).order("", endings[n%3], line{"was", 1}) })
	p.exec(`
		UPDATE orders SET expires_at = clock_timestamp() + random() * interval '100 ms'
		WHERE customer_id = 'expire'`)
	answers := atOnce(2*orders, func(n int) answer {
		id, ending := placed[n/2].ID, endings[n/2%3]
		if n%2 == 0 {
			return p.on(n/2).amend(id, line{"now", 2})
		}
		if ending == "expire" { // a request for an overdue order expires it
			time.Sleep(100 * time.Millisecond)
			ending = "confirm"
		}
		return p.on(n/2+1).advance(ending, id)
	})

	refusalAfter := map[string]string{"confirm": "wrong_status", "cancel": "order_closed", "expire": "order_closed"}
	statusAfter := map[string]string{"confirm": "confirmed", "cancel": "cancelled", "expire": "expired"}
	sold := map[string]int64{}
	for n, o := range placed {
		cartChange, statusChange := answers[2*n], answers[2*n+1]
		ending := endings[n%3]
		lines := "[{now 2}]"
		if cartChange.status != 200 {
			lines = "[{was 1}]"
			equal(p, "a change after "+ending, cartChange.Code, refusalAfter[ending])
		}
		stored := p.on(n).call("GET", "/v1/orders/"+o.ID, "")
		equal(p, "the order after "+ending, fmt.Sprint(stored.orderStatus(), stored.Items), statusAfter[ending]+lines)
		if ending != "expire" {
			equal(p, "the answer to "+ending, statusChange.body, stored.body)
		}
		if ending == "confirm" {
			sold[stored.Items[0].SKU] += stored.Items[0].Quantity
		}
	}
	equal(p, `available of "was"`, p.on(0).available("was"), orders-sold["was"])
	equal(p, `available of "now"`, p.on(1).available("now"), 2*orders-sold["now"])
}

func cartChangeAgainstOtherBuyers(p pair) {
	p.on(0).create("kept", 1)
	p.on(0).create("added", 1)
	id := p.on(0).expect("201", p.on(0).buy("kept")).ID
	answers := atOnce(9, func(n int) answer {
		switch {
		case n == 0:
			return p.on(n).amend(id, line{"kept", 1}, line{"added", 1})
		case n < 5:
			return p.on(n).buy("added")
		}
		return p.on(n).buy("kept")
	})
	equal(p, "buyers of the unit that the cart keeps", tally(answers[5:]), "map[sold_out:4]")
	want := map[string]string{"200": "map[sold_out:4]", "sold_out": "map[201:1 sold_out:3]"}[answers[0].outcome()]
	equal(p, "buyers of the unit that the cart wants", tally(answers[1:5]), want)
	equal(p, "the shelves", p.on(0).shelf("kept")+", "+p.on(1).shelf("added"), "1 0 1, 1 0 1")
}

func countAgainstSalesAndShipments(p pair) {
	p.on(0).create("busy", 20)
	answers := atOnce(9, func(n int) answer {
		if n == 4 {
			return p.on(n).countShelf("busy", 18, 1)
		}
		return p.on(n+1).advance("confirm", p.on(n).buy("busy").ID)
	})
	equal(p, "a count among sales", tally(answers), "map[200:9]")
	equal(p, "the shelf", p.on(0).shelf("busy"), "18 10 0")

	onHand := int64(18)
	for n, paid := range answers[:3] {
		version := p.on(n).shelfVersion("busy")
		race := atOnce(2, func(side int) answer {
			if side == 0 {
				return p.on(n).countShelf("busy", onHand-2, version)
			}
			return p.on(n+1).advance("ship", paid.ID)
		})
		p.on(0).expect("200", race[1])
		onHand--
		if race[0].outcome() != "stale" { // the count came before the shipment
			equal(p, "on hand at the count", p.on(0).expect("200", race[0]).OnHand, onHand-1)
			onHand -= 2
		}
		unshipped := int64(len(answers) - 1 - (n + 1)) // All answers but the count are orders, and n+1 have shipped.
		equal(p, "the shelf", p.on(n).shelf("busy"), fmt.Sprint(onHand, onHand-unshipped, 0))
	}
}

func parcelsAgainstEachOther(p pair) {
	p.on(0).create("boxed", 5)
	id := p.on(0).paidOrder("c", line{"boxed", 3})
	answers := atOnce(6, func(n int) answer {
		return p.on(n).shipParcel(id, fmt.Sprint("box-", n), line{"boxed", 1})
	})
	equal(p, "six parcels of three units", tally(answers), "map[200:3 too_many:3]")
	equal(p, "the shelf", p.on(0).shelf("boxed"), "2 2 0")
}

// Each order has one unit. Either the unit is shipped, or a return or a cancellation removes it first.
func parcelsAgainstReturnsAndCancels(p pair) {
	const orders = 6
	unit := line{"contested", 1}
	p.on(0).create(unit.SKU, orders)
	ids := atOnce(orders, func(n int) string { return p.on(n).paidOrder("c", unit) })
	answers := atOnce(2*orders, func(n int) answer {
		id := ids[n/2]
		idempotencyKey := fmt.Sprint("contest-", n)
		switch {
		case n%2 == 0:
			return p.on(n/2).shipParcel(id, idempotencyKey, unit)
		case n < orders:
			return p.on(n/2+1).returnUnits(id, idempotencyKey, unit, `,"shipped":false`)
		}
		return p.on(n/2 + 1).refund(id)
	})
	onShelf := orders
	for n := range orders {
		parcel, rival := answers[2*n], answers[2*n+1]
		equal(p, "only one of "+tally(answers[2*n:2*n+2]), parcel.status+rival.status, 200+409)
		if parcel.status == 200 {
			onShelf--
		}
	}
	equal(p, "the shelf", p.on(0).shelf(unit.SKU), fmt.Sprint(onShelf, onShelf, 0))
}

// The counted figure is true when the count begins.
// Whether the count or the parcel comes first, no unit may become available.
func parcelsAgainstCounts(p pair) {
	const units = 4
	p.on(0).create("recounted", units)
	id := p.on(0).paidOrder("c", line{"recounted", units})
	for n := range units {
		version := p.on(n).shelfVersion("recounted")
		race := atOnce(2, func(side int) answer {
			if side == 0 {
				return p.on(n).countShelf("recounted", int64(units-n), version)
			}
			return p.on(n+1).shipParcel(id, fmt.Sprint("recounted-", n), line{"recounted", 1})
		})
		// The tally must be one of these two.
		contains(p, "map[200:2] map[200:1 stale:1]", tally(race))
		equal(p, "the shelf", p.on(n).shelf("recounted"), fmt.Sprint(units-n-1, 0, 0))
	}
}

// The count finds an empty shelf, and a refund then makes units available again. No order that read the product
// before the count may get those units.
func shortCountAgainstBuyers(p pair) {
	p.on(0).create("vanished", 20)
	paid := p.on(0).paidOrder("c", line{"vanished", 10})
	var count answer
	answers := atOnce(9, func(n int) answer {
		if n != 4 {
			return p.on(n).buy("vanished")
		}
		count = p.on(n).countShelf("vanished", 0, 1)
		return p.on(n).refund(paid)
	})
	p.on(0).expect("200", count)
	p.on(0).expect("200", answers[4]) // the refund
	equal(p, "with no order since the count", p.on(1).shelf("vanished"),
		fmt.Sprint(10+count.Reserved, 10, count.Reserved))
}

func deletionAgainstAnOrder(p pair) {
	const products = 6
	sku := func(n int) string { return fmt.Sprint("doubtful-", n) }
	for n := range products {
		p.on(n).create(sku(n), 1)
	}
	answers := atOnce(2*products, func(n int) answer {
		if n%2 == 0 {
			return p.on(n / 2).deleteProduct(sku(n / 2))
		}
		return p.on(n/2 + 1).buy(sku(n / 2))
	})
	for n := range products {
		lookup := p.on(n).call("GET", productPath(sku(n)), "").outcome()
		want := map[string]string{"200": "map[201:1 in_use:1]", "not_found": "map[204:1 not_found:1]"}[lookup]
		equal(p, "answers", tally(answers[2*n:2*n+2]), want)
	}
}
