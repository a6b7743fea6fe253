package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"shop/internal/stock"
)

const maxRows = 100_000

// ErrTooManyRows refuses a file without listing its faults.
var ErrTooManyRows = errors.New("the file has more than 100,000 rows; import it in parts")

// A Row is one product of a file. A number is nil if its cell was empty.
type Row struct {
	// Number is the row's in the file.
	Number int
	SKU    string
	Stock  *int64
	// With OnHand, the row is a count of the shelf. The other two are from before the count.
	OnHand, ShelfVersion, ExpectedOnHand *int64

	// Patch has the terms whose cells are not empty.
	stock.Patch

	// uncounted says that the row has no units: a count sheet's that was left blank, or an export's for which no stock
	// is kept. It can edit a product, and is skipped if there is none.
	uncounted bool
	// unreadStock says that the row has a cell in a column that looks like the stock, and is not read.
	unreadStock bool
	// faultIfExists is the first fault of an uncounted row.
	faultIfExists *Fault
	// stockFault is that of a cell which is ignored if the product exists.
	stockFault *Fault
}

// A file is what can be known of an import without the database.
type file struct {
	Options
	header *header
	// rows are the sound ones, and faults say what is wrong with the others.
	rows   []*Row
	faults Faults
	// skipped has the numbers of the rows that are no product.
	skipped []int
	// limitedGroups has the limit groups to which any row gives a limit, even a faulty one, sorted.
	limitedGroups []string

	hasStrayQuote bool
	hasCounts     bool
	// These three are needed only while the file is read.
	shared     *sharedValues
	firstOfSKU map[string]*Row
	// blank has the rows of a count sheet that say nothing but their SKU.
	blank []*Row
}

// readFile takes what decode returns, and keeps no part of it in memory. It fails only with ErrTooManyRows.
func readFile(text string, options Options) (*file, error) {
	f := &file{Options: options, shared: newSharedValues(), firstOfSKU: map[string]*Row{}}
	f.header = findHeader(text, options.Columns, &f.faults)
	if f.header == nil {
		return f, nil
	}
	h := f.header
	h.assign(options.Columns, &f.faults)
	// Under a faulty header a row would lack cells that it was meant to have.
	if f.faults.Count > 0 || !f.checkQuotes(h.record) {
		return f, nil
	}
	count := 0
	for r := range records(text, h.separator) {
		if r.number <= h.number {
			continue
		}
		count++
		if count > maxRows {
			return nil, ErrTooManyRows
		}
		if f.checkQuotes(r) {
			f.add(r)
		}
	}
	f.addBlankRows()
	f.shared, f.firstOfSKU, f.blank = nil, nil, nil
	slices.Sort(f.limitedGroups)
	f.rows = slices.DeleteFunc(f.rows, func(row *Row) bool { return f.faults.rows[row.Number] })
	f.checkColumns()
	return f, nil
}

// checkColumns refuses a file whose rows cannot do what they were meant to. That fault stands in for those of the rows.
func (f *file) checkColumns() {
	h := f.header
	var name, why string
	switch {
	case h.readsOnlySKU():
		why = "only sku would be read, so nothing would change; a count needs the columns on_hand and shelf_version" +
			h.forOtherHeaders()
	case f.hasCounts && !h.reads("shelf_version"):
		name, why = "shelf_version", "a count needs this column beside on_hand; "+
			"give each product's shelf_version from before you counted"
		if !h.reads("expected_on_hand") {
			why += h.forNewProducts()
		}
	default:
		return
	}
	f.rows, f.faults = nil, Faults{}
	f.faults.addFatal(h.number, name, why)
}

// checkQuotes reports whether it is certain where the row ends. If it is not, no later row can be trusted either.
func (f *file) checkQuotes(r record) bool {
	h, width := f.header, len(r.cells)
	switch stray := h.whyStrayQuote(r); {
	case errors.Is(r.err, errQuote) && width < len(h.fields) && h.fields[width] != nil:
		f.faults.addFatal(r.number, h.fields[width].name, r.err.Error())
	case r.err != nil:
		f.faults.addFatal(r.number, "", r.err.Error())
	case stray != "" && !f.trustQuotes:
		f.hasStrayQuote = true
		f.faults.addFatal(r.number, "", stray)
	default:
		return true
	}
	return false
}

