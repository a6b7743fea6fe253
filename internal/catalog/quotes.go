package catalog

import (
	"fmt"
	"slices"
	"strings"
)

// This file tells a cell of several lines from the rows between two stray quotes, such as those of "Moon lamp and
// Pipe 10". Both are valid CSV. Only the width of the lines is judged, since a swallowed row may be a faulty one.

// whyStrayQuote returns "" unless a cell of the row seems to have swallowed other rows.
func (h *header) whyStrayQuote(r record) string {
	if h.hasQuotedSKU(r) {
		return ""
	}
	spaced := h.spaced || r.hasSpacedCell()
	for _, place := range r.quoted {
		firstLine, _, hasLines := strings.Cut(r.raw[place], "\n")
		if hasLines && h.hasRowsInCell(r, place, spaced) {
			return fmt.Sprintf("the quote before %s opens a cell of several lines, which look like rows of their own; "+
				`if that quote is part of the text, put quotes round its cell and write it as ""; `+
				"if the lines are one cell, put quotes round this row's sku too, or round every cell", quote(firstLine))
		}
	}
	return ""
}

// hasQuotedSKU is the sign of a writer that knows how to quote, and the way for a user to say that a cell is meant.
func (h *header) hasQuotedSKU(r record) bool {
	place := h.placeOf["sku"]
	if !r.isQuoted(place) || strings.Contains(r.raw[place], "\n") {
		return false
	}
	// A SKU with an inch mark may have got its quotes from tidyQuotes.
	return !strings.Contains(r.raw[place], `"`) || len(r.quoted) == len(r.cells)
}

// hasRowsInCell reports whether the cell's last line and an earlier one would be rows without its quotes.
// One such line is enough if the row does not fit the header as it is.
func (h *header) hasRowsInCell(r record, place int, spaced bool) bool {
	lines := strings.Split(r.raw[place], "\n")
	widths := column(lines, func(line string) int { return h.widthOf(line, spaced) })
	last := len(widths) - 1
	if widths[0] > 0 {
		widths[0] += place
	}
	earlierIsRow := slices.Max(widths[:last]) >= h.named
	if h.aligned(r.cells) {
		return earlierIsRow && widths[last] > place
	}
	cellsAfter := len(r.cells) - place - 1
	return earlierIsRow || widths[last]+cellsAfter >= h.named
}

// widthOf counts the cells that a line of a quoted cell would make. A separator with a space after it is taken for
// prose, unless the file is spaced like that too. A line with a quote in it makes none, since that quote was doubled.
func (h *header) widthOf(line string, spaced bool) int {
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
	for place, cell := range r.raw {
		if place > 0 && strings.HasPrefix(cell, " ") && !r.isQuoted(place) {
			return true
		}
	}
	return false
}

func (r record) isQuoted(place int) bool {
	_, found := slices.BinarySearch(r.quoted, place)
	return found
}
