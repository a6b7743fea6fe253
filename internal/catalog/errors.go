package catalog

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// maxListedErrors limits how many errors a response lists.
const maxListedErrors = 100

// A FileError is one error in an imported file.
type FileError struct {
	Row int `json:"row"`
	// Column is the name of a field, or a misspelt header. Column is empty if the error concerns no single column.
	Column string `json:"column"`
	Detail string `json:"detail"`
}

// FileErrors collects the errors for which a file is refused, or some of its rows are skipped. The zero value is empty.
type FileErrors struct {
	// Listed has the first errors in row order, up to maxListedErrors.
	Listed []FileError
	// Count is the total number of errors, listed or not.
	Count int
	// badRows is the set of rows that have an error, by row number.
	badRows map[int]bool
	// hasFatal says that an error concerns the whole file, so that skipping rows does not help.
	hasFatal bool
}

// add records an error in one row. Rows may be added in any order.
func (e *FileErrors) add(row int, column, detail string) {
	if e.badRows == nil {
		e.badRows = map[int]bool{}
	}
	e.badRows[row] = true
	e.Count++

	index := sort.Search(len(e.Listed), func(i int) bool { return e.Listed[i].Row > row })
	e.Listed = slices.Insert(e.Listed, index, FileError{Row: row, Column: column, Detail: detail})
	e.Listed = e.Listed[:min(len(e.Listed), maxListedErrors)]
}

// addFatal records an error for which the whole file is refused, even with SkipBadRows.
func (e *FileErrors) addFatal(row int, column, detail string) {
	e.add(row, column, detail)
	e.hasFatal = true
}

// addError is like add, for an error that was built earlier.
func (e *FileErrors) addError(fileErr FileError) { e.add(fileErr.Row, fileErr.Column, fileErr.Detail) }

func (e *FileErrors) clone() FileErrors {
	return FileErrors{
		Listed:   slices.Clone(e.Listed),
		Count:    e.Count,
		badRows:  maps.Clone(e.badRows),
		hasFatal: e.hasFatal,
	}
}

// hasRow reports whether the row with this number has an error.
func (e *FileErrors) hasRow(number int) bool { return e.badRows[number] }

// refusesFile reports whether the errors keep the whole file from being imported.
func (e *FileErrors) refusesFile(options Options) bool {
	return e.hasFatal || (e.Count > 0 && !options.SkipBadRows)
}

func (e *FileErrors) Error() string {
	first := e.Listed[0]
	location := fmt.Sprint("row ", first.Row)
	if first.Column != "" {
		location += ", " + first.Column
	}

	text := location + ": " + first.Detail
	if e.Count > 1 {
		text += fmt.Sprintf(" (and %d more)", e.Count-1)
	}
	if !e.hasFatal {
		text += " (with ?bad_rows=skip, the rows without errors are imported)"
	}
	return text
}

// quote returns the beginning of a cell in quotes, for a message.
func quote(cell string) string { return strconv.Quote(shorten(cell)) }

// shorten truncates a cell to the length that a message shows.
func shorten(cell string) string { return truncate(cell, 40) }

// truncate returns valid UTF-8 of at most maxRunes runes, followed by an ellipsis if the text was longer.
func truncate(text string, maxRunes int) string {
	short := fmt.Sprintf("%.*s", maxRunes, text)
	if short != text {
		short += "…"
	}
	return strings.ToValidUTF8(short, "?")
}
