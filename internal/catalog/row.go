package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"shop/internal/stock"
)

// isAligned reports whether a row has a cell for each column.
// If the header ends in unnamed columns, a row may leave those out, provided that its last cell is not empty.
func (h *header) isAligned(cells []string) bool {
	if len(cells) == len(h.cells) {
		return true
	}
	return len(cells) == h.namedWidth && cells[h.namedWidth-1] != ""
}

// whyMisaligned returns an error message if the row has too many or too few cells, and otherwise "".
func (h *header) whyMisaligned(r record) string {
	switch width := len(r.cells); {
	case h.isAligned(r.cells):
		return ""
	case width > len(h.cells):
		// Even empty extra cells are refused, since an unquoted number such as 1,200 shifts later cells to the right.
		return fmt.Sprintf("has %d cells, but the header has %d; write numbers in digits alone, "+
			"and put quotes round text that has the separator", width, len(h.cells))
	default:
		return fmt.Sprintf("is short: the header has %d cells, and this row, which begins %s, has %d; "+
			"give it a cell for every column, even an empty one, or delete it", len(h.cells), quote(r.cells[0]), width)
	}
}

// readRow converts a record to a Row. The record must satisfy isAligned.
func (h *header) readRow(r record) (row *Row, errs []FileError) {
	row = &Row{Number: r.number}
	isFilled := func(column int) bool { return r.cells[column] != "" }
	row.hasUnreadStock = slices.ContainsFunc(h.unreadStockColumns, isFilled)
	hasCount := h.cellOf(r, "on_hand") != ""

	reportedUnnamed := false // A row may have thousands of cells in unnamed columns. Only the first is reported.
	for column, cell := range r.cells {
		field := h.fields[column]
		if field == nil {
			isUnnamed := h.cells[column] == ""
			if isUnnamed && cell != "" && !h.hasColumnList && !reportedUnnamed {
				why := fmt.Sprintf("cell %d has %s, but its column has no name in the header; "+
					"name the column, or say which to read with ?columns=", column+1, quote(cell))
				errs = append(errs, FileError{Row: r.number, Detail: why})
				reportedUnnamed = true
			}
			continue
		}

		cell = h.cleanCell(r, column)
		if cell == "" || (field.isPrecondition && !hasCount) {
			continue
		}
		why := field.readCell(row, cell)
		if why != "" {
			errs = append(errs, FileError{Row: r.number, Column: field.name, Detail: why})
		} else if field.isTerm {
			row.Fields = append(row.Fields, field.name)
		}
	}
	return row, errs
}

// failedFormula matches Excel's error values in any language, such as #N/A and #WERT!, and LibreOffice's Err:502.
var failedFormula = regexp.MustCompile(`^(#(N/[ABD]|NV|[¡¿]?\p{Lu}{3,}(/0)?[!?])|Err:\d{3})$`)

// readCell stores the value of a non-empty cell in the row. It returns an error message, or "" if the cell is valid.
func (f *field) readCell(row *Row, cell string) (why string) {
	switch {
	case !utf8.ValidString(cell):
		return "is not UTF-8; save the file as CSV UTF-8"
	case failedFormula.MatchString(cell):
		return quote(cell) + " is a spreadsheet's error; fix the formula, or empty the cell"
	}

	err := f.read(row, cell)
	if bad, ok := errors.AsType[*stock.FieldError](err); ok {
		return bad.Why
	}
	return ""
}
