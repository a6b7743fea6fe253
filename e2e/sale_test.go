package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// TestSaleOperations tests each operation of a sale, one request at a time. A lease, a row lock and no lock each
// write in their own way, so one strategy of each kind is tested. The cases use products of their own.
func TestSaleOperations(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-row", "atomic"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy, "RESERVATION_MAX": "2h"})
		server := d.serve(nil)
		for name, test := range map[string]func(*instance){
			"PatchSetsOnlyWhatItNames":           patchSetsOnlyWhatItNames,
			"OffSaleStopsOnlyTheTakingOfUnits":   offSaleStopsOnlyTheTakingOfUnits,
			"GroupCountsItsPresentMembers":       groupCountsItsPresentMembers,
			"CountsMoveStockedAndAvailable":      countsMoveStockedAndAvailable,
			"ExtensionOnlyLengthens":             extensionOnlyLengthens,
			"RevivalIsJudgedAsANewOrder":         revivalIsJudgedAsANewOrder,
			"CancelSparesAPaidOrder":             cancelSparesAPaidOrder,
			"EveryChangeUsesItsIdempotencyKey":   everyChangeUsesItsIdempotencyKey,
			"ReturnedUnitsComeBackOnce":          returnedUnitsComeBackOnce,
			"ClosingAnIdempotencyKeyIsFinal":     closingAnIdempotencyKeyIsFinal,
			"OnlyShippingLowersOnHand":           onlyShippingLowersOnHand,
			"OrderLeavesInParcels":               orderLeavesInParcels,
			"CountIsStaleOnceOnHandHasChanged":   countIsStaleOnceOnHandHasChanged,
			"ShortCountStopsTheSale":             shortCountStopsTheSale,
			"PaymentConfirmsOnlyItsLines":        paymentConfirmsOnlyItsLines,
			"ShelfCountLeavesOrdersTheirUnits":   shelfCountLeavesOrdersTheirUnits,
			"ChangedCartKeepsWhatItHas":          changedCartKeepsWhatItHas,
			"OnlyAProductWithoutOrdersIsDeleted": onlyAProductWithoutOrdersIsDeleted,
			"OrdersAreFoundByReference":          ordersAreFoundByReference,
		} {
			t.Run(name, func(t *testing.T) { test(pair{d, [2]*instance{server, server}}.forSubtest(t).on(0)) })
		}
		d.audit()

		events, _ := server.allEvents("", "")
		rebuilt, listed := replicaFromFeed(t, events), server.replicaFromLists()
		equalMaps(t, "available", rebuilt.available, listed.available)
		equalMaps(t, "status", rebuilt.statuses, listed.statuses)
	})
}

// patch edits a product, and returns the body of the answer.
func (i *instance) patch(sku, body string) string {
	i.Helper()
	return strings.TrimSpace(i.expect("200", i.call("PATCH", productPath(sku), body)).body)
}

func (i *instance) expectLedger(sku string, stocked, available, reserved, confirmed, decremented int) {
	i.Helper()
	const ledger = `{"stocked":%d,"available":%d,"reserved":%d,"confirmed":%d,"decremented":%d,"shipped":0}` + "\n"
	want := fmt.Sprintf(ledger, stocked, available, reserved, confirmed, decremented)
	equal(i.TB, "the ledger of "+sku, i.call("GET", productPath(sku)+"/books", "").body, want)
}

// expiredOrder places an order, and returns its id once it has expired.
func (i *instance) expiredOrder(customer string, lines ...line) string {
	i.Helper()
	id := i.expect("201", i.order("", customer, lines...)).ID
	i.exec(`UPDATE orders SET expires_at = created_at WHERE id = '` + id + `'`)
	i.expect("order_closed", i.advance("confirm", id))
	return id
}

func (i *instance) revive(id string) answer { return i.onOrder(id, "confirm", `{"revive":true}`) }

