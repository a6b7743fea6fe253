package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func (i *instance) shipParcel(id, idempotencyKey string, lines ...line) answer {
	return i.onOrder(id, "ship", `{"items":`+toJSON(lines)+`}`, idempotencyHeader(idempotencyKey)...)
}

// returnUnits posts a return to an order. more has further JSON fields for the body, each after a comma.
func (i *instance) returnUnits(id, idempotencyKey string, l line, more string) answer {
	return i.onOrder(id, "returns", `{"items":[`+toJSON(l)+`]`+more+`}`, idempotencyHeader(idempotencyKey)...)
}

// toPack lists the ids of the orders that have units to pack.
func (i *instance) toPack(filters string) string {
	i.Helper()
	var ids []string
	for _, o := range i.expect("200", i.call("GET", "/v1/orders?status=confirmed&shipped=false&"+filters, "")).Orders {
		ids = append(ids, o.ID)
	}
	return strings.Join(ids, " ")
}

// This function and the next three are cases of TestSaleOperations.
func orderLeavesInParcels(i *instance) {
	one := line{"vase", 1}
	i.create("vase", 4)
	id := i.paidOrder("c", line{"vase", 3})
	i.expect("201", i.buy("vase"))
	contains(i.TB, i.expect("invalid_request", i.shipParcel(id, "", one)).Detail, "Idempotency-Key")
	i.expect("invalid_request", i.onOrder(id, "ship", `{"items":[]}`, idempotencyHeader("empty parcel")...))
	for _, action := range []string{"ship", "confirm"} {
		for body, says := range map[string]string{
			`{"items":[{"sku":"vase","qty":1}]}`: "items[0].qty: unknown field",
			`{"items":null}`:                     "leave the field out",
			`{"items":{}}`:                       "items: must be a list",
		} {
			contains(i.TB, i.expect("invalid_request", i.onOrder(id, action, body)).Detail, says)
		}
	}
	i.expect("too_many", i.shipParcel(id, "vase-1", line{"vase", 4}))
	for range 2 {
		contains(i.TB, i.expect("200", i.shipParcel(id, "vase-1", one)).body, `"shipped":1`, `"shipped_at":null`)
	}
	equal(i.TB, "to pack", i.toPack("sku=vase"), id)
	i.expect("wrong_status", i.refund(id))
	i.expect("200", i.countShelf("vase", 3, i.shelfVersion("vase")))
	equal(i.TB, "after a true count", i.shelf("vase"), "3 0 1")

	contains(i.TB, i.expect("invalid_request", i.returnUnits(id, "vase-back", one, "")).Detail, "shipped")
	i.expect("too_many", i.returnUnits(id, "vase-back", line{"vase", 2}, `,"shipped":true`))
	i.expect("200", i.returnUnits(id, "vase-back", one, `,"shipped":false,"restock":false`))
	lacks(i.TB, i.expect("200", i.advance("ship", id)).body, `"shipped_at":null`)
	equal(i.TB, "to pack", i.toPack("sku=vase"), "")
	equal(i.TB, "after the last parcel", i.shelf("vase"), "1 0 1")

	feed := i.expect("200", i.call("GET", "/v1/events?sku=vase", "")).body
	equal(i.TB, "events of parcels", strings.Count(feed, "order.shipped"), 2)
	equal(i.TB, "those and the return", strings.Count(feed, `"change":0,"quantity":1}`), 3)
	for _, query := range []string{"shipped=false", "status=reserved&shipped=false", "status=confirmed&shipped=no"} {
		i.expect("invalid_request", i.call("GET", "/v1/orders?"+query, ""))
	}
}

func countIsStaleOnceOnHandHasChanged(i *instance) {
	i.create("jug", 10)
	countedVersion := i.shelfVersion("jug")
	i.expect("200", i.change("restock", "", line{"jug", 2}))
	i.expect("200", i.advance("ship", i.paidOrder("c", line{"jug", 2})))
	i.expect("stale", i.countShelf("jug", 12, countedVersion))

	i.create("urn", 10)
	countedVersion = i.shelfVersion("urn")
	i.expect("204", i.deleteProduct("urn"))
	created := i.expect("201", i.call("POST", "/v1/products", `{"sku":"urn","stock":10}`))
	i.expect("stale", i.countShelf("urn", 12, countedVersion))
	i.expect("200", i.countShelf("urn", 12, created.ShelfVersion))

	i.exec(`UPDATE products SET shelf_version = 1e11 - 1 WHERE sku = 'urn'`)
	equal(i.TB, "a wrapped-around version", i.expect("200", i.change("decrement", "", line{"urn", 1})).ShelfVersion, 0)
	i.expect("200", i.countShelf("urn", 11, 0))
}

