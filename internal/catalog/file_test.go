package catalog

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"shop/internal/order"
)

func mustRead(t *testing.T, content, list string) *file {
	t.Helper()
	var columns Columns
	var err error
	if list != "" {
		columns, err = ParseColumns(list)
		if err != nil {
			t.Fatal(err)
		}
	}
	f, err := readFile(decode([]byte(content)), Options{Columns: columns})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func orEmpty[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// summarize shows the rows as sku|stock|name|limit, or else the first fault.
func summarize(f *file) string {
	if f.faults.Count > 0 {
		return f.faults.Error()
	}
	rows := mapSlice(f.rows, func(r *Row) string {
		cells := []string{r.SKU, orEmpty(r.Stock), r.Values.Name, orEmpty(r.Values.LimitPerCustomer)}
		return strings.TrimRight(strings.Join(cells, "|"), "|")
	})
	return strings.Join(rows, " / ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%.200s:\n got %v\nwant %v", what, got, want)
	}
}

func TestAFileIsReadAsItIsSavedOrTyped(t *testing.T) {
	const rows = "007,1200,\"Mug, 12\"\" , é\",2\nb;c,0,,\n"
	const clean = "sku,stock,name,limit_per_customer\n" + rows
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, content := range map[string]string{
		"clean":         clean,
		"mark and CRLF": "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":        utf16,
		"semicolons":    "sep=;\nsku;stock;name;limit_per_customer\n007;1200,00;Mug, 12\" , é;2\n\"b;c\";0;;",
		"tabs":          "sku\tname\tstock\tlimit_per_customer\n007\t\"Mug, 12\"\" , é\"\t1200\t2\nb;c\t\t0\t\n",
		"bars":          "sku|stock|name|limit_per_customer\n007|1200|Mug, 12\" , é|2\nb;c|0||",
		"headers":       "SKU *,\"Stock\",NAME,Limit per-customer\n" + rows,
		"camel case":    "sku,stock,name,limitPerCustomer\n" + rows,
		"empty rows":    "\nSpring drop,,,\n,,,\n" + strings.ReplaceAll(clean, "\n", ",,\n\n , ,\n"),
		"open header":   "sku,stock,name,limit_per_customer,\n007,1200,\"Mug, 12\"\" , é\",2\nb;c,0,,,",
		"spaces": " sku , name , stock,limit_per_customer\n" +
			"\u00a0007 , \"Mug, 12\"\" , é\" , 1200\t,\"2\" \nb;c , , 0 ,\n",
		"decimals": strings.NewReplacer("1200", "1200.000", ",2", ",2.0000", ",0", ",0.000").Replace(clean),
	} {
		equal(t, name, summarize(mustRead(t, content, "")), `007|1200|Mug, 12" , é|2 / b;c|0`)
	}
}

func TestUnknownColumnsAreLeftOutAndNamed(t *testing.T) {
	f := mustRead(t, "Remarks,sku,stock,Date,Note,Sale\n\"two\nlines\",a,10.0000,#N/A,caf\xe9,\nonly a remark,,,,,", "")
	equal(t, "rows", summarize(f), "a|10")
	equal(t, "ignored and skipped", fmt.Sprint(f.header.ignored, f.skipped), "[Remarks Date Note Sale] [3]")

	f = mustRead(t, strings.Repeat("extra,", 65)+"sku,stock\n"+strings.Repeat("x,", 65)+"a,1", "")
	equal(t, "67 columns", summarize(f), "a|1")

	f = mustRead(t, ",sku,Ref,Ref.,stok,\"Units, in all\",name\n0,x,y,a,9,5,Cap", "sku:Ref., stock:units in all,name")
	equal(t, "chosen columns", summarize(f), "a|5|Cap")
	equal(t, "the others", fmt.Sprint(f.header.ignored), "[sku Ref stok]")
}

func TestExportsAreReadAsTheyAreOrWithTheSuggestedColumns(t *testing.T) {
	for _, c := range []struct{ system, content, suggested, want, skipped string }{
		{
			system: "WooCommerce",
			content: "\uFEFFID,Type,SKU,Name,\"In stock?\",Stock,\"Low stock amount\",\"Sale price\",Parent\n" +
				"1,variable,,Sock,1,,,,\n2,variation,sock-s,\"Sock - S\",1,4,,,id:1\n" +
				"3,variable,hat,Hat,1,9,,,\n4,variation,hat-s,\"Hat - S\",1,parent,,,hat\n",
			suggested: "",
			want:      "sock-s|4|Sock - S / hat|9|Hat / hat-s||Hat - S",
			skipped:   "[2]",
		},
		{
			system: "Shopify",
			content: "Handle,Title,Body (HTML),Type,Variant SKU,Variant Inventory Qty,Image Src\n" +
				"sock,Sock,\"<p>Warm,\n\"\"soft\"\"</p>\",Socks,sock-s,4,1.jpg\nsock,,,,'0042,5,\nsock,,,,,,2.jpg\n",
			suggested: "sku:Variant%20SKU,stock:Variant%20Inventory%20Qty,name:Title",
			want:      "sock-s|4|Sock / 0042|5",
			skipped:   "[4]",
		},
		{
			system: "Magento",
			content: "sku,store_view_code,product_type,name,qty,out_of_stock_qty,is_in_stock\n" +
				"sock-s,,simple,Sock,4.0000,0.0000,1\nsock-s,fr,simple,Chaussette,,,\n" +
				"sock,,configurable,Socks,0.0000,0.0000,1\n",
			suggested: "sku:sku,stock:qty,name:name",
			want:      "sock-s|4|Sock / sock|0|Socks",
			skipped:   "[3]",
		},
		{
			system: "Vendure",
			content: "name , optionValues , sku    , stockOnHand , trackInventory\n" +
				"Sock , \"S|red\"      , sock-s , 4           , true\n" +
				"     , \"M|red\"      , sock-m , 5           , true\n",
			suggested: "sku:sku,stock:stockOnHand,name:name",
			want:      "sock-s|4|Sock / sock-m|5",
			skipped:   "[]",
		},
		{
			system: "PrestaShop",
			content: "Product ID;Name *;Categories (x,y,z...);On sale (0/1);" +
				"Supplier reference #;Reference #;Minimal quantity;Quantity\n" +
				"1;Sock;Home,Feet;0;s-9;sock-s;1;4\n",
			suggested: "sku:Reference%20%23,stock:Quantity,name:Name%20%2A",
			want:      "sock-s|4|Sock",
			skipped:   "[]",
		},
	} {
		f := mustRead(t, c.content, "")
		message := summarize(f)
		if f.faults.Count == 0 {
			message = f.header.adviceForNewProducts()
		}
		suggested := suggestedIn(message)
		equal(t, c.system+": suggested", suggested, c.suggested)
		list, _ := url.QueryUnescape(suggested)
		f = mustRead(t, c.content, list)
		equal(t, c.system, summarize(f), c.want)
		equal(t, c.system+": skipped", fmt.Sprint(f.skipped), c.skipped)
	}
}

func suggestedIn(message string) string {
	_, rest, _ := strings.Cut(message, "?columns=")
	list, _, _ := strings.Cut(rest, " ")
	return list
}

func TestASuggestionWorksWhenFollowed(t *testing.T) {
	const inventory = "SKU,Available (not editable),On hand (current),On hand (new)\n"
	long := strings.Repeat("in the warehouse ", 3)
	for content, want := range map[string]string{
		inventory + "a,4,5,\nb,1,2,":                                     "a|5 / b|2",
		inventory + "a,4,5,7\nb,1,2,":                                    "a|5 / b|2",
		inventory + "a,4,,7\nb,1,2,3":                                    "a|7 / b|3",
		"SKU,On hand\na,5":                                               "a|5",
		"sku,Stock (" + long + ")\na,5":                                  "a|5",
		"seller-sku\tquantity\topen-date\na\t5\t08/07/2016 10:12:40 BST": "a|5",
		"sku,stock,open-date,Limit\na,5,08/07/2016 10:12:40 BST,2":       "a|5||2",
		"Variant SKU,Code,Inventory,Bestand\n,a,tracked,5":               "a|5",
		"Code,Qty,Title,Title\na,5,Cap,Hat":                              "a|5",
	} {
		refusal := summarize(mustRead(t, content, ""))
		list, _ := url.QueryUnescape(suggestedIn(refusal))
		equal(t, content+"\n"+refusal, summarize(mustRead(t, content, list)), want)
	}
	refusal := summarize(mustRead(t, "sku,stock,open-date\na,5,soon", ""))
	equal(t, refusal, strings.Contains(refusal, `leaving out "open-date"`), true)
	refusal = summarize(mustRead(t, "Code,Shelf version,Counted\na,1,5", ""))
	equal(t, "a count", suggestedIn(refusal), "sku:Code,on_hand:Counted,shelf_version:Shelf%20version")
}

func TestStrayQuotesDoNotMergeRows(t *testing.T) {
	for _, content := range []string{
		"sku,stock,title\na,1,\"Moon lamp\nb,2,Mug\nc,3,Pipe 10\"\n",
		"title,sku,stock\n\"Moon lamp,a,1\nPipe 10\",c,3\n",
		"sku,stock,title\na,1,\"\nb,2,\"\n", // ditto marks
		"sku,stock,title,size\na,none,\"Moon lamp,\nb,2,Pipe,10\"\n",
		"sku,stock,\"title\na,1,Pipe 10\"\nb,2,Mug\n",
		"sku,title,stock\na,\"Moon lamp,not stocked\nb,Pipe 10\",7\n",
		"sku,stock\n\"moon,1\npipe-10\",7\n",
		"sku,title,stock\npipe-8\",\"Moon lamp,1\nb,Pipe 10\",7\n",
		"sku,title,stock\na,\"Moon lamp,\nb,Pipe 10\",7\n",
		"sku,title,shelf_version,on_hand\na,\"Moon lamp,1,n/a\nb,Pipe 10\",1,5\n",
		"sku,stock,title\na,1,\"Moon lamp\n,2,Mug\nb,not stocked,Pipe 10\"\n",
		"sku,title,stock\na,\"Moon lamp, blue,1\nb,Pipe 10\",7\n",
		"sku,title,stock\na,\"Moon lamp,blue,1\nb,Pipe, 10\",7\n",
		"sku,title,stock\na,\"Moon lamp\nb,Mug,2\nc,Pipe 10\",7\n",
		"sku,title,stock\na, \"Moon lamp, 1\nb, Pipe 10\", 7\n",
		"sku, name\na, \"Moon lamp\nb, Pipe 10\"\n",
		"sku,stock,title,,\na,1,\"Moon lamp,,\nb,2,Pipe 10\",,\n",
		"sku,stock,title\na,1,\"Moon lamp\nb,2,\"\"\nc,3,Pipe 10\"\n",
		"sku,size,title,stock\nz,1,\"Mug, blue\",1\na,12\",\"Moon lamp,1\nb,,Pipe 10\",7\n",
	} {
		for _, separator := range separators {
			faults := mustRead(t, strings.ReplaceAll(content, ",", string(separator)), "").faults
			if !faults.fatal || !strings.HasPrefix(faults.First[0].Detail, "the quote before") {
				t.Errorf("%q with %q: got %v", content, separator, faults.First)
			}
		}
	}
}

func TestACellOfSeveralLinesIsNotTakenForRows(t *testing.T) {
	for _, content := range []string{
		"sku,stock,text\na,1,\"Warm\nred, green, blue\"\n",
		"sku,text,stock\na,\"Big, warm\nred, green\",1\n",
		"sku,stock,\"Remarks\n(optional)\"\na,1,\"two\nlines\"\n",
		"sku,stock,text\na,1,\"Soft cotton.\nSizes 8, 10, 12\"\n",
		"sku,stock,text\na,1,\" Soft,\n\nHolds 1,000 pins, 10, or 12\"\n",
		"sku,stock,text\na,1,\"Sizes:\nS,M,L\nCotton\"\n",
		"sku,stock,text,,\na,1,\"two\nlines\",,\n",
		"text,sku,stock\n\"Red, green, blue\nSoft\",a,1\n",
		"sku,text,more,stock\na,\"Holds 1,000\npins\",\"and\nS,M,L\",1\n",
		"sku,stock,text\na,1,\"The \"\"Moon\"\"\nS,M,L\"\n",
	} {
		for _, separator := range separators {
			content := strings.ReplaceAll(content, ",", string(separator))
			equal(t, content, summarize(mustRead(t, content, "")), "a|1")
		}
	}
}

func TestBothRemediesForAStrayQuoteWork(t *testing.T) {
	const header = "size,sku,stock,text\n"
	refusal := summarize(mustRead(t, header+"12\",a,1,\"Sizes\nS,b,2,Pipe 10\"", ""))
	equal(t, refusal, strings.HasPrefix(refusal, `row 2: the quote before "Sizes"`), true)
	for rows, want := range map[string]string{
		"12\",a,1,\"\"\"Sizes\"\nS,b,2,Pipe 10\"":           "a|1 / b|2",
		"12\",\"a\",1,\"Sizes\nS,b,2,Pipe 10\"":             "a|1",
		"\n\"12\"\"\",\"a\",\"1\",\"Sizes\nS,b,2,Pipe 10\"": "a|1",
	} {
		equal(t, rows, summarize(mustRead(t, header+rows, "")), want)
	}
}

func TestACountIsNeverSuggestedAsStock(t *testing.T) {
	refusal := summarize(mustRead(t, "sku,expected,counted\ncap,10,3", ""))
	equal(t, refusal, strings.Contains(refusal, "columns="), false)
	refusal = summarize(mustRead(t, "Code,Title,Counted\ncap,Cap,3", ""))
	equal(t, refusal, suggestedIn(refusal), "sku:Code,name:Title")
	equal(t, refusal, strings.Contains(refusal, `leaving out "Counted"`), true)
	refusal = summarize(mustRead(t, "sku,qty\ncap,3", ""))
	equal(t, refusal, strings.Contains(refusal, "to create products"), true)
}

func TestACountSheetIsReadAsItIsSavedOrTyped(t *testing.T) {
	for _, content := range []string{
		"sku,shelf_version,on_hand\na,1234,0\nb,7,\n",
		"\uFEFFSKU;Shelf version;On hand\r\na;1234,00;0,00\r\nb;7,00;\r\n;;\r\n",
		"Count of March,,\n\"On\nhand\",sku,shelfVersion\n 0 ,a,1234.0\n ,b,#N/A\n",
	} {
		f := mustRead(t, content, "")
		counts := mapSlice(f.rows, func(r *Row) string {
			return r.SKU + "|" + orEmpty(r.ShelfVersion) + "|" + orEmpty(r.OnHand)
		})
		equal(t, content, fmt.Sprint(counts, f.faults.First), "[a|1234|0 b||] []")
	}
}

func TestAZoneIsReadAsItIsExported(t *testing.T) {
	for _, cell := range []string{
		"2030-01-31T10:00:00+01:00",
		"2030-01-31T14:30:00+0530",
		"2030-01-31 04:00:00.000-05",
		"2030-01-31 10:00:00 +0100",
		"2030-01-31 09:00:00 UTC",
	} {
		got, err := parseTime("opens_at", cell)
		equal(t, cell, fmt.Sprint(got.Format(time.RFC3339), " ", err), "2030-01-31T09:00:00Z <nil>")
	}
}

func TestEveryFaultHasItsPlaceAndCause(t *testing.T) {
	// places lists every fault as row:column, and says is a part of one fault's detail.
	for _, c := range []struct{ content, columns, places, says string }{
		{content: "", places: "1:sku", says: "empty"},
		{content: `{"sku":"a","stock":1}`, places: "1:sku", says: "JSON"},
		{content: "PK\x03\x04", places: "1:sku", says: "workbook"},
		{content: "s\x00k\x00u\x00\n\x00", places: "1:sku", says: "byte order mark"},
		{
			content: "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nsku,stock\na,1\r\n--b--\r\n",
			places:  "1:",
			says:    "--data-binary",
		},
		{content: "a,1\nsku,stock\nb,1", places: "1:sku", says: "the header is row 2"},
		{
			content: "Spring\nHandle,Variant SKU,Variant Inventory Qty\na,a,1",
			places:  "2:sku",
			says:    `only "Handle", "Variant SKU", "Variant Inventory Qty"`,
		},
		{content: "Nr;Menge\na;1", places: "1:sku", says: "?columns=sku:HEADER,stock:HEADER"},
		{content: "sku,Qty\na,1", columns: "sku,stock:Quantity", places: "1:stock", says: "?columns=sku:sku,stock:Qty"},
		{content: "sku,stock,SKU\na,1,a", places: "1:sku", says: "twice"},
		{
			content: "sku,stok,nmae,limit_per_costumer,Limit,onsales,Opens at (UTC),close_at\n",
			places:  "1:stok 1:nmae 1:limit_per_costumer 1:Limit 1:onsales 1:Opens at (UTC) 1:close_at",
			says:    "misspelling of stock",
		},
		{content: "sku" + strings.Repeat(",x", maxColumns), places: "1:", says: "1,000 columns"},
		{
			content: "sku,stock\nok,1\n\na,\"1,200\"\nb,1.200\nc,1 200\nd,1e3\ne,-1\nf,99999999999999999999\ng,1.5",
			places:  "4:stock 5:stock 6:stock 7:stock 8:stock 9:stock 10:stock",
			says:    "1,200",
		},
		{content: "sku;stock\na;1.000\nb;1,000", places: "2:stock 3:stock", says: "could be 1 or 1000"},
		{content: "sku,stock,limit_per_customer\na,1,200,", places: "2:", says: "4 cells"},
		{content: "sku,name,stock,limit_per_customer\ncap,40,2", places: "2:", says: "short"},
		{content: "sku,name,stock,limit_per_customer,\ncap,40,2,", places: "2:", says: "short"},
		{content: "sku,stock,\na,1,200", places: "2:", says: "no name"},
		{content: "sku,stock,,,\na,1,x,y,z", places: "2:", says: "cell 3 has"},
		{
			content: "sku,Limit per cust,Opens at UTC,closing_at,name,Game\n",
			places:  "1:Limit per cust 1:Opens at UTC 1:closing_at",
			says:    "misspelling of limit_per_customer",
		},
		{
			content: "sku,stock\n#NV,1\n#WERT!,1\nErr:502,1\n4.01E12,1\n1E12,1",
			places:  "2:sku 3:sku 4:sku 5:sku",
			says:    "formula",
		},
		{
			content: "sku,stock\na,1\n a ,2\n,3\n4.00638E+12,1\nTotal,7\n1E+12,1\nb\u200b,1",
			places:  "3:sku 4:sku 5:sku 6:sku 7:sku 8:sku",
			says:    "row 2 too",
		},
		{
			content: "sku,name,stock\na,\"two\nlines\",1\nb,caf\xe9,1\nc,\"x\"y,1\nd,\"open,1\ne,,1",
			places:  "2:name 3:name 4:name 5:name",
			says:    "CSV UTF-8",
		},
		{content: "sku,stock,Remarks\na,1,\"open\nb,1,", places: "2:", says: "never closed"},
		{content: "sku,stock\na" + strings.Repeat(",", 2*maxRowBytes) + "\nb,1", places: "2:", says: "1 MiB"},
		{content: "sku,stock" + strings.Repeat(",", maxCells) + "\nb,1", places: "1:", says: "20,000 cells"},
		{content: "sku,stock\na" + strings.Repeat(",", maxCells) + "\nb,1", places: "2:", says: "20,000 cells"},
		{
			content: "sku,stock,on_sale,limit_per_customer,limit_group,opens_at\na,1,perhaps,0,NULL,01/02/2030",
			places:  "2:on_sale 2:limit_per_customer 2:limit_group 2:opens_at",
			says:    "zone",
		},
		{
			content: "sku,opens_at\nb,2030-01-31 09:00:00\nc,2030-01-31 09:00:00 CST\n" +
				"d,2030-01-31\ne,2030-01-31 09:00:00+530\nf,0001-01-01T00:00:00Z",
			places: "2:opens_at 3:opens_at 4:opens_at 5:opens_at 6:opens_at",
			says:   "never set",
		},
		{content: "sku,expected,counted\ncap,10,3", places: "1:", says: "only sku would be read"},
		{content: "sku,stock\ncap,10", columns: "sku", places: "1:", says: "only sku would be read"},
		{
			content: "sku,expected_on_hand,on_hand\ncap,10,3",
			places:  "1:shelf_version",
			says:    "a count needs this column",
		},
		{
			content: "sku,shelf_version,on_hand\na,1,1.200\nb,1,1\u00a0200\nc,1,n/a\nd,1,-\ne,1,５\nTotal,,9",
			places:  "2:on_hand 3:on_hand 4:on_hand 5:on_hand 6:on_hand 7:sku 7:shelf_version",
			says:    "totals",
		},
		{content: "sku,shelf_version,counted\ncap,10,3", places: "1:on_hand", says: "nothing would be counted"},
		{
			content: "sku,shelf_version,on_hand\na,,3\nb,\"1,234\",3\nc,1.2E+10,3",
			places:  "2:shelf_version 3:shelf_version 4:shelf_version",
			says:    "digits alone",
		},
		{
			content: "sku,stock,name,limit_group\n#N/A,1,,\nb,1,#NAME?,#REF!\n=\"007\",1,,\n#1,1,#2,",
			places:  "2:sku 3:name 3:limit_group 4:sku",
			says:    "formula",
		},
	} {
		faults := mustRead(t, c.content, c.columns).faults.First
		places := mapSlice(faults, func(f Fault) string { return fmt.Sprint(f.Row, ":", f.Column) })
		equal(t, c.content, strings.Join(places, " "), c.places)
		if !slices.ContainsFunc(faults, func(f Fault) bool { return strings.Contains(f.Detail, c.says) }) {
			t.Errorf("%.200s: no fault says %q: %v", c.content, c.says, faults)
		}
	}
}

func TestARefusalIsBounded(t *testing.T) {
	long := strings.Repeat("x", 2000)
	f := mustRead(t, "sku,stock\n"+strings.Repeat(long+","+long+"\n", 150), "")
	equal(t, "faults listed", len(f.faults.First), MaxFaults)
	equal(t, "a long cell is quoted whole", strings.Contains(fmt.Sprint(f.faults.First), long[:50]), false)

	_, err := readFile("sku\n"+strings.Repeat("a\n", maxRows+1), Options{})
	equal(t, "too many rows", errors.Is(err, ErrTooManyRows), true)
}

func TestAFaultyListOfColumnsIsRefused(t *testing.T) {
	for list, says := range map[string]string{
		"":             "none of",
		"sku:A,stok:B": `"stok" is none of`,
		"stock:B":      "must include sku",
		"sku:":         "no header",
		"sku:A,sku:B":  "repeats",
		"sku:A,name:A": "repeats",
	} {
		if _, err := ParseColumns(list); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", list, err, says)
		}
	}
}