func patchSetsOnlyWhatItNames(i *instance) {
	const (
		terms = `"name":"N","limit_per_customer":2,"limit_group":"g","on_sale":false,` +
			`"opens_at":"2030-01-01T01:00:00+01:00","closes_at":"2031-01-01T00:00:00Z"`
		shown = `{"sku":"edited","stocked":5,"available":5,"reserved":0,"on_hand":5,"shelf_version":1,"short":0,` +
			`"name":"N","limit_per_customer":2,` +
			`"on_sale":false,"opens_at":"2030-01-01T00:00:00Z","closes_at":"2031-01-01T00:00:00Z","limit_group":"g"}`
	)
	equal(i.TB, "as created", i.call("POST", "/v1/products", `{"sku":"edited","stock":5,`+terms+`}`).body, shown+"\n")
	equal(i.TB, "after the same terms", i.patch("edited", "{"+terms+"}"), shown)
	equal(i.TB, "after no terms", i.patch("edited", `{}`), shown)
	neverOpen := i.call("PATCH", productPath("edited"), `{"name":"lost","opens_at":"2031-01-01T00:00:00Z"}`)
	contains(i.TB, i.expect("invalid_request", neverOpen).Detail, "closes_at")
	withNewLimit := strings.Replace(shown, `:2,`, `:3,`, 1)
	equal(i.TB, "after one term", i.patch("edited", `{"limit_per_customer":3}`), withNewLimit)

	const plain = `{"sku":"edited","stocked":5,"available":5,"reserved":0,"on_hand":5,"shelf_version":1,"short":0,` +
		`"name":"","limit_per_customer":null,"on_sale":true,"opens_at":null,"closes_at":null,"limit_group":null}`
	const noTerms = `{"name":null,"limit_per_customer":null,"limit_group":null,` +
		`"on_sale":true,"opens_at":null,"closes_at":null}`
	equal(i.TB, "cleared", i.patch("edited", noTerms), plain)
	equal(i.TB, "read back", i.call("GET", productPath("edited"), "").body, plain+"\n")
	events, _ := i.events("", "sku=edited")
	equal(i.TB, "events", fmt.Sprint(events),
		"[product.created edited+5 product.updated edited+0 product.updated edited+0]")
	i.expect("not_found", i.call("PATCH", productPath("unknown"), `{"limit_group":"g"}`))
}

func offSaleStopsOnlyTheTakingOfUnits(i *instance) {
	for sku, terms := range map[string]string{
		"withdrawn": `{"on_sale":false}`,
		"early":     `{"opens_at":"2999-01-01T00:00:00Z"}`,
		"over":      `{"closes_at":"2001-01-01T00:00:00Z"}`,
	} {
		i.create(sku, 5)
		placed := i.expect("201", i.order(sku, "c", line{sku, 2})).ID
		lapsed := i.expiredOrder("c", line{sku, 1})
		i.patch(sku, terms)
		i.expect("not_on_sale", i.buy(sku))
		i.expect("not_on_sale", i.revive(lapsed))
		i.expect("not_on_sale", i.change("decrement", "", line{sku, 1}))

		equal(i.TB, "the replayed order", i.expect("201", i.order(sku, "c", line{sku, 2})).ID, placed)
		i.expect("200", i.onOrder(placed, "extend", `{"ttl_seconds":3600}`))
		i.expect("200", i.advance("confirm", placed))
		i.expect("200", i.onOrder(placed, "returns", `{"items":`+toJSON([]line{{sku, 1}})+`}`))
		i.expect("200", i.refund(placed))
		i.expect("200", i.change("restock", "", line{sku, 2}))
		i.expect("200", i.call("POST", productPath(sku)+"/adjust", `{"change":-1}`))

		i.patch(sku, `{"on_sale":true,"opens_at":"2001-01-01T00:00:00Z","closes_at":"2999-01-01T00:00:00Z"}`)
		i.expect("201", i.buy(sku))
		i.expectLedger(sku, 6, 5, 1, 0, 0)
	}
}

func groupCountsItsPresentMembers(i *instance) {
	i.importCSV("sku,stock,limit_per_customer,limit_group\nstrict,9,2,boots\nlax,9,3,boots\nfree,9,,\noutside,9,,")
	i.patch("free", `{"limit_group":"boots"}`)
	i.expect("limit_exceeded", i.order("", "c", line{"strict", 1}, line{"free", 2}))
	i.expect("201", i.order("", "c", line{"free", 2}, line{"outside", 1}))
	i.expect("limit_exceeded", i.order("", "c", line{"strict", 1}))
	i.patch("outside", `{"limit_group":"boots"}`)
	i.expect("limit_exceeded", i.order("", "c", line{"lax", 1}))
	i.patch("free", `{"limit_group":null}`)
	i.expect("201", i.order("", "c", line{"lax", 2}))
	i.expect("limit_exceeded", i.order("", "c", line{"lax", 1}))
	i.expect("201", i.order("", "another", line{"strict", 2}))

	edit := i.call("PATCH", productPath("free"), `{"limit_group":"Boots"}`)
	contains(i.TB, i.expect("invalid_request", edit).Detail, `"Boots"`, `"boots"`)
	creation := i.call("POST", "/v1/products", `{"sku":"look-alike","stock":1,"limit_group":"BOOTS"}`)
	contains(i.TB, i.expect("invalid_request", creation).Detail, `"BOOTS"`, `"boots"`)
}

