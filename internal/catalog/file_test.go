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

func mustParse(t *testing.T, content, columnList string) *parsedFile {
	t.Helper()
	var columns Columns
	var err error
	if columnList != "" {
		columns, err = ParseColumns(columnList)
		if err != nil {
			t.Fatal(err)
		}
	}
	f, err := parseFile(decodeText([]byte(content)), Options{Columns: columns})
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

// summarize shows the rows as sku|stock|name|limit, or else the first error.
func summarize(f *parsedFile) string {
	if f.errs.Count > 0 {
		return f.errs.Error()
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

func TestEveryEncodingAndLayoutGivesTheSameRows(t *testing.T) {
	const rows = "007,1200,\"Mug, 12\"\" , é\",2\nb;c,0,,\n"
	const clean = "sku,stock,name,limit_per_customer\n" + rows
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, content := range map[string]string{
		"clean":          clean,
		"BOM and CRLF":   "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":         utf16,
		"semicolons":     "sep=;\nsku;stock;name;limit_per_customer\n007;1200,00;Mug, 12\" , é;2\n\"b;c\";0;;",
		"tabs":           "sku\tname\tstock\tlimit_per_customer\n007\t\"Mug, 12\"\" , é\"\t1200\t2\nb;c\t\t0\t\n",
		"pipes":          "sku|stock|name|limit_per_customer\n007|1200|Mug, 12\" , é|2\nb;c|0||",
		"headers":        "SKU *,\"Stock\",NAME,Limit per-customer\n" + rows,
		"camel case":     "sku,stock,name,limitPerCustomer\n" + rows,
		"empty rows":     "\nSpring drop,,,\n,,,\n" + strings.ReplaceAll(clean, "\n", ",,\n\n , ,\n"),
		"unnamed column": "sku,stock,name,limit_per_customer,\n007,1200,\"Mug, 12\"\" , é\",2\nb;c,0,,,",
		"spaces": " sku , name , stock,limit_per_customer\n" +
			"\u00a0007 , \"Mug, 12\"\" , é\" , 1200\t,\"2\" \nb;c , , 0 ,\n",
		"decimals": strings.NewReplacer("1200", "1200.000", ",2", ",2.0000", ",0", ",0.000").Replace(clean),
	} {
		equal(t, name, summarize(mustParse(t, content, "")), `007|1200|Mug, 12" , é|2 / b;c|0`)
	}
}

func TestUnknownColumnsAreIgnoredAndListed(t *testing.T) {
	const content = "Remarks,sku,stock,Date,Note,Sale\n\"two\nlines\",a,10.0000,#N/A,caf\xe9,\nonly a remark,,,,,"
	f := mustParse(t, content, "")
	equal(t, "rows", summarize(f), "a|10")
	equal(t, "ignored and skipped", fmt.Sprint(f.header.ignored, f.skipped), "[Remarks Date Note Sale] [3]")

	f = mustParse(t, strings.Repeat("extra,", 65)+"sku,stock\n"+strings.Repeat("x,", 65)+"a,1", "")
	equal(t, "67 columns", summarize(f), "a|1")

	f = mustParse(t, ",sku,Ref,Ref.,stok,\"Units, in all\",name\n0,x,y,a,9,5,Cap", "sku:Ref., stock:units in all,name")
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
		f := mustParse(t, c.content, "")
		message := summarize(f)
		if f.errs.Count == 0 {
			message = f.header.adviceForNewProducts()
		}
		suggested := suggestedColumns(message)
		equal(t, c.system+": suggested", suggested, c.suggested)
		columnList, _ := url.QueryUnescape(suggested)
		f = mustParse(t, c.content, columnList)
		equal(t, c.system, summarize(f), c.want)
		equal(t, c.system+": skipped", fmt.Sprint(f.skipped), c.skipped)
	}
}

func suggestedColumns(message string) string {
	_, rest, _ := strings.Cut(message, "?columns=")
	columnList, _, _ := strings.Cut(rest, " ")
	return columnList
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
		message := summarize(mustParse(t, content, ""))
		columnList, _ := url.QueryUnescape(suggestedColumns(message))
		equal(t, content+"\n"+message, summarize(mustParse(t, content, columnList)), want)
	}
	message := summarize(mustParse(t, "sku,stock,open-date\na,5,soon", ""))
	equal(t, message, strings.Contains(message, `leaving out "open-date"`), true)
	message = summarize(mustParse(t, "Code,Shelf version,Counted\na,1,5", ""))
	equal(t, "a count", suggestedColumns(message), "sku:Code,on_hand:Counted,shelf_version:Shelf%20version")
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
			errs := mustParse(t, strings.ReplaceAll(content, ",", string(separator)), "").errs
			if !errs.hasFatal || !strings.HasPrefix(errs.Listed[0].Detail, "the quote before") {
				t.Errorf("%q with %q: got %v", content, separator, errs.Listed)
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
			equal(t, content, summarize(mustParse(t, content, "")), "a|1")
		}
	}
}

