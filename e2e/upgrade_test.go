package e2e_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// These tests start from databases that released builds wrote. testdata/releases/README.md says how they were made.

var releasedSchemas = []string{"0001", "0006", "0011"}

func (d *deployment) releaseFile(name string) string {
	d.Helper()
	return readFile(d, "e2e/testdata/releases/schema-"+name)
}

// restore loads the dump of a released database. schema is the version of its schema, such as "0011".
func (d *deployment) restore(schema string) {
	d.Helper()
	d.exec(d.releaseFile(schema + ".sql"))
}

func (d *deployment) migrate() {
	d.Helper()
	out, _ := runShop(d, stack.Settings{"DATABASE_URL": d.schema.URL}, "migrate")
	contains(d, out, "the schema is at version")
}

// serveUpgraded starts an instance on a release's database, and expects the answers that the release gave.
// changed has pairs of texts: a piece of an old answer that a migration is meant to change, and what it becomes.
func serveUpgraded(t *testing.T, schema string, changed ...string) *instance {
	t.Helper()
	d := deploy(t, stack.Settings{"LOCK_STRATEGY": "pg-lease"})
	d.restore(schema)
	i := d.serve(nil)
	for text := range strings.Lines(d.releaseFile(schema + ".jsonl")) {
		var recorded struct {
			Method, Path, Body, Key string
			Answer                  any
		}
		stacktest.Check(t, json.Unmarshal([]byte(strings.NewReplacer(changed...).Replace(text)), &recorded))
		a := retryUntilAnswered(func() answer {
			return i.call(recorded.Method, recorded.Path, recorded.Body, idempotencyHeader(recorded.Key)...)
		})
		var current any
		stacktest.Check(t, json.Unmarshal([]byte(a.body), &current))
		if !covers(current, recorded.Answer) || a.replayed() != (recorded.Key != "") {
			t.Errorf("got %s (replayed: %t)\nfor %s", a.body, a.replayed(), text)
		}
	}
	return i
}

// covers reports whether the JSON value current equals recorded, apart from fields that only current has.
func covers(current, recorded any) bool {
	switch recorded := recorded.(type) {
	case map[string]any:
		object, ok := current.(map[string]any)
		for name, want := range recorded {
			got, has := object[name]
			ok = ok && has && covers(got, want)
		}
		return ok
	case []any:
		array, ok := current.([]any)
		ok = ok && len(array) == len(recorded)
		for n := range recorded {
			ok = ok && covers(array[n], recorded[n])
		}
		return ok
	}
	return current == recorded
}

// storedOrder finds an order by the idempotency key that placed it.
func (i *instance) storedOrder(idempotencyKey string) string {
	i.Helper()
	var closed struct {
		OrderID string `json:"order_id"`
	}
	stacktest.Check(i.TB, json.Unmarshal([]byte(i.expect("200", i.closeIdempotencyKey(idempotencyKey)).body), &closed))
	return closed.OrderID
}

func TestUpgradeFromSchema0001KeepsAllData(t *testing.T) {
	t.Parallel()
	i := serveUpgraded(t, "0001")
	events, cursor := i.allEvents("", "")
	equal(t, "the feed of its past", fmt.Sprint(events), "[product.created mug+10 product.created größe/L+20 "+
		"stock.restocked mug+5 stock.decremented mug-2 "+
		"order.reserved größe/L-2 mug-1 order.reserved größe/L-2 mug-1 order.cancelled größe/L+2 mug+1 "+
		"order.reserved größe/L-2 mug-1 order.expired größe/L+2 mug+1 order.reserved größe/L-2 mug-1]")
	ofMug, _ := i.allEvents("", "sku=mug")
	equal(t, "events of one product", len(ofMug), 9)

	i.expect("limit_exceeded", i.order("", "ann", line{"mug", 1}))
	i.expect("200", i.advance("cancel", i.storedOrder("open")))
	i.expect("200", i.revive(i.storedOrder("lapsed")))
	events, _ = i.allEvents(cursor, "")
	equal(t, "new events", fmt.Sprint(events), "[order.cancelled größe/L+2 mug+1 order.revived größe/L-2 mug-1]")
	i.audit()
}