func countsMoveStockedAndAvailable(i *instance) {
	adjust := func(idempotencyKey, body string) answer {
		return i.call("POST", "/v1/products/shelf/adjust", body, idempotencyHeader(idempotencyKey)...)
	}
	i.create("shelf", 10)
	i.expect("201", i.order("", "c", line{"shelf", 3}))
	i.expect("stale", adjust("", `{"available":5,"expected_available":10}`))
	tooFew := i.expect("sold_out", adjust("", `{"change":-8}`))
	contains(i.TB, tooFew.body, `"items":[{"sku":"shelf","quantity":8,"available":7}]`)
	tooMany := i.expect("invalid_request", adjust("", `{"available":1000000000000000,"expected_available":7}`))
	contains(i.TB, tooMany.Detail, "available: ")
	contains(i.TB, i.expect("invalid_request", adjust("", `{"change":1000000000000000}`)).Detail, "change: ")
	for _, repeat := range []bool{false, true} {
		count := i.expect("200", adjust("count", `{"available":5,"expected_available":7}`))
		equal(i.TB, "replayed", count.replayed(), repeat)
	}
	i.expect("idempotency_key_reused", adjust("count", `{"change":5,"expected_available":7}`))
	i.expectLedger("shelf", 8, 5, 3, 0, 0)

	// A count that changes nothing still uses its idempotency key.
	const agreeing = `{"available":5,"expected_available":5}`
	i.expect("200", adjust("agrees", agreeing))
	i.expect("200", adjust("", `{"change":2}`))
	equal(i.TB, "available after a repeat of the count", i.expect("200", adjust("agrees", agreeing)).Available, 7)
	i.expect("200", adjust("", `{"available":0,"expected_available":7}`))
	i.expectLedger("shelf", 3, 0, 3, 0, 0)
}

func (i *instance) lifetimeOf(a answer) time.Duration {
	i.Helper()
	var o struct {
		Created time.Time `json:"created_at"`
		Expires time.Time `json:"expires_at"`
	}
	stacktest.Check(i.TB, json.Unmarshal([]byte(a.body), &o))
	return o.Expires.Sub(o.Created)
}

func extensionOnlyLengthens(i *instance) {
	place := func(seconds int) answer {
		const body = `{"customer_id":"c","items":[{"sku":"held","quantity":1}],"ttl_seconds":%d,"reference":"cart-1"}`
		return i.call("POST", "/v1/orders", fmt.Sprintf(body, seconds))
	}
	extend := func(id string, seconds int) answer {
		return i.onOrder(id, "extend", fmt.Sprintf(`{"ttl_seconds":%d}`, seconds))
	}
	i.create("held", 5)
	contains(i.TB, i.expect("invalid_request", place(7201)).Detail, "ttl_seconds", "7200")
	placed := i.expect("201", place(600))
	contains(i.TB, placed.body, `"reference":"cart-1"`)
	equal(i.TB, "as placed", i.lifetimeOf(placed), 10*time.Minute)
	equal(i.TB, "after a shorter extension", extend(placed.ID, 1).body, placed.body)
	longer := i.lifetimeOf(extend(placed.ID, 3600))
	aboutAnHour := longer > time.Hour && longer < time.Hour+10*time.Minute
	equal(i.TB, fmt.Sprint(longer, " is an hour from the extension"), aboutAnHour, true)
	equal(i.TB, "after one past the maximum", i.lifetimeOf(extend(placed.ID, 1e9)), 2*time.Hour)
	equal(i.TB, "read back", i.lifetimeOf(i.call("GET", "/v1/orders/"+placed.ID, "")), 2*time.Hour)

	paid := i.expect("200", i.advance("confirm", place(600).ID))
	equal(i.TB, "a confirmed order", extend(paid.ID, 3600).body, paid.body)
	i.expect("200", i.refund(paid.ID))
	i.expect("order_closed", extend(paid.ID, 3600))
	i.expect("order_closed", extend(i.expiredOrder("c", line{"held", 1}), 3600))
}

