package catalog

import (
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

// A Row is one product of a file. A numeric field is nil if its cell was empty.
type Row struct {
	// Number is the row's position in the file, from 1.
	Number int
	SKU    string
	Stock  *int64
	// OnHand makes the row a count of the shelf.
	OnHand *int64
	// ShelfVersion and ExpectedOnHand are the count's preconditions: the product's values from before the count.
	ShelfVersion   *int64
	ExpectedOnHand *int64

	// Patch has the terms whose cells are not empty.
	stock.Patch

	// withoutUnits marks a row with no quantity: an uncounted row of a count sheet, or an exported row without stock.
	// Such a row can edit a product, and is skipped if the product does not exist.
	withoutUnits bool
	// unreadStock says that the row has a cell in a column which looks like the stock, but is not read.
	unreadStock bool
	// faultIfExists is the first fault of a row without units. It is reported only if the product exists.
	faultIfExists *Fault
	// stockFault is the fault of the stock cell under KeepStock. It is reported only if the product is new.
	stockFault *Fault
}

// A file is a parsed import, with the results of the checks that need no database.
type file struct {
	Options
	header *header
	// rows are the valid rows, and faults say what is wrong with the others.
	rows   []*Row
	faults Faults
	// skipped has the numbers of the rows that describe no product.
	skipped []int
	// limitedGroups is the sorted list of the limit groups in which some row sets a limit. Faulty rows count too.
	limitedGroups []string

	hasStrayQuote bool
	hasCounts     bool

	// The remaining fields are needed only while the file is read.
	shared     *sharedValues
	firstOfSKU map[string]*Row
	// blank has the rows of a count sheet that have only a SKU.
	blank []*Row
}

// readFile parses and checks the text that decode returns. The rows keep no reference to the text.
// The only error is ErrTooManyRows. Everything else that is wrong is in the file's faults.
func readFile(text string, options Options) (*file, error) {
	f := &file{Options: options, shared: newSharedValues(), firstOfSKU: map[string]*Row{}}
	f.header = findHeader(text, options.Columns, &f.faults)
	if f.header == nil {
		return f, nil
	}
	f.header.assignFields(options.Columns, &f.faults)
	// Rows are not read under a faulty header, since they would lack cells that they were meant to have.
	if f.faults.Count > 0 || !f.checkQuotes(f.header.record) {
		return f, nil
	}

	if err := f.readRows(text); err != nil {
		return nil, err
	}
	f.checkColumns()
	return f, nil
}

// readRows reads the rows below the header, and keeps the valid ones.
func (f *file) readRows(text string) error {
	count := 0
	for r := range records(text, f.header.separator) {
		if r.number <= f.header.number {
			continue
		}
		count++
		if count > maxRows {
			return ErrTooManyRows
		}
		if f.checkQuotes(r) {
			f.addRecord(r)
		}
	}
	f.addBlankRows()

	f.shared = nil
	f.firstOfSKU = nil
	f.blank = nil

	slices.Sort(f.limitedGroups)
	f.rows = slices.DeleteFunc(f.rows, func(row *Row) bool { return f.faults.hasRow(row.Number) })
	return nil
}

// checkColumns refuses a file that lacks the columns for what its rows were meant to do.
func (f *file) checkColumns() {
	h := f.header
	switch {
	case h.readsOnlySKU():
		const why = "only sku would be read, so nothing would change; " +
			"a count needs the columns on_hand and shelf_version"
		f.refuseHeader("", why+h.adviceForOtherHeaders())
	case f.hasCounts && !h.reads("shelf_version"):
		why := "a count needs this column beside on_hand; " +
			"give each product's shelf_version from before you counted"
		if !h.reads("expected_on_hand") {
			why += h.adviceForNewProducts()
		}
		f.refuseHeader("shelf_version", why)
	}
}

// refuseHeader replaces all the rows and their faults with one fault of the header.
func (f *file) refuseHeader(column, why string) {
	f.rows = nil
	f.faults = Faults{}
	f.faults.addFatal(f.header.number, column, why)
}

// checkQuotes reports whether it is certain where the row ends.
// If the end is uncertain, checkQuotes adds a fatal fault, since no later row can be trusted either.
func (f *file) checkQuotes(r record) bool {
	if r.err != nil {
		f.faults.addFatal(r.number, f.header.fieldOfBadQuote(r), r.err.Error())
		return false
	}

	why := f.header.whyStrayQuote(r)
	if why != "" && !f.trustQuotes {
		f.hasStrayQuote = true
		f.faults.addFatal(r.number, "", why)
		return false
	}
	return true
}

// fieldOfBadQuote names the field in whose cell a quote stopped the parser. It returns "" if there is none.
func (h *header) fieldOfBadQuote(r record) string {
	column := len(r.cells) // The record has only the cells before the faulty one.
	if errors.Is(r.err, errQuote) && column < len(h.fields) && h.fields[column] != nil {
		return h.fields[column].name
	}
	return ""
}

// rowContent says which kinds of cell a row has filled in, whether validly or not.
type rowContent struct {
	hasSKU          bool
	hasStock        bool
	hasCount        bool
	hasPrecondition bool
	hasTerms        bool
}

func (h *header) contentOf(r record, row *Row, faults []Fault) rowContent {
	isBesideSKU := func(fault Fault) bool { return fault.Column != "sku" }
	return rowContent{
		hasSKU:          h.cellOf(r, "sku") != "",
		hasStock:        h.cellOf(r, "stock") != "",
		hasCount:        h.cellOf(r, "on_hand") != "",
		hasPrecondition: h.cellOf(r, "shelf_version") != "" || h.cellOf(r, "expected_on_hand") != "",
		hasTerms:        row.Fields != nil || slices.ContainsFunc(faults, isBesideSKU),
	}
}

func (c rowContent) hasUnits() bool { return c.hasStock || c.hasCount }

// isBlank reports whether the row sets nothing.
func (c rowContent) isBlank() bool { return !c.hasUnits() && !c.hasTerms }

// addRecord converts a record to a row, and records the row's faults. A record that describes no product is skipped.
func (f *file) addRecord(r record) {
	h := f.header
	if why := h.whyMisaligned(r); why != "" {
		f.faults.Add(r.number, "", why)
		f.checkRepeat(&Row{Number: r.number, SKU: h.cellOf(r, "sku")})
		return
	}

	row, faults := h.readRow(r)
	f.shared.share(row)
	content := h.contentOf(r, row, faults)
	if content.hasCount {
		f.hasCounts = true
	}

	leftOutOfCount := h.reads("on_hand") && !content.hasCount && (content.hasPrecondition || content.isBlank())
	exportedWithoutStock := h.reads("stock") && !content.hasUnits() && h.hasProductType(r)
	row.withoutUnits = leftOutOfCount || exportedWithoutStock

	if f.isNoProduct(r, row, content) {
		f.skipped = append(f.skipped, r.number)
		return
	}
	if leftOutOfCount && content.isBlank() && !row.unreadStock {
		f.blank = append(f.blank, row)
		return
	}

	faults = append(faults, h.missingCells(r, content)...)
	for _, fault := range faults {
		f.addFault(row, fault)
	}
	if row.Values.LimitGroup != nil && h.cellOf(r, "limit_per_customer") != "" {
		f.limitedGroups = append(f.limitedGroups, *row.Values.LimitGroup)
	}
	f.checkRepeat(row)
	f.rows = append(f.rows, row)
}

// isNoProduct reports whether a row is skipped without a fault.
func (f *file) isNoProduct(r record, row *Row, content rowContent) bool {
	// Shopify, for example, exports such a row for each further image of a product.
	if content.isBlank() && !content.hasSKU {
		return true
	}

	// The row names no valid SKU, and no units are lost by skipping it.
	if row.withoutUnits && stock.CheckSKU(row.SKU) != nil {
		if content.isBlank() || (row.SKU == "" && !content.hasStock) {
			return true
		}
	}

	isRepeat := f.firstOfSKU[row.SKU] != nil
	return isRepeat && !content.hasUnits() && f.header.isTranslation(r)
}

// missingCells returns a fault for each required cell that is empty.
func (h *header) missingCells(r record, content rowContent) (faults []Fault) {
	if !content.hasSKU {
		const why = "is required; give the row one, or delete the row"
		faults = append(faults, Fault{Row: r.number, Column: "sku", Detail: why})
	}
	if content.hasCount && h.cellOf(r, "shelf_version") == "" {
		const why = "is required with on_hand; give the product's shelf_version from before you counted"
		faults = append(faults, Fault{Row: r.number, Column: "shelf_version", Detail: why})
	}
	return faults
}

// addFault notes a fault of a row. If the fault's effect depends on whether the product exists,
// the row keeps the fault until the plan has read the product.
func (f *file) addFault(row *Row, fault Fault) {
	switch {
	case fault.Column == "stock" && f.KeepStock:
		row.Stock = nil
		row.stockFault = &fault
	case row.withoutUnits && stock.CheckSKU(row.SKU) == nil:
		if row.faultIfExists == nil {
			row.faultIfExists = &fault
		}
	default:
		f.faults.Add(fault.Row, fault.Column, fault.Detail)
	}
}

// checkRepeat refuses a row that has the SKU of an earlier row.
// The file does not say which row is right, so neither row is imported.
func (f *file) checkRepeat(row *Row) {
	first := f.firstOfSKU[row.SKU]
	if first == nil {
		if row.SKU != "" {
			f.firstOfSKU[row.SKU] = row
		}
		return
	}

	f.addRepeatFault(row, first)
	if f.SkipBadRows && !f.faults.hasRow(first.Number) {
		f.addRepeatFault(first, row)
	}
}

func (f *file) addRepeatFault(row, other *Row) {
	// If the other row has units, it may create the product. The fault must then count even for a new product.
	if !other.withoutUnits {
		row.withoutUnits = false
	}
	why := fmt.Sprintf("%s is in row %d too", quote(row.SKU), other.Number)
	f.addFault(row, Fault{Row: row.Number, Column: "sku", Detail: why})
}

// addBlankRows runs after all other rows are added, so that a blank row never makes another row a repeat.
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

// quote returns the beginning of a cell in quotes, for a message.
func quote(cell string) string { return strconv.Quote(shorten(cell)) }

func shorten(cell string) string { return truncate(cell, 40) }

// truncate returns valid UTF-8 of at most maxRunes runes, followed by an ellipsis if the text was longer.
func truncate(text string, maxRunes int) string {
	short := fmt.Sprintf("%.*s", maxRunes, text)
	if short != text {
		short += "…"
	}
	return strings.ToValidUTF8(short, "?")
}
