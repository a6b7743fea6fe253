package e2e_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// An importResult is the answer to an import that was accepted, except for its ignored_columns.
type importResult struct {
	counts
	Counted     int
	Short       []string
	SkippedRows []int `json:"skipped_rows"`
	Errors      []struct {
		Row    int
		Column string
	}
}

func (i *instance) resultOf(a answer) (r importResult) {
	i.Helper()
	stacktest.Check(i.TB, json.Unmarshal([]byte(i.expect("200", a).body), &r))
	return r
}

func (i *instance) importWith(query, file string, headers ...string) importResult {
	i.Helper()
	return i.resultOf(i.call("POST", "/v1/imports?"+query, file, headers...))
}

// sheetRow returns a row of a count sheet, which is an import file that reports a count of the shelves.
// The row goes under sheetHeader, and has the product's present shelf version.
func (i *instance) sheetRow(sku, found string) string {
	i.Helper()
	product := i.expect("200", i.call("GET", productPath(sku), ""))
	return fmt.Sprintf("%s,%d,%s\n", sku, product.ShelfVersion, found)
}

const sheetHeader = "sku,shelf_version,on_hand\n"

func TestImportSkipsBadRowsOnRequest(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV("sku,stock,limit_group\nold,1,runner")
	const file = "sku,stock,limit_group\n" +
		"a,1,\n,2,\ntwice,3,\nb,not stocked,\ntwice,4,\ntwice,bad,\n" + // rows 2 to 7
		"OLD,1,\nold,9,\nc,1,Runner\nd,1,Runner\ne,1,runner\nf,1,\nf,1\n" // rows 8 to 14
	_, refusal := i.importErrors("", file)
	contains(t, refusal.Detail, "?bad_rows=skip")

	const skipped = "[3 4 5 6 7 8 9 10 11 13 14]"
	dry := i.importWith("bad_rows=skip&dry_run=true", file)
	result := i.importWith("bad_rows=skip", file, idempotencyHeader("k")...)
	equal(t, "the dry run", fmt.Sprint(dry), fmt.Sprint(result))
	equal(t, "counts", result.counts, counts{Created: 2})
	equal(t, "skipped rows", fmt.Sprint(result.SkippedRows), skipped)
	equal(t, "the first errors", fmt.Sprint(result.Errors[:3]), "[{3 sku} {4 sku} {5 stock}]")
	equal(t, "products", i.count(`SELECT count(*) FROM products WHERE sku IN ('a', 'e')`), 2)
	equal(t, "a repeat", i.call("POST", "/v1/imports?bad_rows=skip", file, idempotencyHeader("k")...).replayed(), true)

	result = i.importWith("bad_rows=skip", numberedRows("sku,stock", "p%d,none", 150))
	equal(t, "skipped rows and errors", fmt.Sprint(len(result.SkippedRows), len(result.Errors)), "150 100")

	manyCommas := strings.Repeat(",", 2<<20)
	for file, says := range map[string]string{
		"sku,stok\ng,1":                  "misspelling",
		"sku,stock\ng,1\n\"h,1":          "quote",
		"sku,stock" + manyCommas + "\ng": "1 MiB",
		"sku\tstock\ttitle\ng\t1\t\"Moon lamp\nh\t1\tMug\ni\t1\tPipe 10\"": "quote",
		"sku,title,stock\ng,\"Moon lamp,not stocked\nh,Pipe 10\",7":        "quote",
	} {
		for _, query := range []string{"", "bad_rows=skip"} {
			_, refusal := i.importErrors(query, file)
			contains(t, refusal.Detail, says)
			lacks(t, refusal.Detail, "bad_rows")
		}
	}
	equal(t, "products in the end", i.count(`SELECT count(*) FROM products`), 3)
	i.audit()
}

func TestImportRefusesAnUnlimitedProductInALimitedGroup(t *testing.T) {
	i := serveOne(t, nil)
	const header = "sku,stock,limit_per_customer,limit_group\n"
	i.importCSV(header + "boot-1,5,2,boot\nloose,5,,\nown-limit,5,1,")
	for file, want := range map[string]string{
		"run-1,5,,run\nrun-2,5,2,run":     "2:limit_per_customer",
		"run-1,5,,run\nrun-2,bad,2,run":   "2:limit_per_customer 3:stock",
		"run-1,5,,run\nown-limit,,,run":   "2:limit_per_customer",
		"boot-2,5,,boot\nloose,,,boot":    "2:limit_per_customer 3:limit_per_customer",
		"boot-2,5,,boot\nboot-1,,3,":      "2:limit_per_customer",
		"boot-2,5,,boot\nboot-1,9,,other": "2:limit_per_customer 3:stock",
	} {
		places, _ := i.importErrors("", header+file)
		equal(t, file, places, want)
	}
	for _, file := range []string{
		"run-1,5,,run\nrun-2,5,,run", "own-limit,,,boot", "boot-2,5,,boot\nboot-1,,,other",
	} {
		i.importWith("dry_run=true", header+file)
	}
	i.expect("200", i.call("PATCH", productPath("loose"), `{"limit_group":"boot"}`))
	equal(t, "a member without a limit", i.importCSV(header+"loose,,,boot"), counts{Unchanged: 1})
}

