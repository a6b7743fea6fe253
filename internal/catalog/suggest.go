package catalog

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"shop/internal/stock"
)

// sampleRows is how many rows are used to test a column before it is suggested.
const sampleRows = 1000

// suggestion returns a suffix for an error message, which proposes a value of ?columns= for this file.
func (h *header) suggestion() string {
	if h.cachedSuggestion != "" {
		return h.cachedSuggestion
	}

	items, leftOut := h.suggestColumns()
	text := "say which to read"
	if len(leftOut) > 0 {
		text += " (leaving out " + strings.Join(leftOut, ", and ") + ")"
	}
	h.cachedSuggestion = text + ", as in ?columns=" + strings.Join(items, ",")
	return h.cachedSuggestion
}

// suggestionHasPlaceholder reports whether the suggestion leaves a column's name for the user to fill in.
func (h *header) suggestionHasPlaceholder() bool { return strings.Contains(h.suggestion(), ":HEADER") }

// suggestColumns returns the items of ?columns=, escaped for a URL, and the reasons why likely columns are left out.
// A column is tried on the first rows before it is suggested, since a header alone can mislead.
func (h *header) suggestColumns() (items, leftOut []string) {
	// In the names below, "count" means a shelf count.
	hasCountColumns := h.hasCandidate("shelf_version") && h.hasCandidate("on_hand")
	countColumn := slices.IndexFunc(h.normalized, isCountHeader)
	if countColumn >= 0 && !hasCountColumns {
		leftOut = append(leftOut, quote(h.cells[countColumn])+", since a count needs the column shelf_version")
	}

	sample := h.sample()
	isSuggested := map[int]bool{}
	isUnavailable := func(column int) bool { return isSuggested[column] || !h.canBeListed(column) }
	for i := range fields {
		f := &fields[i]
		columns := slices.DeleteFunc(h.suggestibleColumns(f, hasCountColumns), isUnavailable)
		if len(columns) == 0 {
			if f.name == "sku" {
				items = append(items, "sku:HEADER")
			}
			continue
		}

		column, isUsable := h.bestColumn(f, columns, sample)
		if !isUsable && f.isTerm {
			leftOut = append(leftOut, fmt.Sprintf("%s, which has no valid %s", quote(h.cells[column]), f.name))
			continue
		}
		isSuggested[column] = true
		escaped := strings.ReplaceAll(url.QueryEscape(h.nameInColumnList(column)), "+", "%20")
		items = append(items, f.name+":"+escaped)
	}

	if len(items) == 1 { // A list with only sku would be refused.
		items = append(items, "stock:HEADER")
	}
	return items, leftOut
}

// hasCandidate reports whether any column is a candidate for the named field.
func (h *header) hasCandidate(name string) bool { return len(h.candidates(fieldNamed(name))) > 0 }

// suggestibleColumns returns a field's candidates. The fields of a shelf count are suggested only if hasCountColumns
// is true, which says that the file has candidates for both on_hand and shelf_version.
func (h *header) suggestibleColumns(f *field, hasCountColumns bool) []int {
	switch {
	case hasCountColumns:
		return h.candidates(f)
	case f.isPrecondition || f.name == "on_hand":
		return nil
	case f.name == "stock":
		isCounted := func(column int) bool { return isCountHeader(h.normalized[column]) }
		return slices.DeleteFunc(h.stockCandidates(), isCounted)
	default:
		return h.candidates(f)
	}
}

// sample returns the first rows that have a cell for each named column.
func (h *header) sample() (rows [][]string) {
	for r := range records(h.fileStart, h.separator) {
		if r.number > h.number && r.err == nil && len(r.cells) >= h.namedWidth {
			rows = append(rows, r.cells)
		}
		if len(rows) == sampleRows {
			break
		}
	}
	return rows
}

// candidates returns the columns whose headers suggest the field, the most likely first.
func (h *header) candidates(f *field) (columns []int) {
	for _, name := range append([]string{normalizeHeader(f.name)}, f.synonyms...) {
		if column, found := h.columnOfName[name]; found {
			columns = append(columns, column)
		}
	}
	for column, name := range h.normalized {
		if name != "" && f.isMisspeltAs(name) {
			columns = append(columns, column)
		}
	}
	return columns
}

// stockCandidates returns the candidates for stock, and then the candidates for on_hand.
// Without a shelf version, units on hand can only be the stock of a new product.
func (h *header) stockCandidates() []int {
	return append(h.candidates(fieldNamed("stock")), h.candidates(fieldNamed("on_hand"))...)
}

// isCountHeader reports whether a normalized header says that the column's units were counted.
// Such a column is never suggested as stock: only existing products are counted, and stock is only for new products.
func isCountHeader(name string) bool { return slices.Contains(fieldNamed("on_hand").synonyms, name) }

// nameInColumnList returns a column's header as ?columns= must spell it. Commas separate the list's items, so they are
// removed.
func (h *header) nameInColumnList(column int) string {
	return strings.ReplaceAll(h.cells[column], ",", "")
}

// canBeListed reports whether ?columns= can name the column: its header is not too long, and matches no other column.
func (h *header) canBeListed(column int) bool {
	if len(h.cells[column]) > stock.MaxNameLength {
		return false
	}
	matches := h.columnsNamed(h.nameInColumnList(column), true)
	return slices.Equal(matches, []int{column})
}

// bestColumn returns the first of the columns that has a valid cell in the sample.
// Headers with a remark in brackets, such as "On hand (current)" and "On hand (new)", are equally likely.
// Among such columns, the one with the most valid cells wins.
// If no column has a valid cell, bestColumn returns the first column that is empty, or else the first column.
// isUsable is false if every column has invalid cells and no valid cell.
func (h *header) bestColumn(f *field, columns []int, sample [][]string) (best int, isUsable bool) {
	best = columns[0]
	mostValid := 0
	for _, column := range columns {
		filled, valid := f.countCells(sample, column)
		if valid > mostValid || (filled == 0 && !isUsable) {
			best = column
			mostValid = valid
			isUsable = true
		}

		hasRemark := strings.Contains(h.normalized[best], "(")
		if mostValid > 0 && !hasRemark {
			break
		}
	}
	return best, isUsable
}

// countCells counts the cells of a column that are not empty, and those that are valid for the field.
func (f *field) countCells(rows [][]string, column int) (filled, valid int) {
	for _, cells := range rows {
		if cells[column] == "" {
			continue
		}
		filled++
		if f.readCell(&Row{}, cells[column]) == "" {
			valid++
		}
	}
	return filled, valid
}