func TestUpgradeFromSchema0006KeepsAllData(t *testing.T) {
	t.Parallel()
	// One order was cancelled after it had expired. The upgrade changes its status from expired to cancelled,
	// and appends an order.cancelled event to the feed.
	const (
		// afterStatus is the text that follows that order's status in a recorded answer, and identifies the order.
		afterStatus = `","created_at":"2026-12-30T01:59:17.813083Z"`
		// feedEnd is the cursor at the end of the release's feed.
		feedEnd = "ZXZlbnRzOjI3LjE3OTg1OTU5NTg0NzQ4NzY"
	)
	i := serveUpgraded(t, "0006",
		"expired"+afterStatus, "cancelled"+afterStatus,
		// An empty page now ends after the new event, so its next cursor is not compared.
		`[],"next_cursor":"`+feedEnd+`"`, `[]`,
		// The page that starts at feedEnd now has the new event.
		feedEnd+`","answer":{"events":[],"next_cursor":"`+feedEnd+`"`,
		feedEnd+`","answer":{"events":[{"id":28,"type":"order.cancelled",`+
			`"order_id":"01a2c4ac-5435-7153-8000-f16266dc1af1",`+
			`"changes":[{"sku":"shoe-41","change":0},{"sku":"shoe-42","change":0}]}]`)
	// For two orders, the upgrade takes confirmed_at from the event of the confirmation. A third confirmed order has
	// no such event, because it was confirmed under schema 0001, which had no events.
	equal(t, "confirmed orders with the time of their event", i.count(`SELECT count(*) FROM orders WHERE EXISTS (
		SELECT FROM event_writes, unnest(events) AS event
		WHERE at = confirmed_at AND event ~ ('order.(confirmed|revived).*' || orders.id))`), 2)
	i.expect("limit_exceeded", i.order("", "cy", line{"shoe-41", 1})) // this customer has one of each size
	i.expect("not_on_sale", i.buy("later"))
	i.expect("not_on_sale", i.buy("withdrawn"))
	i.expect("order_closed", i.revive(i.storedOrder("cancelled-late")))
	i.expect("idempotency_key_reused", i.order("closed", "buyer", line{"mug", 1}))
	i.expect("200", i.advance("confirm", i.storedOrder("extended")))
	i.expect("201", i.order("", "bo", line{"shoe-41", 2})) // this customer returned both

	events, _ := i.allEvents("", "")
	equalMaps(t, "available by the feed", replicaFromFeed(t, events).available, i.replicaFromLists().available)
	i.audit()
}

func TestUpgradeFromSchema0011KeepsAllData(t *testing.T) {
	t.Parallel()
	i := serveUpgraded(t, "0011")
	i.audit()
	for idempotencyKey, want := range map[string]string{
		"returned-before": `"quantity":2,"returned":1,"shipped":2`,
		"returned-after":  `"quantity":2,"returned":1,"shipped":2`,
		"all-returned":    `"quantity":0,"returned":3,"shipped":0`,
		"to-pack":         `"quantity":3,"returned":0,"shipped":0`,
	} {
		contains(t, i.call("GET", "/v1/orders/"+i.storedOrder(idempotencyKey), "").body, want)
	}
	equal(t, "to pack", i.toPack("sku=cap"), i.storedOrder("to-pack"))
	i.expect("wrong_status", i.refund(i.storedOrder("shipped")))

	feed := i.call("GET", "/v1/events?limit=1000", "").body
	contains(t, feed, `{"sku":"cap","change":-3,"quantity":3}`,
		`{"sku":"odd,\"change\":-7}","change":0,"quantity":null}`)
	equal(t, "changes with a quantity", strings.Count(feed, `,"quantity":`), strings.Count(feed, `{"sku":`))

	// Only a movement shows that this order had a return after it shipped, so the prune must keep it. The prune removes
	// the two orders that shipped earlier, and an older, fully returned order that the release's own prune had left.
	returned := i.storedOrder("returned-after")
	shippedMicros := i.count(`SELECT (extract(epoch FROM shipped_at) * 1e6)::bigint
		FROM orders WHERE id = '` + returned + `'`)
	contains(t, i.prune(time.UnixMicro(shippedMicros+1), "--yes"), "orders: 3\n")
	i.expect("200", i.returnUnits(returned, "later", line{"cap", 1}, ""))
	i.expect("200", i.shipParcel(i.storedOrder("to-pack"), "first parcel", line{"cap", 1}))
	i.expect("200", i.countShelf("cap", 30, i.shelfVersion("cap")))
	i.create("gone", 1) // the release deleted a product with this SKU
	i.audit()
}

func TestChangelogMarksOrdersFromBeforeTheUpgradeAsShipped(t *testing.T) {
	t.Parallel()
	markShipped := regexp.MustCompile("(?s)```sql\n(.*?)```").FindStringSubmatch(readFile(t, "CHANGELOG.md"))[1]
	for _, schema := range releasedSchemas {
		d := deploy(t, nil)
		d.restore(schema)
		d.migrate()
		const unshipped = `SELECT sum(confirmed - shipped)::bigint FROM products`
		equal(t, "there are unshipped units", d.count(unshipped) > 0, true)
		d.exec(markShipped)
		equal(t, "unshipped units", d.count(unshipped), 0)
		d.audit()
		d.prune(time.Now(), "--yes")
		equal(t, "finished orders", d.count(`SELECT count(*) FROM orders WHERE status <> 'reserved'`), 0)
		d.audit()
	}
}

func TestOlderInstanceThatIsLeftRunningCannotWrite(t *testing.T) {
	t.Parallel()
	for _, schema := range releasedSchemas {
		d := deploy(t, nil)
		d.restore(schema)
		conn := stacktest.Must(stack.Connect(t.Context(), d.schema.URL))(t)
		defer conn.Close(t.Context())
		writes := strings.Split(d.releaseFile(schema+"-writes.sql"), ";\n\n")
		for _, sql := range writes {
			stacktest.Must(conn.PgConn().Prepare(t.Context(), "", sql, nil))(t)
		}
		d.migrate()
		for _, sql := range writes {
			_, err := conn.PgConn().Prepare(t.Context(), "", sql, nil)
			contains(t, fmt.Sprint(err, "\n", sql), "SQLSTATE "+pgerrcode.UndefinedColumn)
		}
	}
}
