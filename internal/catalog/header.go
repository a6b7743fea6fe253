package catalog

import (
	"fmt"
	"slices"
	"strings"

	"shop/internal/stock"
)

// maxColumns is the maximum number of named columns in a header.
const maxColumns = 1000

// A header is a file's header row, with the mapping from columns to fields. Columns are indexed from 0.
type header struct {
	record
	separator rune
	// fileStart is a copy of the beginning of the file, in which the header was found.
	fileStart string
	// hasSpaceAfterSeparator says that a space follows one of the header's separators.
	hasSpaceAfterSeparator bool
	// namedWidth is the number of columns, not counting unnamed columns at the end.
	namedWidth int
	// normalized has the names of the first namedWidth columns, as normalizeHeader returns them.
	normalized []string
	// columnOfName maps a normalized name to the first column that has it.
	columnOfName map[string]int
	// cachedSuggestion is the result of the first call of suggestion.
	cachedSuggestion string

	// fields has the field of each column, or nil for a column that is not read.
	fields []*field
	// columnOfField has the column of each field that is read.
	columnOfField map[string]int
	// hasColumnList says that the request listed the columns to read, in ?columns=.
	hasColumnList bool
	// ignored has the names of the columns that are not read.
	ignored []string
	// unreadStockColumns are the columns that are not read, but whose names suggest the stock, such as "Qty". There are
	// none if the stock is read, or if the request listed the columns.
	unreadStockColumns []int
}

// newHeader converts a row to a header. If the row is too wide, it adds an error and returns nil.
func newHeader(r record, separator rune, fileStart string, errs *FileErrors) *header {
	if r.countFilledCells() > maxColumns {
		errs.addFatal(r.number, "", "the header has more than 1,000 columns; delete those that are not needed")
		return nil
	}

	h := &header{
		record:                 r,
		separator:              separator,
		fileStart:              strings.Clone(fileStart),
		hasSpaceAfterSeparator: r.hasSpacedCell(),
		columnOfName:           map[string]int{},
	}
	for column, cell := range r.cells {
		if cell != "" {
			h.namedWidth = column + 1
		}
	}
	h.normalized = mapSlice(r.cells[:h.namedWidth], normalizeHeader)
	for column, name := range slices.Backward(h.normalized) {
		h.columnOfName[name] = column
	}
	return h
}

// describeMissingColumn returns the error message for a header that lacks a required column.
func (h *header) describeMissingColumn(wanted string) string {
	const maxShown = 24
	list := strings.Join(mapSlice(h.cells[:min(h.namedWidth, maxShown)], quote), ", ")
	if h.namedWidth > maxShown {
		list += fmt.Sprintf(" and %d more", h.namedWidth-maxShown)
	}
	return fmt.Sprintf("the header has no column %s, only %s; %s", quote(wanted), list, h.suggestion())
}

// assignFields decides which column is read into which field.
func (h *header) assignFields(columns Columns, errs *FileErrors) {
	if h.err != nil {
		errs.addFatal(h.number, "", h.err.Error())
		return
	}

	h.fields = make([]*field, len(h.cells))
	h.columnOfField = map[string]int{}
	h.hasColumnList = columns != nil
	for i, f := range fields {
		wanted := f.name
		if h.hasColumnList {
			wanted = columns[f.name]
		}
		if wanted != "" {
			h.assignField(&fields[i], wanted, errs)
		}
	}
	h.checkUnreadColumns(errs)

	precondition := slices.IndexFunc(h.fields, func(f *field) bool { return f != nil && f.isPrecondition })
	if precondition >= 0 && !h.hasField("on_hand") && errs.Count == 0 {
		errs.addFatal(h.number, "on_hand", "the header has "+h.fields[precondition].name+", but no column on_hand, "+
			"so nothing would be counted; put the units that you found in a column of that name")
	}

	if !h.hasField("stock") && !h.hasColumnList {
		isRead := func(column int) bool { return h.fields[column] != nil }
		h.unreadStockColumns = slices.DeleteFunc(h.stockCandidates(), isRead)
	}
}

// assignField assigns the column with the wanted name to the field.
func (h *header) assignField(f *field, wanted string, errs *FileErrors) {
	matches := h.columnsNamed(wanted, h.hasColumnList)
	if len(matches) == 0 {
		if h.hasColumnList {
			errs.addFatal(h.number, f.name, h.describeMissingColumn(wanted))
		}
		return
	}
	if len(matches) > 1 {
		errs.addFatal(h.number, f.name, "the header has this column twice")
		return
	}

	column := matches[0]
	if other := h.fields[column]; other != nil {
		errs.addFatal(h.number, f.name, quote(wanted)+" is read as "+other.name+" already")
		return
	}
	h.fields[column] = f
	h.columnOfField[f.name] = column
}

// columnsNamed returns the columns whose names equal wanted once both are normalized.
// With preferExact, an exact match excludes all other matches. A request can then distinguish "Ref." from "Ref".
func (h *header) columnsNamed(wanted string, preferExact bool) (columns []int) {
	onlyExact := preferExact && slices.Contains(h.cells, wanted)
	normalized := normalizeHeader(wanted)
	for column, name := range h.normalized {
		if name == normalized && (!onlyExact || h.cells[column] == wanted) {
			columns = append(columns, column)
		}
	}
	return columns
}

// checkUnreadColumns lists the ignored columns, and refuses any column that was probably meant to be read.
// If a misspelt limit were ignored, for example, the product would sell without a limit.
func (h *header) checkUnreadColumns(errs *FileErrors) {
	for column, cell := range h.cells {
		if cell == "" || h.fields[column] != nil {
			continue
		}

		isIntended := func(f field) bool { return f.isMisspeltAs(h.normalized[column]) && !h.hasField(f.name) }
		intended := slices.IndexFunc(fields, isIntended)
		if intended < 0 || h.hasColumnList {
			h.ignored = append(h.ignored, truncate(cell, stock.MaxIDLength))
			continue
		}
		why := fmt.Sprintf("looks like a misspelling of %s; correct it, or %s", fields[intended].name, h.suggestion())
		errs.addFatal(h.number, shorten(cell), why)
	}
}

// adviceForNewProducts returns a suffix for an error message, which says how to read the stock from another column.
// It returns "" if the stock is already read, or if no column seems to have it.
func (h *header) adviceForNewProducts() string {
	if h.hasField("stock") || !strings.Contains(h.suggestion(), ",stock:") || h.suggestionHasPlaceholder() {
		return ""
	}
	return "; to create products from the file as it is, " + h.suggestion()
}

// adviceForSKUOnlyFile returns a suffix for the error message of a file in which only sku is read.
// A stock column is suggested only for new products, since an import cannot change an existing product's stock.
func (h *header) adviceForSKUOnlyFile() string {
	if h.suggestionHasPlaceholder() {
		return "; for anything else, correct the headers, or name them with the parameter columns"
	}
	if advice := h.adviceForNewProducts(); advice != "" {
		return advice
	}
	return "; otherwise " + h.suggestion()
}

// hasField reports whether some column is read into the named field.
func (h *header) hasField(name string) bool {
	_, found := h.columnOfField[name]
	return found
}

// readsOnlySKU reports whether sku is the only column that is read. No row can then change anything.
func (h *header) readsOnlySKU() bool { return len(h.columnOfField) == 1 }

// cellOf returns the cell that is read into a field, or "" if there is none.
func (h *header) cellOf(r record, name string) string {
	if i, found := h.columnOfField[name]; found && i < len(r.cells) {
		return h.cleanCell(r, i)
	}
	return ""
}
