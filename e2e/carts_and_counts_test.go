package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"shop/loadtest/stack/stacktest"
)

// The functions in this file that take only an instance are cases of TestSaleOperations.

// amend replaces the lines of an order.
func (i *instance) amend(id string, lines ...line) answer {
	return i.call("PUT", "/v1/orders/"+id+"/items", `{"items":`+toJSON(lines)+`}`)
}

// countShelf reports a stocktake that found the given number of units.
func (i *instance) countShelf(sku string, found, shelfVersion int64) answer {
	body := fmt.Sprintf(`{"on_hand":%d,"shelf_version":%d}`, found, shelfVersion)
	return i.call("POST", productPath(sku)+"/adjust", body)
}

func (i *instance) shelfVersion(sku string) int64 {
	i.Helper()
	return i.expect("200", i.call("GET", productPath(sku), "")).ShelfVersion
}

func (i *instance) deleteProduct(sku string, headers ...string) answer {
	return i.call("DELETE", productPath(sku), "", headers...)
}

// shelf returns a product's on_hand, available and reserved, as in "10 5 3".
func (i *instance) shelf(sku string) string {
	i.Helper()
	p := i.expect("200", i.call("GET", productPath(sku), ""))
	return fmt.Sprint(p.OnHand, p.Available, p.Reserved)
}

// paidOrder places and confirms an order, and returns its id.
func (i *instance) paidOrder(customer string, lines ...line) string {
	i.Helper()
	return i.expect("200", i.advance("confirm", i.expect("201", i.order("", customer, lines...)).ID)).ID
}

func onlyShippingLowersOnHand(i *instance) {
	i.create("shelved", 10)
	open := i.expect("201", i.order("", "a", line{"shelved", 3})).ID
	paid := i.paidOrder("b", line{"shelved", 2})
	equal(i.TB, "with orders", i.shelf("shelved"), "10 5 3")
	i.expect("wrong_status", i.advance("ship", open))
	i.expect("order_closed", i.advance("ship", i.expiredOrder("c", line{"shelved", 1})))
	i.expect("invalid_request", i.onOrder(paid, "ship", `{"quantity":1}`))

	shipped := i.expect("200", i.advance("ship", paid))
	equal(i.TB, "shipping again", i.advance("ship", paid).body, shipped.body)
	equal(i.TB, "confirming again", i.advance("confirm", paid).body, shipped.body)
	var times struct {
		Confirmed time.Time `json:"confirmed_at"`
		Shipped   time.Time `json:"shipped_at"`
	}
	stacktest.Check(i.TB, json.Unmarshal([]byte(shipped.body), &times))
	equal(i.TB, "paid, and then shipped", !times.Confirmed.IsZero() && times.Confirmed.Before(times.Shipped), true)
	equal(i.TB, "after shipping", i.shelf("shelved"), "8 5 3")

	i.expect("wrong_status", i.refund(paid))
	i.expect("200", i.onOrder(paid, "returns", `{"items":[{"sku":"shelved","quantity":1}],"restock":false}`))
	equal(i.TB, "after a damaged return", i.shelf("shelved"), "8 5 3")
	i.expect("200", i.onOrder(paid, "returns", `{"items":[{"sku":"shelved","quantity":1}]}`))
	equal(i.TB, "after a return", i.shelf("shelved"), "9 6 3")
	i.expectLedger("shelved", 10, 6, 3, 0, 1)
}