func TestImportDoesNotValidateWhatItIgnores(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV("sku,stock,limit_group\ncap,5,hats\n007,5,")
	for _, c := range []struct{ query, file, skipped string }{
		{"", "sku,expected_on_hand,on_hand\ndeleted,5,\ncap,5,", "[2]"},
		{"create=false", sheetHeader + "deleted,5,", "[2]"},
		{"", sheetHeader + "cap,#N/A,\n7,1,\n4.00638E+12,1,\n4.00638E+12,1,\nTotal,,\ncap,1,", "[3 4 5 6 7]"},
		{"", "sku,name,shelf_version,on_hand\ncap,,1,\ndeleted,#N/A,1,\ndeleted,Gone,1,", "[3 4]"},
		{"", "Type,SKU,Stock,Name\nvariable,CAP,,\"two\nlines\"\nsimple,cap,5,", "[2]"},
		{"", "Type,SKU,Stock,limit_group\nvariable,x,,Hats\nsimple,cap,5,", "[2]"},
		{"", "sku,store_view_code,name,stock\ncap,,,5\ncap,fr,#N/A,", "[3]"},
		{"stock=keep", "sku,stock\ncap,not stocked\n007,-3", "[]"},
	} {
		equal(t, c.file, fmt.Sprint(i.importWith(c.query, c.file).SkippedRows), c.skipped)
	}
	for query, file := range map[string]string{
		"stock=keep": "sku,stock\nnew,not stocked",
		"":           "sku,name,shelf_version,on_hand\ncap,#N/A,1,",
	} {
		places, _ := i.importErrors(query, file)
		contains(t, places, "2:")
	}
	equal(t, "products", i.count(`SELECT count(*) FROM products WHERE stocked = 5 AND name = ''`), 2)
}

func TestImportFollowsItsOwnSuggestion(t *testing.T) {
	i := serveOne(t, nil)
	for sku, file := range map[string]string{
		"a": "SKU,Available (not editable),On hand (current),On hand (new)\na,4,5,",
		"b": "seller-sku\tquantity\topen-date\nb\t5\t08/07/2016 10:12:40 BST",
	} {
		_, refusal := i.importErrors("", file)
		_, suggestion, _ := strings.Cut(refusal.Detail, "as in ?")
		equal(t, refusal.Detail, i.importWith(strings.Fields(suggestion)[0], file).counts, counts{Created: 1})
		equal(t, "its stock", i.available(sku), 5)
	}
}