func TestBothRemediesForAStrayQuoteWork(t *testing.T) {
	const header = "size,sku,stock,text\n"
	message := summarize(mustParse(t, header+"12\",a,1,\"Sizes\nS,b,2,Pipe 10\"", ""))
	equal(t, message, strings.HasPrefix(message, `row 2: the quote before "Sizes"`), true)
	for rows, want := range map[string]string{
		"12\",a,1,\"\"\"Sizes\"\nS,b,2,Pipe 10\"":           "a|1 / b|2",
		"12\",\"a\",1,\"Sizes\nS,b,2,Pipe 10\"":             "a|1",
		"\n\"12\"\"\",\"a\",\"1\",\"Sizes\nS,b,2,Pipe 10\"": "a|1",
	} {
		equal(t, rows, summarize(mustParse(t, header+rows, "")), want)
	}
}

func TestACountIsNeverSuggestedAsStock(t *testing.T) {
	message := summarize(mustParse(t, "sku,expected,counted\ncap,10,3", ""))
	equal(t, message, strings.Contains(message, "columns="), false)
	message = summarize(mustParse(t, "Code,Title,Counted\ncap,Cap,3", ""))
	equal(t, message, suggestedColumns(message), "sku:Code,name:Title")
	equal(t, message, strings.Contains(message, `leaving out "Counted"`), true)
	message = summarize(mustParse(t, "sku,qty\ncap,3", ""))
	equal(t, message, strings.Contains(message, "to create products"), true)
}

func TestEveryLayoutOfACountSheetGivesTheSameRows(t *testing.T) {
	for _, content := range []string{
		"sku,shelf_version,on_hand\na,1234,0\nb,7,\n",
		"\uFEFFSKU;Shelf version;On hand\r\na;1234,00;0,00\r\nb;7,00;\r\n;;\r\n",
		"Count of March,,\n\"On\nhand\",sku,shelfVersion\n 0 ,a,1234.0\n ,b,#N/A\n",
	} {
		f := mustParse(t, content, "")
		counts := mapSlice(f.rows, func(r *Row) string {
			return r.SKU + "|" + orEmpty(r.ShelfVersion) + "|" + orEmpty(r.OnHand)
		})
		equal(t, content, fmt.Sprint(counts, f.errs.Listed), "[a|1234|0 b||] []")
	}
}

