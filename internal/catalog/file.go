package catalog

import (
	"errors"
	"fmt"
	"slices"

	"shop/internal/stock"
)

const maxRows = 100_000

// ErrTooManyRows is returned for a file with more than maxRows rows. The file's other errors are then not reported.
var ErrTooManyRows = errors.New("the file has more than 100,000 rows; import it in parts")

// A Row is one product of a file. A pointer to a number is nil if its cell is empty or is not read.
type Row struct {
	// Number is the row's number as a spreadsheet shows it, from 1.
	Number int
	SKU    string
	// Stock is the number of units with which a new product starts. It does not change an existing product.
	Stock *int64
	// OnHand is the number of units that were counted on the shelf. A row that has it is a shelf count.
	OnHand *int64
	// ShelfVersion and ExpectedOnHand are the count's preconditions: the product's values from before the count.
	ShelfVersion   *int64
	ExpectedOnHand *int64

	// Patch has the terms whose cells are not empty. Their names are in Patch.Fields, and their values in Patch.Values.
	stock.Patch

	// lacksQuantity marks a row that legitimately has no quantity: an uncounted row of a count sheet (a file with the
	// column on_hand), or a row that another system exported without stock. Such a row can edit a product, and is
	// skipped if the product does not exist.
	lacksQuantity bool
	// hasUnreadStock says that the row has a value in one of header.unreadStockColumns.
	hasUnreadStock bool
	// errIfProductExists is the first error of a row that lacks a quantity. It is reported only if the product exists,
	// since the row is otherwise skipped.
	errIfProductExists *FileError
	// stockErrIfNew is the error of the stock cell under KeepStock. It is reported only if the product is new, since
	// the cell is otherwise ignored.
	stockErrIfNew *FileError
}

// A parsedFile is an imported file after parsing, and after the checks that need no database.
type parsedFile struct {
	Options
	header *header
	// rows are the valid rows, and errs says what is wrong with the others.
	rows []*Row
	errs FileErrors
	// skipped has the numbers of the rows that describe no product.
	skipped []int
	// limitedGroups is the sorted list of the limit groups in which some row sets a limit, even an invalid row.
	limitedGroups []string

	// hasStrayQuote says that quotes seem to have merged several rows into one. See quotes.go.
	hasStrayQuote bool
	// hasShelfCounts says that some row has a value for on_hand.
	hasShelfCounts bool

	// The remaining fields are needed only while the file is read.
	interner      *rowInterner
	firstRowOfSKU map[string]*Row
	// uncountedRows are the rows of a count sheet that name a product, but have no count and set nothing else.
	uncountedRows []*Row
}

// parseFile parses and validates the text that decodeText returns. The rows keep no reference to the text.
// The only error that it returns is ErrTooManyRows. All others are collected in the result's errs.
func parseFile(text string, options Options) (*parsedFile, error) {
	f := &parsedFile{Options: options, interner: newRowInterner(), firstRowOfSKU: map[string]*Row{}}
	f.header = findHeader(text, options.Columns, &f.errs)
	if f.header == nil {
		return f, nil
	}
	f.header.assignFields(options.Columns, &f.errs)
	// If the header has an error, the rows are not read, since a missing column would cause misleading errors.
	if f.errs.Count > 0 || !f.checkQuotes(f.header.record) {
		return f, nil
	}

	if err := f.readRows(text); err != nil {
		return nil, err
	}
	f.checkRequiredColumns()
	return f, nil
}

// readRows reads the rows below the header, and keeps the valid ones.
func (f *parsedFile) readRows(text string) error {
	rowCount := 0
	for r := range records(text, f.header.separator) {
		if r.number <= f.header.number {
			continue
		}
		rowCount++
		if rowCount > maxRows {
			return ErrTooManyRows
		}
		if f.checkQuotes(r) {
			f.addRecord(r)
		}
	}
	f.addUncountedRows()

	f.interner = nil
	f.firstRowOfSKU = nil
	f.uncountedRows = nil

	slices.Sort(f.limitedGroups)
	f.rows = slices.DeleteFunc(f.rows, func(row *Row) bool { return f.errs.hasRow(row.Number) })
	return nil
}

