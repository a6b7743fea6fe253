package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// counts has the totals in the answer to an import: how many rows were created, updated and so on.
type counts struct {
	Created, Updated, Unchanged int
	StockIgnored                int `json:"stock_ignored"`
}

func (i *instance) countsOf(a answer) (c counts) {
	i.Helper()
	stacktest.Check(i.TB, json.Unmarshal([]byte(i.expect("200", a).body), &c))
	return c
}

func (i *instance) importCSV(file string) counts {
	i.Helper()
	return i.countsOf(i.call("POST", "/v1/imports", file))
}

// importErrors sends a file that must be refused. It lists the row and column of each error, as in "2:stock 3:sku".
func (i *instance) importErrors(query, file string) (places string, a answer) {
	i.Helper()
	a = i.expect("invalid_request", i.call("POST", "/v1/imports?"+query, file))
	var problem struct {
		Errors []struct {
			Row    int
			Column string
		}
	}
	stacktest.Check(i.TB, json.Unmarshal([]byte(a.body), &problem))
	for _, e := range problem.Errors {
		places += fmt.Sprintf(" %d:%s", e.Row, e.Column)
	}
	return strings.TrimSpace(places), a
}

// numberedRows returns a file with a header and count rows. Row n is format applied to n, which starts at 0.
func numberedRows(header, format string, count int) string {
	file := []byte(header + "\n")
	for n := range count {
		file = fmt.Appendf(file, format+"\n", n)
	}
	return string(file)
}

func TestImportCreatesAndEditsButLeavesStockAlone(t *testing.T) {
	t.Parallel()
	i := deploy(t, stack.Settings{"API_TOKEN": "api", "ADMIN_TOKEN": "admin"}).serve(nil)
	i.createLimited("old", 5, 2)
	i.create("same", 1)
	i.expect("201", i.buy("old"))
	_, cursor := i.allEvents("", "")
	const file = "sku,stock,name,limit_per_customer,limit_group,on_sale,closes_at\n" +
		"same,1,,,,true,\nold,9,Old,,shoes,,\nnew,7,New,3,shoes,false,2031-01-01T01:00:00+01:00\n"
	want := counts{Created: 1, Updated: 1, Unchanged: 1, StockIgnored: 1}

	i.expect("forbidden", i.call("POST", "/v1/imports", file, "Authorization", "Bearer api"))
	for _, query := range []string{
		"dryrun=true", "dry_run", "dry_run=maybe", "dry_run=true&dry_run=false", "create=", "stock=set", "columns=",
		"bad_rows=keep",
	} {
		i.expect("invalid_request", i.call("POST", "/v1/imports?"+query, "sku,name\nold,"))
	}
	places, a := i.importErrors("", file)
	equal(t, "a stock that differs", places, "3:stock")
	contains(t, a.Detail, `"old" has 5 stocked, not 9`, "stock=keep")
	equal(t, "the dry run", i.countsOf(i.call("POST", "/v1/imports?stock=keep&dry_run=true", file)), want)
	equal(t, "the import", i.countsOf(i.call("POST", "/v1/imports?stock=keep", file)), want)
	repeat := i.countsOf(i.call("POST", "/v1/imports?stock=keep", file))
	equal(t, "its repeat", repeat, counts{Unchanged: 3, StockIgnored: 1})

	equal(t, "old", i.call("GET", "/v1/products/old", "").body,
		`{"sku":"old","stocked":5,"available":4,"reserved":1,"on_hand":5,"shelf_version":1,"short":0,`+
			`"name":"Old","limit_per_customer":2,"on_sale":true,"opens_at":null,"closes_at":null,`+
			`"limit_group":"shoes"}`+"\n")
	equal(t, "new", i.call("GET", "/v1/products/new", "").body,
		`{"sku":"new","stocked":7,"available":7,"reserved":0,"on_hand":7,"shelf_version":1,"short":0,`+
			`"name":"New","limit_per_customer":3,"on_sale":false,"opens_at":null,"closes_at":"2031-01-01T00:00:00Z",`+
			`"limit_group":"shoes"}`+"\n")
	events, _ := i.allEvents(cursor, "")
	equal(t, "events", fmt.Sprint(events), "[product.created new+7 product.updated old+0]")

	withoutStock := i.call("POST", "/v1/imports?create=false", "sku,on_sale\nnew,yes")
	equal(t, "a file without stock", i.countsOf(withoutStock), counts{Updated: 1})
	withParent := i.call("POST", "/v1/imports", "Type,SKU,Stock\nvariable,sock,\nvariation,sock-s,4.0000")
	equal(t, "an export with a parent", withParent.body,
		`{"created":1,"updated":0,"unchanged":0,"stock_ignored":0,"ignored_columns":["Type"],"skipped_rows":[2]}`+"\n")
	i.expect("limit_exceeded", i.order("", "buyer", line{"new", 3}))
	i.expect("201", i.order("", "buyer", line{"new", 2}))
	i.audit()
}

