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
// It considers how many cells each line has, and not their values, since a real row may have invalid values too.

// whyStrayQuote returns an error message if a cell of the row seems to contain other rows, and otherwise "".
func (h *header) whyStrayQuote(r record) string {
	if h.hasQuotedSKU(r) {
		return ""
	}
	fileHasSpaces := h.hasSpaceAfterSeparator || r.hasSpacedCell()
	for _, column := range r.quotedColumns {
		firstLine, _, isMultiline := strings.Cut(r.raw[column], "\n")
		if isMultiline && h.hasRowsInCell(r, column, fileHasSpaces) {
			return fmt.Sprintf("the quote before %s opens a cell of several lines, which look like rows of their own; "+
				`if that quote is part of the text, put quotes round its cell and write it as ""; `+
				"if the lines are one cell, put quotes round this row's sku too, or round every cell",
				quote(firstLine))
		}
	}
	return ""
}

// hasQuotedSKU reports whether the file has quotes around the row's SKU. Such a row's other quotes are trusted:
// either a program that quotes properly wrote the row, or the user has quoted the SKU, as whyStrayQuote advises, to
// confirm that a cell has several lines.
func (h *header) hasQuotedSKU(r record) bool {
	column := h.columnOfField["sku"]
	if !r.isQuoted(column) || strings.Contains(r.raw[column], "\n") {
		return false
	}
	// normalizeQuotes adds quotes to a SKU with an inch mark, such as pipe-8". So the quotes of such a SKU are trusted
	// only if every cell of the row is quoted.
	return !strings.Contains(r.raw[column], `"`) || len(r.quotedColumns) == len(r.cells)
}

// hasRowsInCell reports whether the lines of a quoted cell look like separate rows. It counts the cells that each line
// would have without the quotes.
//
// If the record has the right number of cells, both the cell's last line and an earlier line must look like rows. If it
// has the wrong number, one such line is enough.
func (h *header) hasRowsInCell(r record, column int, fileHasSpaces bool) bool {
	lines := strings.Split(r.raw[column], "\n")
	widths := mapSlice(lines, func(line string) int { return h.cellsInLine(line, fileHasSpaces) })
	last := len(widths) - 1
	if widths[0] > 0 {
		widths[0] += column // The first line continues the cells before the quoted one.
	}

	earlierIsRow := slices.Max(widths[:last]) >= h.namedWidth
	if h.isAligned(r.cells) {
		// The record's later cells complete the last line, so that line needs cells only up to the quoted column.
		lastReachesColumn := widths[last] > column
		return earlierIsRow && lastReachesColumn
	}
	cellsAfter := len(r.cells) - column - 1
	lastIsRow := widths[last]+cellsAfter >= h.namedWidth
	return earlierIsRow || lastIsRow
}

// cellsInLine counts the cells that a line of a quoted cell would have as a row.
// A separator followed by a space is treated as punctuation, unless the file has spaces after its own separators.
// A line that contains a quote counts as 0 cells: the file escaped that quote, so the line is meant to be inside the
// cell.
func (h *header) cellsInLine(line string, fileHasSpaces bool) int {
	if strings.Contains(line, `"`) {
		return 0
	}
	width := 1 + strings.Count(line, string(h.separator))
	if !fileHasSpaces {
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
	_, found := slices.BinarySearch(r.quotedColumns, column)
	return found
}
