package main_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

type counts struct {
	Created, Updated, Unchanged int
	StockIgnored                int `json:"stock_ignored"`
}

func (i *instance) countsOf(a answer) (c counts) {
	i.Helper()
	stacktest.Check(i.TB, json.Unmarshal([]byte(i.expect("200", a).body), &c))
	return c
}

func (i *instance) imported(file string) counts {
	i.Helper()
	return i.countsOf(i.call("POST", "/v1/imports", file))
}

// refusedAt lists the places of a file's faults, as in "2:stock 3:sku".
func (i *instance) refusedAt(file string) (places string, a answer) {
	i.Helper()
	a = i.expect("invalid_request", i.call("POST", "/v1/imports", file))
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

// numberedRows has a row for each n below count, which format takes as its one argument.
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
	for _, query := range []string{"dryrun=true", "dry_run", "dry_run=maybe", "dry_run=true&dry_run=false"} {
		i.expect("invalid_request", i.call("POST", "/v1/imports?"+query, file))
	}
	equal(t, "the dry run", i.countsOf(i.call("POST", "/v1/imports?dry_run=true", file)), want)
	equal(t, "the import", i.imported(file), want)
	equal(t, "its repeat", i.imported(file), counts{Unchanged: 3, StockIgnored: 1})

	equal(t, "old", i.call("GET", "/v1/products/old", "").body,
		`{"sku":"old","name":"Old","stocked":5,"available":4,"limit_per_customer":2,"limit_group":"shoes"}`+"\n")
	equal(t, "new", i.call("GET", "/v1/products/new", "").body,
		`{"sku":"new","name":"New","stocked":7,"available":7,"limit_per_customer":3,"on_sale":false,"closes_at":"2031-01-01T00:00:00Z","limit_group":"shoes"}`+"\n")
	events, _ := i.allEvents(cursor, "")
	equal(t, "events", fmt.Sprint(events), "[product.created new+7 product.updated old+0]")
	equal(t, "a file without stock", i.imported("sku,on_sale\nnew,yes"), counts{Updated: 1})
	i.expect("limit_exceeded", i.order("", "buyer", line{"new", 3}))
	i.expect("201", i.order("", "buyer", line{"new", 2}))
	i.audit()
}

func TestImportTakesAFileAsItIsSavedOrTyped(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	const clean = "sku,stock,name,limit_per_customer\n007,1200,\"Mug, 12\"\" é\",2\nb;c,0,,\n"
	equal(t, "clean", i.imported(clean), counts{Created: 2})
	equal(t, "the name", i.call("GET", "/v1/products/007", "").Name, `Mug, 12" é`)
	for name, file := range map[string]string{
		"mark and CRLF": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":        stacktest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean))(t),
		"semicolons":    "sep=;\nsku;stock;name;limit_per_customer\n007;1200,00;Mug, 12\" é;2\n\"b;c\";0;;",
		"tabs":          "sku\tname\tstock\n007\t\t1200\nb;c\t\t0\n",
		"headers":       "Limit per customer,NAME,\"Stock\",SKU\n2,,1200,007\n,,0,b;c\n",
		"empty rows":    "\nSpring drop,,,\n,,,\nsku,stock,,\n\n007,1200.0,,\n , ,,\nb;c\n,,,\n\n",
		"spaces":        " sku , name , stock\n\u00a0007 , \"Mug, 12\"\" é\" , 1200\t\nb;c , , 0 \n",
	} {
		equal(t, name, i.imported(file), counts{Unchanged: 2})
	}
}

func TestImportTakesAZoneAsItIsExported(t *testing.T) {
	i := serveOne(t, nil)
	i.imported("sku,stock,opens_at\na,1,2030-01-31T09:00:00Z")
	for _, cell := range []string{
		"2030-01-31T10:00:00+01:00", "2030-01-31T14:30:00+0530", "2030-01-31 04:00:00.000-05", "2030-01-31 10:00:00 +0100", "2030-01-31 09:00:00 UTC",
	} {
		equal(t, cell, i.imported("sku,opens_at\na,"+cell), counts{Unchanged: 1})
	}
	places, _ := i.refusedAt("sku,stock,opens_at\nb,1,2030-01-31 09:00:00\nc,1,2030-01-31 09:00:00 CST\nd,1,2030-01-31\ne,1,2030-01-31 09:00:00+530")
	equal(t, "times without a clear zone", places, "2:opens_at 3:opens_at 4:opens_at 5:opens_at")
}