func TestImportListsEveryErrorAndChangesNothing(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV("sku,stock,closes_at,limit_group\nold,1,2030-01-01T00:00:00Z,\nTEE-XL,1,,runner\n007,1,,\n1-2,1,,")
	for _, c := range []struct{ query, file, places, says string }{
		{
			"", "sku,stock,opens_at\nold,,2030-01-01T00:00:00Z\na,1,2030-01-01 09:00\nb,,",
			"2:opens_at 3:opens_at 4:stock", "closes_at",
		},
		{"", "sku,qty\na,1", "1:", "?columns=sku:sku,stock:qty"},
		{"", "sku,name,qty\na,A,1", "2:stock", "?columns=sku:sku,stock:qty,name:name"},
		{"", "sku,name,qty\nold,,0", "2:stock", "stock=keep"},
		{"", "sku,expected,counted\nold,1,3", "1:", "only sku would be read"},
		{"", "sku,name,expected,counted\nold,,1,3", "2:stock", "on_hand and shelf_version"},
		{"", "sku,stock\n\"1,234.50\",1\n1234.5,1", "3:sku", "looks like"},
		{
			"", "sku,stock,limit_group\na,1,boot\nb,1,Boot\nc,1,boot\nd,1,\uFF42oot\ne,1,boot-2\nf,1,b\u043eot",
			"3:limit_group 5:limit_group 7:limit_group", "in row 2",
		},
		{"create=false", "Type,SKU,Stock\nsimple,a,", "2:sku", "create is false"},
		{"", "Type,SKU,Stock\nsimple,a,", "2:", "nothing to import"},
		{"create=false", "sku,stock\nold,1\na,1", "3:sku", "create is false"},
		{
			"", "sku,stock\nTEE-xl,5\n7,1\n2-Jan,1",
			"2:sku 3:sku 4:sku", `"TEE-xl" is new, but looks like the product "TEE-XL"`,
		},
		{"", "sku,on_sale\nTEE-xl,no", "2:sku", `"TEE-XL"`},
		{"", "sku,stock\ncap,1\nCAP,1", "3:sku", `"CAP" looks like "cap" in row 2`},
		{"", "sku,stock,limit_group\na,1,Runner", "2:limit_group", `"Runner" would be a second group beside "runner"`},
		{"dry_run=true", "sku,limit_group\nold,Runner", "2:limit_group", `"runner"`},
	} {
		places, a := i.importErrors(c.query, c.file)
		equal(t, c.file, places, c.places)
		contains(t, a.Detail, c.says)
	}
	tooManyRows := i.call("POST", "/v1/imports", numberedRows("sku", "%d", 100_001))
	contains(t, i.expect("too_large", tooManyRows).Detail, "100,000")
	equal(t, "products", i.count(`SELECT count(*) FROM products`), 4)

	i.create("TEE-xl", 1)
	bothExist := i.importCSV("sku,limit_group\nTEE-XL,shirts\nTEE-xl,shirts")
	equal(t, "look-alikes that both exist", bothExist, counts{Updated: 2})
	equal(t, "the look-alike of an unused group", i.importCSV("sku,limit_group\nold,Runner"), counts{Updated: 1})
	places, _ := i.importErrors("", "sku,limit_group\n007,runner")
	equal(t, "the unused group, now that its look-alike is in use", places, "2:limit_group")

	// Another instance is adding a group, which the import cannot see yet.
	endTransaction := i.beginInSession(`
		BEGIN;
		SELECT pg_advisory_xact_lock('limit_groups'::regclass::oid::int, 0);
		INSERT INTO limit_groups VALUES ('boots');
		UPDATE products SET limit_group = 'boots' WHERE sku = '007'`)
	answered := later(func() answer { return i.call("POST", "/v1/imports", "sku,limit_group\nold,Boots") })
	stacktest.Eventually(t, "the import waits", func() bool {
		return i.count(`SELECT count(*) FROM pg_locks
			WHERE locktype = 'advisory' AND classid = 'limit_groups'::regclass AND NOT granted`) > 0
	})
	endTransaction("COMMIT")
	refusal := i.expect("invalid_request", stacktest.Receive(t, "the import's answer", answered))
	contains(t, refusal.Detail, `row 2, limit_group: "Boots"`, `"boots"`)
}