// checkRequiredColumns refuses a file in which only sku is read, and a file with shelf counts but no shelf_version.
func (f *parsedFile) checkRequiredColumns() {
	h := f.header
	switch {
	case h.readsOnlySKU():
		const why = "only sku would be read, so nothing would change; " +
			"a count needs the columns on_hand and shelf_version"
		f.refuseHeader("", why+h.adviceForSKUOnlyFile())
	case f.hasShelfCounts && !h.hasField("shelf_version"):
		why := "a count needs this column beside on_hand; " +
			"give each product's shelf_version from before you counted"
		if !h.hasField("expected_on_hand") {
			why += h.adviceForNewProducts()
		}
		f.refuseHeader("shelf_version", why)
	}
}

// refuseHeader replaces all the rows and their errors with one error of the header.
func (f *parsedFile) refuseHeader(column, why string) {
	f.rows = nil
	f.errs = FileErrors{}
	f.errs.addFatal(f.header.number, column, why)
}

// checkQuotes reports whether the record's quoting is valid, so that it is certain where the row ends.
// Otherwise it adds a fatal error, since no later row can be trusted either.
func (f *parsedFile) checkQuotes(r record) bool {
	if r.err != nil {
		f.errs.addFatal(r.number, f.header.fieldOfBadQuote(r), r.err.Error())
		return false
	}

	why := f.header.whyStrayQuote(r)
	if why != "" && !f.trustQuotes {
		f.hasStrayQuote = true
		f.errs.addFatal(r.number, "", why)
		return false
	}
	return true
}