func (f *file) add(r record) {
	h := f.header
	why := h.whyMisaligned(r)
	if why != "" {
		f.faults.Add(r.number, "", why)
		f.checkRepeat(&Row{Number: r.number, SKU: h.cellOf(r, "sku")})
		return
	}
	row, faults := h.readRow(r)
	f.shared.share(row)
	hasStock, hasCount := h.cellOf(r, "stock") != "", h.cellOf(r, "on_hand") != ""
	hasTerms := row.Fields != nil || slices.ContainsFunc(faults, func(f Fault) bool { return f.Column != "sku" })
	blank := !hasStock && !hasCount && !hasTerms
	hasGuard := h.cellOf(r, "shelf_version") != "" || h.cellOf(r, "expected_on_hand") != ""
	leftOutOfCount := h.reads("on_hand") && !hasCount && (hasGuard || blank)
	row.uncounted = leftOutOfCount || h.reads("stock") && !hasStock && !hasCount && h.hasProductType(r)
	f.hasCounts = f.hasCounts || hasCount

	switch {
	case blank && h.cellOf(r, "sku") == "", // such as a further image in Shopify's export
		row.uncounted && stock.CheckSKU(row.SKU) != nil && (row.SKU == "" && !hasStock || blank),
		!hasStock && !hasCount && f.firstOfSKU[row.SKU] != nil && h.isTranslation(r):
		f.skipped = append(f.skipped, r.number)
		return
	case leftOutOfCount && blank && !row.unreadStock:
		f.blank = append(f.blank, row)
		return
	case h.cellOf(r, "sku") == "":
		faults = append(faults, Fault{r.number, "sku", "is required; give the row one, or delete the row"})
	}
	if hasCount && h.cellOf(r, "shelf_version") == "" {
		const why = "is required with on_hand; give the product's shelf_version from before you counted"
		faults = append(faults, Fault{r.number, "shelf_version", why})
	}
	if row.Values.LimitGroup != nil && h.cellOf(r, "limit_per_customer") != "" {
		f.limitedGroups = append(f.limitedGroups, *row.Values.LimitGroup)
	}
	for _, fault := range faults {
		f.addFault(row, fault)
	}
	f.checkRepeat(row)
	f.rows = append(f.rows, row)
}

// addFault holds back a fault in what the import may turn out to ignore.
func (f *file) addFault(row *Row, fault Fault) {
	switch {
	case fault.Column == "stock" && f.KeepStock:
		row.Stock, row.stockFault = nil, &fault
	case row.uncounted && stock.CheckSKU(row.SKU) == nil:
		row.faultIfExists = cmp.Or(row.faultIfExists, &fault)
	default:
		f.faults.Add(fault.Row, fault.Column, fault.Detail)
	}
}

// checkRepeat refuses a row whose SKU an earlier one has. Nothing says which is right, so neither is imported.
func (f *file) checkRepeat(row *Row) {
	first := f.firstOfSKU[row.SKU]
	if first == nil {
		if row.SKU != "" {
			f.firstOfSKU[row.SKU] = row
		}
		return
	}
	repeats := func(row, other *Row) {
		row.uncounted = row.uncounted && other.uncounted // the other may create the product
		f.addFault(row, Fault{row.Number, "sku", fmt.Sprintf("%s is in row %d too", quote(row.SKU), other.Number)})
	}
	repeats(row, first)
	if f.SkipBadRows && !f.faults.rows[first.Number] {
		repeats(first, row)
	}
}

// addBlankRows comes last, so that a blank row is never the reason why another counts as a repeat.
func (f *file) addBlankRows() {
	for _, row := range f.blank {
		if f.firstOfSKU[row.SKU] != nil {
			f.skipped = append(f.skipped, row.Number)
			continue
		}
		f.firstOfSKU[row.SKU] = row
		f.rows = append(f.rows, row)
	}
}

// quote shows a short piece of a cell.
func quote(cell string) string { return strconv.Quote(shorten(cell)) }

func shorten(cell string) string { return cut(cell, 40) }

func cut(text string, most int) string {
	if short := fmt.Sprintf("%.*s", most, text); short != text {
		text = short + "…"
	}
	return strings.ToValidUTF8(text, "?")
}