func TestImportWithAnIdempotencyKeyTakesEffectOnce(t *testing.T) {
	i := serveOne(t, nil)
	send := func(idempotencyKey, query, file string) answer {
		return i.call("POST", "/v1/imports?"+query, file, idempotencyHeader(idempotencyKey)...)
	}
	const file = "sku,stock,on_sale\na,5,yes"
	i.expect("200", send("k", "dry_run=true", "sku,stock\nother,1"))
	first := send("k", "", file)
	equal(t, "the import", i.countsOf(first), counts{Created: 1})

	equal(t, "withdrawing it", i.importCSV("sku,on_sale\na,no"), counts{Updated: 1})
	i.expect("200", i.change("restock", "restock", line{"a", 1}))
	repeat := send("k", "", file)
	equal(t, "the repeat", i.countsOf(repeat), counts{Unchanged: 1})
	equal(t, "only the repeat is replayed", repeat.replayed() && !first.replayed(), true)
	i.expect("not_on_sale", i.buy("a"))

	equal(t, "an import that changes nothing", i.countsOf(send("idle", "", "sku,name\na,")), counts{Unchanged: 1})
	contains(t, i.call("POST", "/v1/keys/idle/close", "").body, `"used":true`)
	contains(t, i.call("POST", "/v1/keys/closed/close", "").body, `"used":false`)
	for _, idempotencyKey := range []string{"k", "idle", "restock", "closed"} {
		i.expect("idempotency_key_reused", send(idempotencyKey, "", "sku,stock\nb,1"))
	}
	equal(t, "products", i.count(`SELECT count(*) FROM products`), 1)
}

func TestImportThatWaitsTooLongForARowChangesNothing(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.importCSV(numberedRows("sku,stock", "p%03d,5", 600) + "other,5")
	file := numberedRows("sku,stock,name", "p%03d,5,renamed", 600) + "new,1,\nother,5,"
	unlock := i.lockRow("p599")
	answered := later(func() answer { return i.call("POST", "/v1/imports", file) })
	i.awaitLog("an import conflicted with a concurrent write")
	i.expect("201", i.buy("other"))
	i.expect("201", i.buy("p000"))
	i.expect("busy", stacktest.Receive(t, "the import's answer", answered))
	equal(t, "changed", i.count(`SELECT count(*) FROM products WHERE name <> '' OR sku = 'new'`), 0)

	unlock()
	i.lockRow("other") // the import does not change this row, and so does not wait for it
	equal(t, "without the stuck row", i.importCSV(file), counts{Created: 1, Updated: 600, Unchanged: 1})
}

// Each order reads its product before the import commits, and writes afterwards. The order must obey the new terms,
// and its retry must not count as a refusal by the fencing check.
func TestImportAppliesToOrdersInFlightWithoutAFencingRefusal(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-advisory", "atomic"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		admin, slow := d.serve(nil), d.serve(stack.Settings{"SIMULATED_WORK": "2s"})
		admin.importCSV("sku,stock,limit_per_customer,limit_group\nwithdrawn,5,,\nsize-1,5,1,shoe\nsize-2,5,,")
		admin.expect("201", admin.buy("size-2"))
		for _, c := range []struct{ sku, file, want string }{
			{"withdrawn", "sku,on_sale\nwithdrawn,false", "not_on_sale"},
			{"size-1", "sku,limit_per_customer,limit_group\nsize-2,1,shoe", "limit_exceeded"},
		} {
			answered := later(func() answer { return slow.buy(c.sku) })
			slow.awaitRead(c.sku)
			slow.Freeze()
			equal(t, "the import", admin.importCSV(c.file), counts{Updated: 1})
			slow.Thaw()
			slow.expect(c.want, stacktest.Receive(t, "the order's answer", answered))
		}
		equal(t, "refusals by the fencing check", slow.metric("shop_fence_refusals_total"), 0)
		d.audit()
	})
}

func TestImportsAtOnceTakeTurns(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	instances := []*instance{d.serve(nil), d.serve(nil)}
	created := 0
	for _, a := range atOnce(4, func(n int) answer {
		file := numberedRows("sku,stock,limit_group", "p%d,1,group-"+fmt.Sprint(n), 1100)
		return instances[n%2].call("POST", "/v1/imports", file)
	}) {
		created += instances[0].countsOf(a).Created
	}
	equal(t, "created", created, 1100)
	equal(t, "groups in use", d.count(`SELECT count(DISTINCT limit_group) FROM products`), 1)
	d.audit()
}