// fieldOfBadQuote returns the name of the field whose cell has invalid quoting, or "" if there is no such field.
func (h *header) fieldOfBadQuote(r record) string {
	column := len(r.cells) // The record has only the cells before the invalid one.
	if errors.Is(r.err, errBadQuoting) && column < len(h.fields) && h.fields[column] != nil {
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
	// hasTermsOrErrors says that the row sets a term, or has an error in any cell other than its SKU.
	hasTermsOrErrors bool
}

func (h *header) contentOf(r record, row *Row, errs []FileError) rowContent {
	isOutsideSKU := func(fileErr FileError) bool { return fileErr.Column != "sku" }
	return rowContent{
		hasSKU:           h.cellOf(r, "sku") != "",
		hasStock:         h.cellOf(r, "stock") != "",
		hasCount:         h.cellOf(r, "on_hand") != "",
		hasPrecondition:  h.cellOf(r, "shelf_version") != "" || h.cellOf(r, "expected_on_hand") != "",
		hasTermsOrErrors: row.Fields != nil || slices.ContainsFunc(errs, isOutsideSKU),
	}
}

func (c rowContent) hasQuantity() bool { return c.hasStock || c.hasCount }

// isBlank reports whether the row has no quantity, no term and no error outside its SKU. It may still have a SKU.
func (c rowContent) isBlank() bool { return !c.hasQuantity() && !c.hasTermsOrErrors }

// addRecord converts a record to a row, and records the row's errors. A record that describes no product is skipped.
func (f *parsedFile) addRecord(r record) {
	h := f.header
	if why := h.whyMisaligned(r); why != "" {
		f.errs.add(r.number, "", why)
		f.checkDuplicateSKU(&Row{Number: r.number, SKU: h.cellOf(r, "sku")})
		return
	}

	row, errs := h.readRow(r)
	f.interner.internRow(row)
	content := h.contentOf(r, row, errs)
	if content.hasCount {
		f.hasShelfCounts = true
	}

	// A count sheet is a file with the column on_hand. It may list products that nobody counted.
	isUncounted := h.hasField("on_hand") && !content.hasCount && (content.hasPrecondition || content.isBlank())
	exportedWithoutStock := h.hasField("stock") && !content.hasQuantity() && h.hasProductType(r)
	row.lacksQuantity = isUncounted || exportedWithoutStock

	if f.describesNoProduct(r, row, content) {
		f.skipped = append(f.skipped, r.number)
		return
	}
	if isUncounted && content.isBlank() && !row.hasUnreadStock {
		f.uncountedRows = append(f.uncountedRows, row)
		return
	}

	errs = append(errs, h.missingCellErrors(r, content)...)
	for _, fileErr := range errs {
		f.addRowError(row, fileErr)
	}
	if row.Values.LimitGroup != nil && h.cellOf(r, "limit_per_customer") != "" {
		f.limitedGroups = append(f.limitedGroups, *row.Values.LimitGroup)
	}
	f.checkDuplicateSKU(row)
	f.rows = append(f.rows, row)
}

// describesNoProduct reports whether a row should be skipped without an error.
func (f *parsedFile) describesNoProduct(r record, row *Row, content rowContent) bool {
	// Shopify, for example, exports a row with no SKU and no values for each additional image of a product.
	if content.isBlank() && !content.hasSKU {
		return true
	}

	// The row names no valid SKU, and no units are lost by skipping it.
	if row.lacksQuantity && stock.CheckSKU(row.SKU) != nil {
		lacksSKUAndStock := row.SKU == "" && !content.hasStock
		if content.isBlank() || lacksSKUAndStock {
			return true
		}
	}

	isDuplicate := f.firstRowOfSKU[row.SKU] != nil
	return isDuplicate && !content.hasQuantity() && f.header.isTranslation(r)
}

// missingCellErrors returns an error for each required cell that is empty.
func (h *header) missingCellErrors(r record, content rowContent) (errs []FileError) {
	if !content.hasSKU {
		const why = "is required; give the row one, or delete the row"
		errs = append(errs, FileError{Row: r.number, Column: "sku", Detail: why})
	}
	if content.hasCount && h.cellOf(r, "shelf_version") == "" {
		const why = "is required with on_hand; give the product's shelf_version from before you counted"
		errs = append(errs, FileError{Row: r.number, Column: "shelf_version", Detail: why})
	}
	return errs
}

// addRowError records an error in a row. Some errors matter only if the product exists, or only if it is new.
// Those are stored in the row, and the plan reports them once it has read the product.
func (f *parsedFile) addRowError(row *Row, fileErr FileError) {
	switch {
	case fileErr.Column == "stock" && f.KeepStock:
		row.Stock = nil
		row.stockErrIfNew = &fileErr
	case row.lacksQuantity && stock.CheckSKU(row.SKU) == nil:
		if row.errIfProductExists == nil {
			row.errIfProductExists = &fileErr
		}
	default:
		f.errs.addError(fileErr)
	}
}

// checkDuplicateSKU refuses a row that has the SKU of an earlier row.
// The file does not say which row is right, so neither row is imported.
func (f *parsedFile) checkDuplicateSKU(row *Row) {
	first := f.firstRowOfSKU[row.SKU]
	if first == nil {
		if row.SKU != "" {
			f.firstRowOfSKU[row.SKU] = row
		}
		return
	}

	f.addDuplicateError(row, first)
	// Without SkipBadRows, the one error already refuses the whole file.
	if f.SkipBadRows && !f.errs.hasRow(first.Number) {
		f.addDuplicateError(first, row)
	}
}

func (f *parsedFile) addDuplicateError(row, other *Row) {
	// If the other row has a quantity, it may create the product. The error must then be reported even if the product
	// does not exist, so addRowError must not defer it.
	if !other.lacksQuantity {
		row.lacksQuantity = false
	}
	why := fmt.Sprintf("%s is in row %d too", quote(row.SKU), other.Number)
	f.addRowError(row, FileError{Row: row.Number, Column: "sku", Detail: why})
}

// addUncountedRows adds the uncounted rows to f.rows, and skips any whose SKU another row already has.
// It runs after all other rows are added, so that an uncounted row never makes another row a duplicate.
func (f *parsedFile) addUncountedRows() {
	for _, row := range f.uncountedRows {
		if f.firstRowOfSKU[row.SKU] != nil {
			f.skipped = append(f.skipped, row.Number)
			continue
		}
		f.firstRowOfSKU[row.SKU] = row
		f.rows = append(f.rows, row)
	}
}