func revivalIsJudgedAsANewOrder(i *instance) {
	i.createLimited("last", 2, 1)
	i.create("socks", 1)
	late := i.expiredOrder("late", line{"last", 1}, line{"socks", 1})
	own := i.expect("201", i.order("", "late", line{"last", 1})).ID
	i.expect("limit_exceeded", i.revive(late))
	i.expect("200", i.advance("cancel", own))
	i.expect("order_closed", i.revive(own))

	rival := i.expect("201", i.buy("socks")).ID
	contains(i.TB, i.expect("sold_out", i.revive(late)).body, `"items":[{"sku":"socks","quantity":1,"available":0}]`)
	i.expectLedger("last", 2, 2, 0, 0, 0)
	i.expect("200", i.advance("cancel", rival))
	for range 2 {
		equal(i.TB, "status", i.revive(late).orderStatus(), "confirmed")
	}
	i.expect("limit_exceeded", i.order("", "late", line{"last", 1}))

	for _, body := range []string{"", `{"if_status":"expired"}`} {
		refunded := i.expiredOrder("refunded", line{"last", 1})
		equal(i.TB, "status", i.onOrder(refunded, "cancel", body).orderStatus(), "cancelled")
		i.expect("order_closed", i.revive(refunded))
	}
	i.expectLedger("last", 2, 1, 0, 1, 0)
}

func cancelSparesAPaidOrder(i *instance) {
	const abandon = `{"if_status":"reserved"}`
	i.create("paid", 3)
	paid := i.advance("confirm", i.buy("paid").ID).ID
	abandoned := i.buy("paid").ID
	late := i.expiredOrder("late", line{"paid", 1})
	i.expect("wrong_status", i.advance("cancel", paid))
	i.expect("wrong_status", i.onOrder(paid, "cancel", abandon))
	i.expect("wrong_status", i.refund(abandoned))
	for range 2 {
		equal(i.TB, "status", i.onOrder(abandoned, "cancel", abandon).orderStatus(), "cancelled")
	}
	i.expect("wrong_status", i.onOrder(late, "cancel", abandon))
	i.expect("200", i.revive(late))
	i.expectLedger("paid", 3, 1, 0, 2, 0)
}

func everyChangeUsesItsIdempotencyKey(i *instance) {
	i.create("twice", 5)
	// The changes below refund one order, and ship another.
	refundedPath := "/v1/orders/" + i.buy("twice").ID
	shippedPath := "/v1/orders/" + i.buy("twice").ID
	changes := []struct{ route, body string }{
		{"POST /v1/products", `{"sku":"once","stock":1}`},
		{"PATCH /v1/products/once", `{"on_sale":true}`}, // it changes nothing
		{"PATCH /v1/products/once", `{"on_sale":true,"name":null}`},
		{"PATCH /v1/products/once", `{"on_sale":false}`},
		{"POST " + refundedPath + "/extend", `{"ttl_seconds":1}`},
		{"POST " + refundedPath + "/confirm", ``},
		{"POST " + refundedPath + "/confirm", `{"revive":true}`},
		{"POST " + refundedPath + "/cancel", `{"if_status":"confirmed"}`},
		{"POST /v1/keys/never/close", ``},
		{"PUT " + shippedPath + "/items", `{"items":[{"sku":"twice","quantity":2}]}`},
		{"POST /v1/products/twice/adjust", `{"on_hand":4,"shelf_version":1}`},
		{"POST " + shippedPath + "/confirm", ``},
		{"POST " + shippedPath + "/confirm", `{"items":[{"sku":"twice","quantity":2}]}`},
		{"POST " + shippedPath + "/ship", `{"items":[{"sku":"twice","quantity":1}]}`},
		{"POST " + shippedPath + "/ship", ``},
	}
	send := func(change, keyNumber int) answer {
		method, path, _ := strings.Cut(changes[change].route, " ")
		return i.call(method, path, changes[change].body, idempotencyHeader(fmt.Sprint("change-", keyNumber))...)
	}
	for _, repeat := range []bool{false, true} {
		for n, c := range changes {
			a := send(n, n)
			equal(i.TB, c.route+" "+c.body, fmt.Sprint(a.status/100, a.replayed()), fmt.Sprint(2, repeat))
			if repeat {
				contains(i.TB, i.closeIdempotencyKey(fmt.Sprint("change-", n)).body, `"used":true`)
				i.expect("idempotency_key_reused", send(n, (n+1)%len(changes)))
			}
			if repeat && n == 1 { // the replay of {"on_sale":true} must not put the product back on sale
				i.expect("not_on_sale", i.buy("once"))
			}
		}
	}
	creation := i.call("POST", "/v1/products", `{"sku":"never","stock":1}`, idempotencyHeader("never")...)
	i.expect("idempotency_key_reused", creation)
	i.expect("not_found", i.call("GET", productPath("never"), ""))
}

