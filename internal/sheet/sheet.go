// Package sheet reads a table that a spreadsheet has saved as text, or that someone has typed.
//
// It does not use encoding/csv, which refuses a space after a closing quote or an inch
// mark in a name, unless it is told to guess at broken quotes too.
package sheet

import (
	"errors"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	separators = ",;\t|"
	// headerWithin is how many rows may come before the header, not counting empty ones.
	headerWithin = 10
	// keepCells bounds the memory of a row. Empty cells past it are only counted.
	keepCells = 64
)

var (
	errOpenQuote  = errors.New("a cell opens a quote that is never closed")
	errAfterQuote = errors.New(`text follows a cell's closing quote; a quote inside quotes is written ""`)
	errTooWide    = errors.New("the row has too many cells")
)

// A Row is a row with something in it.
type Row struct {
	// Number counts from 1, as a spreadsheet does.
	Number int
	// Cells have no space at either end.
	Cells []string
	// Width counts the cells, also the empty ones at the end that Cells may lack.
	Width int
	// Err says that the row could not be split. Cells then has those before the fault.
	Err error
}

// A Reader returns the rows below the header.
type Reader struct {
	rest      string
	separator byte
	number    int
}

// Open finds the header: the first row with a cell that isKey accepts. That also tells which separator the file uses.
// Only titles may stand above it, which are rows of one cell. The file is UTF-8, or UTF-16 with a byte order mark.
func Open(file []byte, isKey func(cell string) bool) (r *Reader, header Row, ok bool) {
	file, _, _ = transform.Bytes(textunicode.BOMOverride(transform.Nop), file) // neither decoder fails
	text := string(file)
	for _, separator := range []byte(separators) {
		candidate := &Reader{rest: text, separator: separator}
		// A header of one cell fits every separator, and the comma comes first.
		if row, found := candidate.findHeader(isKey); found && (!ok || row.Number < header.Number) {
			r, header, ok = candidate, row, true
		}
	}
	return r, header, ok
}

func (r *Reader) findHeader(isKey func(string) bool) (Row, bool) {
	for range headerWithin {
		row, _ := r.Next()
		filled := 0
		for _, cell := range row.Cells {
			if isKey(cell) {
				return row, true
			}
			if cell != "" {
				filled++
			}
		}
		if filled > 1 {
			break
		}
	}
	return Row{}, false
}

// Next passes over empty rows. It returns false at the end.
func (r *Reader) Next() (Row, bool) {
	var cells []string
	for r.rest != "" {
		r.number++
		row, empty := Row{Number: r.number, Cells: cells[:0]}, true
		for more := true; more; more = r.endCell() {
			cell, err := r.cell()
			if row.Width++; row.Width > keepCells && cell != "" {
				err = errTooWide
			}
			if row.Err == nil {
				row.Err = err
			}
			if row.Err == nil && row.Width <= keepCells {
				row.Cells = append(row.Cells, cell)
			}
			empty = empty && cell == "" && err == nil
		}
		if !empty {
			return row, true
		}
		cells = row.Cells
	}
	return Row{}, false
}

// cell reads up to the next separator or line end that is outside quotes.
func (r *Reader) cell() (string, error) {
	inside, quoted := strings.CutPrefix(strings.TrimLeftFunc(r.rest, func(c rune) bool { return unicode.IsSpace(c) && !r.ends(c) }), `"`)
	if !quoted {
		return r.plain(), nil
	}
	for end := 0; ; end += len(`""`) {
		next := strings.IndexByte(inside[end:], '"')
		if next < 0 {
			r.rest = ""
			return "", errOpenQuote
		}
		if end += next; strings.HasPrefix(inside[end:], `""`) {
			continue
		}
		if r.rest = inside[end+1:]; r.plain() != "" {
			return "", errAfterQuote
		}
		return strings.TrimSpace(strings.ReplaceAll(inside[:end], `""`, `"`)), nil
	}
}

func (r *Reader) plain() string {
	end := strings.IndexFunc(r.rest, r.ends)
	if end < 0 {
		end = len(r.rest)
	}
	cell := r.rest[:end]
	r.rest = r.rest[end:]
	return strings.TrimSpace(cell)
}

func (r *Reader) ends(c rune) bool { return c == rune(r.separator) || c == '\n' || c == '\r' }

// endCell passes over what ended a cell, and reports whether the row goes on.
func (r *Reader) endCell() bool {
	if r.rest != "" && r.rest[0] == r.separator {
		r.rest = r.rest[1:]
		return true
	}
	r.rest = strings.TrimPrefix(strings.TrimPrefix(r.rest, "\r"), "\n")
	return false
}