func shelfCountLeavesOrdersTheirUnits(i *instance) {
	i.create("tallied", 10)
	i.expect("201", i.order("", "a", line{"tallied", 3}))
	i.paidOrder("b", line{"tallied", 2})
	equal(i.TB, "a count that agrees", i.expect("200", i.countShelf("tallied", 10, 1)).Available, 5)
	adjust := func(body string) answer { return i.call("POST", "/v1/products/tallied/adjust", body) }
	for _, body := range []string{
		`{"on_hand":9,"shelf_version":1}`, `{"on_hand":9,"shelf_version":2,"expected_on_hand":9}`,
		`{"change":-1,"shelf_version":1}`, `{"change":-1,"expected_on_hand":9}`,
	} {
		i.expect("stale", adjust(body))
	}
	i.expect("sold_out", adjust(`{"change":-6,"expected_on_hand":10}`))
	for _, body := range []string{
		`{"on_hand":9}`, `{"shelf_version":2}`, `{"on_hand":9,"expected_on_hand":10}`,
		`{"on_hand":9,"expected_available":5}`, `{"on_hand":-1,"shelf_version":2}`,
		`{"on_hand":9,"change":-1,"shelf_version":2}`, `{"available":4,"expected_on_hand":10}`,
		`{"on_hand":9,"available":4,"shelf_version":2,"expected_available":5}`,
		`{"on_hand":9,"shelf_version":2,"expected_on_hand":10,"expected_available":5}`,
	} {
		i.expect("invalid_request", adjust(body))
	}
	i.expect("200", adjust(`{"on_hand":5,"shelf_version":2,"expected_on_hand":10}`))
	equal(i.TB, "after the count", i.shelf("tallied"), "5 0 3")

	i.create("tallied too", 4)
	const header = "sku,shelf_version,on_hand,name\n"
	places, _ := i.importErrors("", header+"tallied too,1,6,\ntallied,2,9,\nnever stocked,1,1,")
	equal(i.TB, "a stale row and a new product", places, "3:shelf_version 4:sku")
	places, _ = i.importErrors("", header+"tallied too,,6,\ntallied,3,4,")
	equal(i.TB, "a count without a shelf version", places, "2:shelf_version")
	places, _ = i.importErrors("", "sku,shelf_version,counted\ntallied too,1,6")
	equal(i.TB, "a count under another header", places, "1:on_hand")
	equal(i.TB, "after the refusals", i.shelf("tallied too"), "4 4 0")
	equal(i.TB, "a count with a row left blank",
		i.importCSV(header+"tallied too,1,6,Renamed\ntallied,99,,"), counts{Updated: 1, Unchanged: 1})
	equal(i.TB, "after the file", i.shelf("tallied too"), "6 6 0")
	events, _ := i.allEvents("", skuQuery("tallied too"))
	equal(i.TB, "events", fmt.Sprint(events[1:]), "[product.updated tallied too+0 stock.adjusted tallied too+2]")
}

func changedCartKeepsWhatItHas(i *instance) {
	i.importCSV("sku,stock,limit_per_customer,limit_group\nboot-1,2,1,boot\nboot-2,2,1,boot\nlace,1,,\nwax,5,,")
	placed := i.expect("201", i.order("", "a", line{"boot-1", 1}, line{"lace", 1}))
	id := placed.ID
	i.patch("lace", `{"on_sale":false}`)
	i.expect("sold_out", i.amend(id, line{"wax", 6}))
	i.expect("not_on_sale", i.amend(id, line{"lace", 2}))
	i.expect("limit_exceeded", i.amend(id, line{"boot-1", 1}, line{"boot-2", 1}))
	i.expect("not_found", i.amend(id, line{"no such wax", 1}))
	i.expect("invalid_request", i.amend(id))
	i.expect("invalid_request", i.amend(id, line{"wax", 0}))
	equal(i.TB, "the same lines, after the refusals", i.amend(id, line{"lace", 1}, line{"boot-1", 1}).body, placed.body)

	changed := i.expect("200", i.amend(id, line{"boot-2", 1}, line{"lace", 1}, line{"wax", 1}, line{"wax", 2}))
	equal(i.TB, "lines", fmt.Sprint(changed.Items), "[{boot-2 1} {lace 1} {wax 3}]")
	equal(i.TB, "lifetime", i.lifetimeOf(changed), i.lifetimeOf(placed))
	equal(i.TB, "the stored order", i.call("GET", "/v1/orders/"+id, "").body, changed.body)
	events, _ := i.allEvents("", "sku=boot-1")
	equal(i.TB, "events", fmt.Sprint(events[2:]), "[order.changed boot-1+1 boot-2-1 lace+0 wax-3]")
	i.expect("limit_exceeded", i.order("", "a", line{"boot-1", 1}))

	// A line that has had a return is removed from the order, and then added again.
	i.expect("200", i.onOrder(id, "returns", `{"items":[{"sku":"wax","quantity":1}]}`))
	i.expect("200", i.amend(id, line{"lace", 1}))
	i.expect("200", i.amend(id, line{"wax", 5}))
	equal(i.TB, "the dropped product", i.shelf("lace"), "1 1 0")
	i.expect("201", i.order("", "a", line{"boot-1", 1}))
	i.expect("200", i.advance("confirm", id))
	i.expect("wrong_status", i.amend(id, line{"wax", 1}))
	i.expect("order_closed", i.amend(i.expiredOrder("b", line{"boot-2", 1}), line{"boot-1", 1}))
	i.expectLedger("wax", 5, 0, 0, 5, 0)
}