func returnedUnitsComeBackOnce(i *instance) {
	giveBack := func(idempotencyKey, id string, restock bool, lines ...line) answer {
		body := fmt.Sprintf(`{"items":%s,"restock":%t}`, toJSON(lines), restock)
		return i.onOrder(id, "returns", body, idempotencyHeader(idempotencyKey)...)
	}
	i.createLimited("pair", 5, 3)
	i.create("laces", 1)
	id := i.expect("201", i.order("", "c", line{"pair", 3}, line{"laces", 1})).ID
	i.expect("too_many", giveBack("", id, true, line{"laces", 1}, line{"pair", 2}, line{"pair", 2}))
	i.expect("too_many", giveBack("", id, true, line{"unordered", 1}))
	for range 2 {
		contains(i.TB, giveBack("parcel", id, true, line{"pair", 1}).body,
			`[{"sku":"laces","quantity":1,"returned":0,"shipped":0},`+
				`{"sku":"pair","quantity":2,"returned":1,"shipped":0}]`)
	}
	i.expectLedger("pair", 5, 3, 2, 0, 0)

	i.expect("200", i.advance("confirm", id))
	contains(i.TB, giveBack("", id, false, line{"pair", 1}, line{"laces", 1}).body,
		`[{"sku":"laces","quantity":0,"returned":1,"shipped":0},{"sku":"pair","quantity":1,"returned":2,"shipped":0}]`)
	i.expectLedger("pair", 5, 3, 0, 1, 1)
	i.expect("limit_exceeded", i.order("", "c", line{"pair", 3}))
	second := i.expect("201", i.order("", "c", line{"pair", 2})).ID
	i.expect("idempotency_key_reused", giveBack("parcel", second, true, line{"pair", 1}))

	i.expect("200", i.refund(id))
	i.expect("order_closed", giveBack("", id, true, line{"pair", 1}))
	repeat := i.expect("200", giveBack("parcel", id, true, line{"pair", 1}))
	equal(i.TB, "a repeat after the cancel", repeat.replayed(), true)
	i.expectLedger("pair", 5, 2, 2, 0, 1)
	i.expectLedger("laces", 1, 0, 0, 0, 1)
}

func closingAnIdempotencyKeyIsFinal(i *instance) {
	const unused = `{"used":false,"order_id":null}`
	i.create("keyed", 2)
	id := i.expect("201", i.order("cart/1 +é", "c", line{"keyed", 1})).ID
	i.expect("200", i.change("restock", "delivery", line{"keyed", 1}))
	i.expect("sold_out", i.order("refused", "c", line{"keyed", 9}))
	for range 2 {
		for escapedKey, want := range map[string]string{
			"cart%2F1%20+%C3%A9": `{"used":true,"order_id":"` + id + `"}`,
			"delivery%20":        `{"used":true,"order_id":null}`,
			"%22delivery%22":     `{"used":true,"order_id":null}`,
			"refused":            unused,
			"unsent":             unused,
		} {
			equal(i.TB, "closing "+escapedKey, i.call("POST", "/v1/keys/"+escapedKey+"/close", "").body, want+"\n")
		}
	}
	equal(i.TB, "the order of a used key", i.expect("201", i.order("cart/1 +é", "c", line{"keyed", 1})).ID, id)
	i.expect("idempotency_key_reused", i.order("unsent", "c", line{"keyed", 1}))
	i.expect("idempotency_key_reused", i.change("decrement", "unsent", line{"keyed", 1}))
	adjustment := i.call("POST", "/v1/products/keyed/adjust", `{"change":1}`, idempotencyHeader("unsent")...)
	i.expect("idempotency_key_reused", adjustment)
	returned := i.onOrder(id, "returns", `{"items":[{"sku":"keyed","quantity":1}]}`, idempotencyHeader("refused")...)
	i.expect("idempotency_key_reused", returned)
	i.expectLedger("keyed", 3, 2, 1, 0, 0)
}