func TestImportCountsTheShelf(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV("sku,stock\nsame,5\nmore,5\nfewer,10")
	paid := i.expect("201", i.order("", "buyer", line{"fewer", 6})).ID
	i.expect("200", i.advance("confirm", paid))

	places, _ := i.importErrors("", "sku,expected_on_hand,on_hand\nmore,5,7")
	equal(t, "a count without a shelf version", places, "1:shelf_version")
	places, _ = i.importErrors("", "sku,shelf_version,expected_on_hand,on_hand\n"+i.sheetRow("more", "4,7"))
	equal(t, "a wrong expected_on_hand", places, "2:expected_on_hand")

	sheet := sheetHeader + i.sheetRow("same", "5") + i.sheetRow("more", "7") + i.sheetRow("fewer", "4")
	dry := i.importWith("dry_run=true", sheet)
	result := i.importWith("", sheet, idempotencyHeader("count")...)
	equal(t, "the dry run", fmt.Sprint(dry), fmt.Sprint(result))
	equal(t, "counts", result.counts, counts{Updated: 2, Unchanged: 1})
	equal(t, "counted and short", fmt.Sprint(result.Counted, result.Short), "3 [fewer]")
	equal(t, "found", i.available("more"), 7)
	i.expect("not_on_sale", i.buy("fewer"))
	repeated := i.importWith("", sheet, idempotencyHeader("count")...)
	equal(t, "a repeat with its idempotency key", repeated.counts, counts{Unchanged: 3})
	places, _ = i.importErrors("", sheet)
	equal(t, "a repeat without", places, "2:shelf_version 3:shelf_version 4:shelf_version")

	result = i.importWith("", sheetHeader+i.sheetRow("fewer", "4"))
	equal(t, "still short", fmt.Sprint(result.Unchanged, result.Short), "1 [fewer]")
	result = i.importWith("", sheetHeader+i.sheetRow("fewer", "6"))
	equal(t, "a count that only clears short", fmt.Sprint(result.Updated, result.Short), "1 []")
	i.expect("sold_out", i.buy("fewer"))

	// Two units arrive and two leave, so on_hand is as the sheet had it.
	sheet = sheetHeader + i.sheetRow("same", "7") + i.sheetRow("more", "8")
	i.expect("200", i.change("restock", "", line{"same", 2}))
	i.expect("200", i.change("decrement", "", line{"same", 2}))
	result = i.importWith("bad_rows=skip", sheet)
	equal(t, "a stale row", fmt.Sprint(result.Counted, result.Errors), "1 [{2 shelf_version}]")
	equal(t, "available", fmt.Sprint(i.available("same"), i.available("more")), "5 8")
	i.audit()
}

func TestImportSkipsACountThatGoesStaleWhileItWaits(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV("sku,stock\na,5\nb,5")
	sheet := sheetHeader + i.sheetRow("a", "7") + i.sheetRow("b", "7")
	other := stacktest.Must(stack.Connect(t.Context(), i.schema.URL))(t)
	defer other.Close(t.Context())
	const raiseVersion = `BEGIN; UPDATE products SET shelf_version = shelf_version + 1 WHERE sku = 'a'`
	stacktest.Must(other.Exec(t.Context(), raiseVersion))(t)
	answered := later(func() answer { return i.call("POST", "/v1/imports?bad_rows=skip", sheet) })
	stacktest.Eventually(t, "the import waits", func() bool {
		const waiting = `SELECT count(*) FROM pg_stat_activity WHERE %d = ANY (pg_blocking_pids(pid))`
		return i.count(fmt.Sprintf(waiting, other.PgConn().PID())) > 0
	})
	stacktest.Must(other.Exec(t.Context(), `COMMIT`))(t)
	result := i.resultOf(stacktest.Receive(t, "the import's answer", answered))
	equal(t, "the result", fmt.Sprint(result.Updated, result.Counted, result.SkippedRows), "1 1 [2]")
	equal(t, "available", fmt.Sprint(i.available("a"), i.available("b")), "5 7")
}

func TestReplayOfAnImportThatSkippedRowsReportsNoRowAsApplied(t *testing.T) {
	i := serveOne(t, nil)
	i.importCSV("sku,stock\na,5\nb,5")
	sheet := sheetHeader + i.sheetRow("a", "7") + i.sheetRow("b", "7")
	i.expect("200", i.change("restock", "", line{"b", 1}))
	equal(t, "skipped", fmt.Sprint(i.importWith("bad_rows=skip", sheet, idempotencyHeader("k")...).SkippedRows), "[3]")

	repeat := i.expect("200", i.call("POST", "/v1/imports?bad_rows=skip", sheet, idempotencyHeader("k")...))
	equal(t, "the repeat", strings.TrimSpace(repeat.body), `{"created":0,"updated":0,"stock_ignored":0}`)
	contains(t, i.expect("200", i.call("GET", "/v1/events?sku=a&wait=5", "")).body, "stock.adjusted")
	lacks(t, i.expect("200", i.call("GET", "/v1/events?sku=b", "")).body, "stock.adjusted")
}

func TestImportWithAnAmbiguousQuoteIsReplayedIfItsRowsWereImported(t *testing.T) {
	i := serveOne(t, nil)
	const ambiguous = "sku,stock,text\ncap,1,\"Sizes:\nS,M,L\""
	send := func(file string) answer { return i.call("POST", "/v1/imports", file, idempotencyHeader("k")...) }
	contains(t, i.expect("invalid_request", send(ambiguous)).Detail, `the quote before "Sizes:"`)
	equal(t, "with its sku quoted", i.countsOf(send(strings.Replace(ambiguous, "cap", `"cap"`, 1))), counts{Created: 1})
	equal(t, "the repeat is replayed", i.expect("200", send(ambiguous)).replayed(), true)
}
