package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"shop/internal/stock"
)

// aligned reports whether a row has a cell for each column. The header alone may end in separators.
func (h *header) aligned(cells []string) bool {
	return len(cells) == len(h.cells) || len(cells) == h.named && cells[h.named-1] != ""
}

// whyMisaligned returns "" if the row's cells can be trusted to stand under their headers.
func (h *header) whyMisaligned(r record) string {
	switch width := len(r.cells); {
	case h.aligned(r.cells):
		return ""
	case width > len(h.cells): // even if the last are empty: 1,200 without quotes moves the later cells along
		return fmt.Sprintf("has %d cells, but the header has %d; write numbers in digits alone, "+
			"and put quotes round text that has the separator", width, len(h.cells))
	default:
		return fmt.Sprintf("is short: the header has %d cells, and this row, which begins %s, has %d; "+
			"give it a cell for every column, even an empty one, or delete it", len(h.cells), quote(r.cells[0]), width)
	}
}

// readRow reads a row whose cells are aligned.
func (h *header) readRow(r record) (row *Row, faults []Fault) {
	row = &Row{Number: r.number}
	row.unreadStock = slices.ContainsFunc(h.unreadStock, func(place int) bool { return r.cells[place] != "" })
	hasCount := h.cellOf(r, "on_hand") != ""
	hasUnnamed := false
	for i, cell := range r.cells {
		field := h.fields[i]
		if field != nil {
			cell = h.plainCell(r, i)
		}
		switch {
		case cell == "":
		case h.cells[i] == "" && !h.chosen:
			if !hasUnnamed { // a row may have thousands of them
				why := fmt.Sprintf("cell %d has %s, but its column has no name in the header; "+
					"name the column, or say which to read with ?columns=", i+1, quote(cell))
				faults, hasUnnamed = append(faults, Fault{r.number, "", why}), true
			}
		case field == nil, field.guardsCount && !hasCount:
		default:
			why := field.readCell(row, cell)
			if why != "" {
				faults = append(faults, Fault{r.number, field.name, why})
			} else if field.isTerm {
				row.Fields = append(row.Fields, field.name)
			}
		}
	}
	return row, faults
}

// failedFormula matches the errors of Excel, which translates them, and those of LibreOffice.
var failedFormula = regexp.MustCompile(`^(#(N/[ABD]|NV|[¡¿]?\p{Lu}{3,}(/0)?[!?])|Err:\d{3})$`)

// readCell puts a cell that is not empty in its row. It returns what is wrong with the cell, or "".
func (f *field) readCell(row *Row, cell string) (why string) {
	switch {
	case !utf8.ValidString(cell):
		return "is not UTF-8; save the file as CSV UTF-8"
	case failedFormula.MatchString(cell):
		return quote(cell) + " is a spreadsheet's error; fix the formula, or empty the cell"
	}
	bad, ok := errors.AsType[*stock.Invalid](f.read(row, cell))
	if ok {
		return bad.Why
	}
	return ""
}