func onlyAProductWithoutOrdersIsDeleted(i *instance) {
	i.create("mistyped", 5)
	i.expect("200", i.change("decrement", "before the deletion", line{"mistyped", 2}))
	i.expect("invalid_request", i.call("DELETE", productPath("mistyped"), `{"quantity":1}`))
	for _, repeat := range []bool{false, true} {
		deletion := i.expect("204", i.deleteProduct("mistyped", idempotencyHeader("deletion")...))
		equal(i.TB, "replayed", deletion.replayed(), repeat)
	}
	i.expect("not_found", i.deleteProduct("mistyped"))
	i.expect("not_found", i.buy("mistyped"))
	i.expect("not_found", i.change("decrement", "before the deletion", line{"mistyped", 2}))
	i.audit()

	i.create("mistyped", 1)
	// A late repeat does not delete the new product.
	i.expect("204", i.deleteProduct("mistyped", idempotencyHeader("deletion")...))
	i.expectLedger("mistyped", 1, 1, 0, 0, 0)
	i.expect("200", i.advance("cancel", i.buy("mistyped").ID))
	i.expect("in_use", i.deleteProduct("mistyped"))
}

func ordersAreFoundByReference(i *instance) {
	i.create("referred", 5)
	const reference = `Größe/7 & "co"%`
	var ids []string
	for _, r := range []string{reference, strings.ToLower(reference), reference} {
		body := `{"customer_id":"c","reference":` + toJSON(r) + `,"items":[{"sku":"referred","quantity":1}]}`
		ids = append(ids, i.expect("201", i.call("POST", "/v1/orders", body)).ID)
	}
	i.expect("200", i.advance("confirm", ids[2]))
	for filters, want := range map[string][]string{
		"":                               {ids[0], ids[2]},
		"&status=confirmed&sku=referred": {ids[2]},
		"&customer_id=d":                 nil,
	} {
		var found []string
		path := "/v1/orders?reference=" + url.QueryEscape(reference) + filters
		for _, o := range i.expect("200", i.call("GET", path, "")).Orders {
			found = append(found, o.ID)
		}
		equal(i.TB, "with "+filters, fmt.Sprint(found), fmt.Sprint(want))
	}
	for _, bad := range []string{"", "%00", "%FF", strings.Repeat("r", 256)} {
		i.expect("invalid_request", i.call("GET", "/v1/orders?reference="+bad, ""))
	}
}

func TestLedgerAndSearchByReferenceDoNotScanOrders(t *testing.T) {
	t.Parallel()
	const history = 5000
	d := deployWithNamedSessions(t)
	i := d.serve(nil)
	i.create("old", history)
	i.preload("old", history, "confirmed", "15 minutes")
	i.exec(`UPDATE orders SET reference = customer_id`)
	i.exec(`VACUUM ANALYZE orders, order_items`)
	i.Stop()
	read := d.entriesReadBy("orders, order_items, holdings, products, regrouped_products", func() {
		i := d.serve(nil)
		defer i.Stop()
		i.expectLedger("old", history, 0, 0, history, 0)
		equal(t, "orders found", len(i.call("GET", "/v1/orders?reference=customer-4000", "").Orders), 1)
	})
	if read == 0 || read >= history/2 {
		t.Errorf("the requests read %d rows and index entries, with a history of %d", read, history)
	}
}

func TestEveryAnswerHasAnIDAndEveryFailureLogsIt(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.create("a", 5)
	idOf := func(path string, headers ...string) string {
		_, a := i.send(t.Context(), "GET", path, "", headers...)
		return a.header.Get("X-Request-Id")
	}
	seen := map[string]bool{"": true}
	tooLong := "/" + strings.Repeat("x", 17_000)
	for _, path := range []string{"/v1/products/a", "/nowhere", "/livez", "/metrics", tooLong} {
		equal(t, "its own id", idOf(path, "X-Request-Id", `trace "7"`), `trace "7"`)
		for _, invalid := range []string{"", strings.Repeat("x", 129), "größe", "a\tb"} {
			id := idOf(path, "X-Request-Id", invalid)
			equal(t, fmt.Sprintf("%q, in place of %q, is new", id, invalid), seen[id] || id == invalid, false)
			seen[id] = true
		}
	}
	i.exec(`ALTER TABLE orders ADD CHECK (false)`)
	for _, a := range atOnce(5, func(int) answer { return i.buy("a") }) {
		i.awaitLog(`"request_id":"` + i.expect("rejected", a).header.Get("X-Request-Id"))
	}
}