func TestImportListsEveryFaultAndChangesNothing(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.imported("sku,stock,closes_at\nold,1,2030-01-01T00:00:00Z")
	for _, c := range []struct{ file, places, says string }{
		{"", "1:sku", "empty"},
		{`{"sku":"a","stock":1}`, "1:sku", "header"},
		{"PK\x03\x04", "1:sku", "workbook"},
		{"--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nsku,stock\na,1\r\n--b--\r\n", "1:", "--data-binary"},
		{"a,1\nsku,stock\nb,1", "1:sku", "header"},
		{"sku,stok,SKU\na,1,a", "1:stok 1:sku", "unknown column"},
		{"sku,stock\nok,1\n\na,\"1,200\"\nb,1.200\nc,1 200\nd,1e3\ne,-1\nf,99999999999999999999\ng,1.5", "4:stock 5:stock 6:stock 7:stock 8:stock 9:stock 10:stock", "1,200"},
		{"sku,stock,limit_per_customer\na,1,200,", "2:", "4 cells"},
		{"sku,stock,\na,1,200", "2:", "no name"},
		{"sku,stock\na,1\nb,\n a ,2\n,3\n4.00638E+12,1\nTotal,7", "3:stock 4:sku 5:sku 6:sku 7:sku", "row 2 too"},
		{"sku,name,stock\na,\"two\nlines\",1\nb,caf\xe9,1\nc,\"x\"y,1\nd,\"open,1\ne,,1", "2:name 3:name 4:name 5:name", "CSV UTF-8"},
		{"sku,stock,on_sale,limit_per_customer,limit_group,opens_at\na,1,perhaps,0,NULL,01/02/2030", "2:on_sale 2:limit_per_customer 2:limit_group 2:opens_at", "zone"},
		{"sku,stock,limit_group\na,1,runner\nb,1,Runner\nc,1,runner\nd,1,\uFF52unner\ne,1,runner-2", "3:limit_group 5:limit_group", "in row 2"},
		{"sku,stock,name,limit_group\n#N/A,1,,\nb,1,#NAME?,#REF!\n=\"007\",1,,\n#1,1,#2,", "2:sku 3:name 3:limit_group 4:sku", "formula"},
		{"sku,stock,opens_at\nold,,2030-01-01T00:00:00Z\na,1,2030-01-01 09:00", "2:opens_at 3:opens_at", "closes_at"},
	} {
		places, a := i.refusedAt(c.file)
		equal(t, c.file, places, c.places)
		contains(t, a.body, c.says)
	}

	long := strings.Repeat("x", 2000)
	places, a := i.refusedAt(numberedRows("sku,stock,"+long, "p%d,"+long, 150))
	equal(t, "faults listed", len(strings.Fields(places)), 100)
	contains(t, a.Detail, "150 more")
	equal(t, "a long cell is quoted whole", strings.Contains(a.body, long[:50]), false)
	contains(t, i.expect("too_large", i.call("POST", "/v1/imports", numberedRows("sku", "%d", 100_001))).Detail, "100,000")
	equal(t, "products", i.count(`SELECT count(*) FROM products`), 1)
}

func TestImportThatMeetsAStuckRowGivesUpWhole(t *testing.T) {
	t.Parallel()
	i := deploy(t, nil).serve(nil)
	i.imported(numberedRows("sku,stock", "p%03d,5", 600) + "other,5")
	file := numberedRows("sku,stock,name", "p%03d,5,renamed", 600) + "new,1,\nother,5,"
	unlock := i.lockRow("p599")
	answered := later(func() answer { return i.call("POST", "/v1/imports", file) })
	i.awaitLog("an import met another writer")
	i.expect("201", i.buy("other"))
	i.expect("201", i.buy("p000"))
	i.expect("busy", stacktest.Receive(t, "the import's answer", answered))
	equal(t, "changed", i.count(`SELECT count(*) FROM products WHERE name <> '' OR sku = 'new'`), 0)

	unlock()
	i.lockRow("other") // a row that it leaves as it is does not matter
	equal(t, "without the stuck row", i.imported(file), counts{Created: 1, Updated: 600, Unchanged: 1})
}

// The holds have read before the import commits, and write after it.
func TestImportBindsHoldsInFlightAndIsNotHeldAgainstTheLock(t *testing.T) {
	t.Parallel()
	eachOf(t, []string{"redis", "pg-advisory", "atomic"}, func(t *testing.T, strategy string) {
		t.Helper()
		d := deploy(t, stack.Settings{"LOCK_STRATEGY": strategy})
		admin, slow := d.serve(nil), d.serve(stack.Settings{"SIMULATED_WORK": "2s"})
		admin.imported("sku,stock,limit_per_customer,limit_group\nwithdrawn,5,,\nsize-1,5,1,shoe\nsize-2,5,,")
		admin.expect("201", admin.buy("size-2"))
		for _, c := range []struct{ sku, file, want string }{
			{"withdrawn", "sku,on_sale\nwithdrawn,false", "not_on_sale"},
			{"size-1", "sku,limit_group\nsize-2,shoe", "limit_exceeded"},
		} {
			answered := later(func() answer { return slow.buy(c.sku) })
			slow.awaitRead(c.sku)
			slow.Freeze()
			equal(t, "the import", admin.imported(c.file), counts{Updated: 1})
			slow.Thaw()
			slow.expect(c.want, stacktest.Receive(t, "the order's answer", answered))
		}
		equal(t, "refusals by the fence", slow.metric("shop_fence_refusals_total"), 0)
		d.audit()
	})
}

func TestImportsAtOnceTakeTurns(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	instances := []*instance{d.serve(nil), d.serve(nil)}
	created := 0
	for _, a := range atOnce(4, func(n int) answer {
		return instances[n%2].call("POST", "/v1/imports", numberedRows("sku,stock,limit_group", "p%d,1,group-"+fmt.Sprint(n), 1100))
	}) {
		created += instances[0].countsOf(a).Created
	}
	equal(t, "created", created, 1100)
	equal(t, "groups in use", d.count(`SELECT count(DISTINCT limit_group) FROM products`), 1)
	d.audit()
}