func TestExportedTimeZoneFormatsAreAccepted(t *testing.T) {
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

func TestEveryErrorNamesItsLocationAndCause(t *testing.T) {
	// wantLocations lists every error as row:column, and wantText is a substring of one error's detail.
	for _, c := range []struct{ content, columns, wantLocations, wantText string }{
		{content: "", wantLocations: "1:sku", wantText: "empty"},
		{content: `{"sku":"a","stock":1}`, wantLocations: "1:sku", wantText: "JSON"},
		{content: "PK\x03\x04", wantLocations: "1:sku", wantText: "workbook"},
		{content: "s\x00k\x00u\x00\n\x00", wantLocations: "1:sku", wantText: "byte order mark"},
		{
			content:       "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nsku,stock\na,1\r\n--b--\r\n",
			wantLocations: "1:",
			wantText:      "--data-binary",
		},
		{content: "a,1\nsku,stock\nb,1", wantLocations: "1:sku", wantText: "the header is row 2"},
		{
			content:       "Spring\nHandle,Variant SKU,Variant Inventory Qty\na,a,1",
			wantLocations: "2:sku",
			wantText:      `only "Handle", "Variant SKU", "Variant Inventory Qty"`,
		},
		{content: "Nr;Menge\na;1", wantLocations: "1:sku", wantText: "?columns=sku:HEADER,stock:HEADER"},
		{
			content:       "sku,Qty\na,1",
			columns:       "sku,stock:Quantity",
			wantLocations: "1:stock",
			wantText:      "?columns=sku:sku,stock:Qty",
		},
		{content: "sku,stock,SKU\na,1,a", wantLocations: "1:sku", wantText: "twice"},
		{
			content:       "sku,stok,nmae,limit_per_costumer,Limit,onsales,Opens at (UTC),close_at\n",
			wantLocations: "1:stok 1:nmae 1:limit_per_costumer 1:Limit 1:onsales 1:Opens at (UTC) 1:close_at",
			wantText:      "misspelling of stock",
		},
		{content: "sku" + strings.Repeat(",x", maxColumns), wantLocations: "1:", wantText: "1,000 columns"},
		{
			content: "sku,stock\nok,1\n\na,\"1,200\"\nb,1.200\nc,1 200\n" +
				"d,1e3\ne,-1\nf,99999999999999999999\ng,1.5",
			wantLocations: "4:stock 5:stock 6:stock 7:stock 8:stock 9:stock 10:stock",
			wantText:      "1,200",
		},
		{content: "sku;stock\na;1.000\nb;1,000", wantLocations: "2:stock 3:stock", wantText: "could be 1 or 1000"},
		{content: "sku,stock,limit_per_customer\na,1,200,", wantLocations: "2:", wantText: "4 cells"},
		{content: "sku,name,stock,limit_per_customer\ncap,40,2", wantLocations: "2:", wantText: "short"},
		{content: "sku,name,stock,limit_per_customer,\ncap,40,2,", wantLocations: "2:", wantText: "short"},
		{content: "sku,stock,\na,1,200", wantLocations: "2:", wantText: "no name"},
		{content: "sku,stock,,,\na,1,x,y,z", wantLocations: "2:", wantText: "cell 3 has"},
		{
			content:       "sku,Limit per cust,Opens at UTC,closing_at,name,Game\n",
			wantLocations: "1:Limit per cust 1:Opens at UTC 1:closing_at",
			wantText:      "misspelling of limit_per_customer",
		},
		{
			content:       "sku,stock\n#NV,1\n#WERT!,1\nErr:502,1\n4.01E12,1\n1E12,1",
			wantLocations: "2:sku 3:sku 4:sku 5:sku",
			wantText:      "formula",
		},
		{
			content:       "sku,stock\na,1\n a ,2\n,3\n4.00638E+12,1\nTotal,7\n1E+12,1\nb\u200b,1",
			wantLocations: "3:sku 4:sku 5:sku 6:sku 7:sku 8:sku",
			wantText:      "row 2 too",
		},
		{
			content:       "sku,name,stock\na,\"two\nlines\",1\nb,caf\xe9,1\nc,\"x\"y,1\nd,\"open,1\ne,,1",
			wantLocations: "2:name 3:name 4:name 5:name",
			wantText:      "CSV UTF-8",
		},
		{content: "sku,stock,Remarks\na,1,\"open\nb,1,", wantLocations: "2:", wantText: "never closed"},
		{
			content:       "sku,stock\na" + strings.Repeat(",", 2*maxRowBytes) + "\nb,1",
			wantLocations: "2:",
			wantText:      "1 MiB",
		},
		{content: "sku,stock" + strings.Repeat(",", maxCells) + "\nb,1", wantLocations: "1:", wantText: "20,000 cells"},
		{
			content:       "sku,stock\na" + strings.Repeat(",", maxCells) + "\nb,1",
			wantLocations: "2:",
			wantText:      "20,000 cells",
		},
		{
			content:       "sku,stock,on_sale,limit_per_customer,limit_group,opens_at\na,1,perhaps,0,NULL,01/02/2030",
			wantLocations: "2:on_sale 2:limit_per_customer 2:limit_group 2:opens_at",
			wantText:      "zone",
		},
		{
			content: "sku,opens_at\nb,2030-01-31 09:00:00\nc,2030-01-31 09:00:00 CST\n" +
				"d,2030-01-31\ne,2030-01-31 09:00:00+530\nf,0001-01-01T00:00:00Z",
			wantLocations: "2:opens_at 3:opens_at 4:opens_at 5:opens_at 6:opens_at",
			wantText:      "never set",
		},
		{content: "sku,expected,counted\ncap,10,3", wantLocations: "1:", wantText: "only sku would be read"},
		{content: "sku,stock\ncap,10", columns: "sku", wantLocations: "1:", wantText: "only sku would be read"},
		{
			content:       "sku,expected_on_hand,on_hand\ncap,10,3",
			wantLocations: "1:shelf_version",
			wantText:      "a count needs this column",
		},
		{
			content:       "sku,shelf_version,on_hand\na,1,1.200\nb,1,1\u00a0200\nc,1,n/a\nd,1,-\ne,1,５\nTotal,,9",
			wantLocations: "2:on_hand 3:on_hand 4:on_hand 5:on_hand 6:on_hand 7:sku 7:shelf_version",
			wantText:      "totals",
		},
		{
			content:       "sku,shelf_version,counted\ncap,10,3",
			wantLocations: "1:on_hand",
			wantText:      "nothing would be counted",
		},
		{
			content:       "sku,shelf_version,on_hand\na,,3\nb,\"1,234\",3\nc,1.2E+10,3",
			wantLocations: "2:shelf_version 3:shelf_version 4:shelf_version",
			wantText:      "digits alone",
		},
		{
			content:       "sku,stock,name,limit_group\n#N/A,1,,\nb,1,#NAME?,#REF!\n=\"007\",1,,\n#1,1,#2,",
			wantLocations: "2:sku 3:name 3:limit_group 4:sku",
			wantText:      "formula",
		},
	} {
		errs := mustParse(t, c.content, c.columns).errs.Listed
		locations := mapSlice(errs, func(f FileError) string { return fmt.Sprint(f.Row, ":", f.Column) })
		equal(t, c.content, strings.Join(locations, " "), c.wantLocations)
		if !slices.ContainsFunc(errs, func(f FileError) bool { return strings.Contains(f.Detail, c.wantText) }) {
			t.Errorf("%.200s: no error contains %q: %v", c.content, c.wantText, errs)
		}
	}
}

func TestTheNumberAndLengthOfErrorsAreLimited(t *testing.T) {
	long := strings.Repeat("x", 2000)
	f := mustParse(t, "sku,stock\n"+strings.Repeat(long+","+long+"\n", 150), "")
	equal(t, "errors listed", len(f.errs.Listed), maxListedErrors)
	equal(t, "a long cell is quoted whole", strings.Contains(fmt.Sprint(f.errs.Listed), long[:50]), false)

	_, err := parseFile("sku\n"+strings.Repeat("a\n", maxRows+1), Options{})
	equal(t, "too many rows", errors.Is(err, ErrTooManyRows), true)
}

func TestAnInvalidColumnListIsRefused(t *testing.T) {
	for columnList, wantText := range map[string]string{
		"":             "none of",
		"sku:A,stok:B": `"stok" is none of`,
		"stock:B":      "must include sku",
		"sku:":         "no header",
		"sku:A,sku:B":  "repeats",
		"sku:A,name:A": "repeats",
	} {
		if _, err := ParseColumns(columnList); err == nil || !strings.Contains(err.Error(), wantText) {
			t.Errorf("%q: got %v, want %q", columnList, err, wantText)
		}
	}
}

func TestARequestHashDependsOnlyOnWhatWasRead(t *testing.T) {
	hashOf := func(content string, o Options) order.RequestHash {
		return requestHash(mustParse(t, content, "").rows, o)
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

// These hashes were stored by a release with schema version 11.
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
		hash := requestHash(mustParse(t, content, "").rows, Options{KeepStock: true})
		equal(t, content, fmt.Sprintf("%x", hash), sum)
	}
}
