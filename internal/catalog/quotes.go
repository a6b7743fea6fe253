package catalog

import (
	"fmt"
	"slices"
	"strings"
)

// Two stray quotes can merge rows. This is valid CSV for one row, whose last cell has two lines:
//
//	a,1,"Moon lamp
//	b,2,Pipe 10"
//
// The code below distinguishes such merged rows from a cell that is meant to have several lines.
// Only the number of cells in each line is considered, since a merged row may also have faulty values.

// whyStrayQuote returns a fault's text if a cell of the row seems to contain other rows, and otherwise "".
func (h *header) whyStrayQuote(r record) string {
	if h.hasQuotedSKU(r) {
		return ""
	}
	spaced := h.spaced || r.hasSpacedCell()
	for _, column := range r.quoted {
		firstLine, _, hasLines := strings.Cut(r.raw[column], "\n")
		if hasLines && h.hasRowsInCell(r, column, spaced) {
			return fmt.Sprintf("the quote before %s opens a cell of several lines, which look like rows of their own; "+
				`if that quote is part of the text, put quotes round its cell and write it as ""; `+
				"if the lines are one cell, put quotes round this row's sku too, or round every cell", quote(firstLine))
		}
	}
	return ""
}

// hasQuotedSKU reports whether the file has quotes round the row's SKU. Such a row's other quotes are trusted:
// either a program that quotes properly wrote the row, or the user has confirmed a cell of several lines.
func (h *header) hasQuotedSKU(r record) bool {
	column := h.columnOfField["sku"]
	if !r.isQuoted(column) || strings.Contains(r.raw[column], "\n") {
		return false
	}
	// A SKU with an inch mark may have got its quotes from tidyQuotes.
	return !strings.Contains(r.raw[column], `"`) || len(r.quoted) == len(r.cells)
}

// hasRowsInCell reports whether the cell's last line and an earlier line would be rows without the cell's quotes.
// If the row does not fit the header even with the quotes, a single such line is enough.
func (h *header) hasRowsInCell(r record, column int, spaced bool) bool {
	lines := strings.Split(r.raw[column], "\n")
	widths := mapSlice(lines, func(line string) int { return h.cellsInLine(line, spaced) })
	last := len(widths) - 1
	if widths[0] > 0 {
		widths[0] += column // The first line continues the cells before the quoted one.
	}

	earlierIsRow := slices.Max(widths[:last]) >= h.namedWidth
	if h.aligned(r.cells) {
		return earlierIsRow && widths[last] > column
	}
	cellsAfter := len(r.cells) - column - 1
	return earlierIsRow || widths[last]+cellsAfter >= h.namedWidth
}

// cellsInLine counts the cells that a line of a quoted cell would make.
// A separator with a space after it is taken for prose, unless the file has spaces after its own separators.
// A line with a quote in it makes no cells: the file escaped that quote, so the line is meant to be inside the cell.
func (h *header) cellsInLine(line string, spaced bool) int {
	if strings.Contains(line, `"`) {
		return 0
	}
	width := 1 + strings.Count(line, string(h.separator))
	if !spaced {
		width -= strings.Count(line, string(h.separator)+" ")
	}
	return width
}

// hasSpacedCell reports whether a space follows any of the separators between the row's cells.
func (r record) hasSpacedCell() bool {
	for column, cell := range r.raw {
		if column > 0 && strings.HasPrefix(cell, " ") && !r.isQuoted(column) {
			return true
		}
	}
	return false
}

func (r record) isQuoted(column int) bool {
	_, found := slices.BinarySearch(r.quoted, column)
	return found
}