func shortCountStopsTheSale(i *instance) {
	i.create("bowl", 10)
	kept, refunded := i.paidOrder("a", line{"bowl", 3}), i.paidOrder("b", line{"bowl", 3})
	contains(i.TB, i.expect("200", i.countShelf("bowl", 4, 1)).body, `"available":0`, `"on_hand":6`, `"short":2`)
	i.expect("200", i.refund(refunded))
	contains(i.TB, i.expect("not_on_sale", i.buy("bowl")).Detail, "cancel or reduce", "count again")
	i.expect("not_on_sale", i.change("decrement", "", line{"bowl", 1}))
	i.expect("200", i.advance("ship", kept))
	contains(i.TB, i.expect("200", i.countShelf("bowl", 1, i.shelfVersion("bowl"))).body, `"short":0`)
	i.expect("201", i.buy("bowl"))
	i.expect("sold_out", i.buy("bowl"))
}

func paymentConfirmsOnlyItsLines(i *instance) {
	i.create("plate", 9)
	id := i.expect("201", i.buy("plate")).ID
	confirm := func(units int64) answer {
		return i.onOrder(id, "confirm", `{"items":[`+toJSON(line{"plate", units})+`]}`)
	}
	i.expect("200", i.amend(id, line{"plate", 5}))
	i.expect("stale", confirm(1))
	i.expect("200", confirm(5))
	i.expect("stale", confirm(1))
	i.expect("invalid_request", i.onOrder(id, "confirm", `{"items":[]}`))
}

// atomic takes no lock, so the count and the refund both come between the buyer's read and its write.
func TestBuyerWhoReadBeforeAShortCountGetsNothing(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "atomic"})
	i, slow := d.serve(nil), d.serve(stack.Settings{"SIMULATED_WORK": "2s"})
	i.create("a", 2)
	paid := i.paidOrder("c", line{"a", 1})
	purchase := later(func() answer { return slow.buy("a") })
	slow.awaitRead("a")
	count := i.expect("200", i.countShelf("a", 0, 1))
	i.expect("200", i.refund(paid))
	if count.Reserved == 0 { // otherwise the machine was so slow that the buyer came first
		i.expect("not_on_sale", <-purchase)
	}
	d.audit()
}

// The server's clock cannot be set here. Functions that come first in the search_path stand for it.
// They are ahead of the real clock by the interval in clock.fast.
func TestReservationsDoNotOutliveTheirTimeWhenTheClockIsPutBack(t *testing.T) {
	t.Parallel()
	d := deploy(t, stack.Settings{"RESERVATION_TTL": "15m"})
	d.migrate()
	d.exec(`CREATE TABLE clock AS SELECT interval '2 days' AS fast;
		CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql
			AS 'SELECT pg_catalog.clock_timestamp() + fast FROM clock';
		CREATE FUNCTION statement_timestamp() RETURNS timestamptz STABLE LANGUAGE sql
			AS 'SELECT pg_catalog.statement_timestamp() + fast FROM clock'`)
	d.settings["DATABASE_URL"] = stack.WithParam(d.settings["DATABASE_URL"], "search_path", d.schema.Name+",pg_catalog")
	awaitDated := func(customer, ahead string) {
		stacktest.Eventually(t, customer+" is dated "+ahead+" ahead", func() bool {
			return d.count(fmt.Sprintf(`SELECT count(*) FROM orders WHERE customer_id = '%s'
				AND expires_at - created_at = '15 min' AND created_at - now() - '%s' BETWEEN '-2 min' AND '0'`,
				customer, ahead)) == 1
		})
	}

	i := d.serve(nil)
	i.create("a", 9)
	i.expect("201", i.order("", "before the start", line{"a", 1}))
	i.Kill()
	d.exec(`UPDATE clock SET fast = '1 day'`)
	i = d.serve(nil)
	awaitDated("before the start", "1 day")

	i.expect("201", i.order("", "while fast", line{"a", 1}))
	i.paidOrder("paid", line{"a", 1})
	version := d.count(`SELECT version FROM products`)
	d.exec(`UPDATE clock SET fast = '0'`)
	awaitDated("while fast", "0")
	awaitDated("paid", "1 day")
	equal(t, "the version rose, so that a change of cart that read earlier cannot write",
		d.count(`SELECT version FROM products`) > version, true)
	d.audit()
}