func TestARequestHashDependsOnlyOnWhatWasRead(t *testing.T) {
	hashOf := func(content string, o Options) order.RequestHash {
		return requestHash(mustRead(t, content, "").rows, o)
	}
	first := hashOf("sku,stock\na,1", Options{})
	equal(t, "saved another way", first == hashOf("Stock;SKU\r\n1,0;a\r\n", Options{DryRun: true}), true)
	for _, other := range []order.RequestHash{
		hashOf("sku,stock\na,2", Options{}),
		hashOf("sku,limit_per_customer\na,1", Options{}),
		hashOf("sku,stock\na,1", Options{SkipBadRows: true}),
		hashOf("sku,stock\na,1", Options{KeepStock: true}),
		hashOf("sku,stock\na,1", Options{EditOnly: true}),
	} {
		equal(t, "another request", first == other, false)
	}
}

// The sums are those that a release with schema 11 stored.
func TestStoredRequestHashesStillMatch(t *testing.T) {
	const terms = "sku,stock,name,limit_per_customer,limit_group,on_sale,opens_at\n"
	for sum, content := range map[string]string{
		"d8dd9d56d994c1864010e3077e9ff4ad3c8deaf0417bb20a1a9534fbf886233b": terms +
			"a,1,Cap,2,hats,no,2030-01-31T09:00:00Z\nb,,,,,,",
		"e44f7abf62d408bcee2157c5d74bbdb972d9a131cdf908af40751d012acd37f4": "sku,expected_on_hand,on_hand,name\n" +
			"a,5,,Cap\nb,5,,\n,5,,",
		"4314f8337ab6b8719694c3c7db4e132ab21c00883457809d2aead574477feba4": "Type,SKU,Stock\n" +
			"variable,a,\nvariable,,\nvariation,b,4",
	} {
		hash := requestHash(mustRead(t, content, "").rows, Options{KeepStock: true})
		equal(t, content, fmt.Sprintf("%x", hash), sum)
	}
}
