package catalog

import (
	"encoding/csv"
	"errors"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxRowBytes bounds the memory of one row, of which encoding/csv needs 40 bytes for each cell.
const maxRowBytes = 1 << 20

var (
	errQuote      = errors.New(`a quote is never closed, or text follows the closing one; a quote inside quotes is written ""`)
	errRowTooLong = errors.New("the row is longer than 1 MiB, or has a quote that is never closed")
)

// A record is a row of the file with something in it.
type record struct {
	// number counts from 1, as a spreadsheet does.
	number int
	// cells have no space at either end. With an error, they are those before the faulty one.
	cells []string
	err   error
	// raw has the cells with their spaces, and quoted the places of those that had quotes round them.
	raw    []string
	quoted []int
}

func (r record) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// decode takes UTF-8, or UTF-16 with a byte order mark, and ends every line with \n.
// It keeps bytes that are not UTF-8, so that the cell which has them can be named.
func decode(file []byte) string {
	file, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), file) // neither decoder fails
	return strings.TrimRight(strings.ReplaceAll(strings.ReplaceAll(string(file), "\r\n", "\n"), "\r", "\n"), "\n")
}

// records yields the rows that are not empty.
func records(text string, separator rune) iter.Seq[record] {
	return func(yield func(record) bool) {
		text := tidyQuotes(text, separator)
		input := &io.LimitedReader{R: strings.NewReader(text)}
		reader := csv.NewReader(input)
		reader.Comma, reader.FieldsPerRecord = separator, -1
		for number := 1; ; number++ {
			// The reader passes over empty lines, which a spreadsheet counts.
			rest := text[reader.InputOffset():]
			next := strings.TrimLeft(rest, "\n")
			number += len(rest) - len(next)
			line, _, _ := strings.Cut(next, "\n")
			if len(line) > maxRowBytes { // known without parsing it
				yield(record{number: number, err: errRowTooLong})
				return
			}
			input.N = maxRowBytes
			cells, err := reader.Read()
			switch {
			case input.N == 0:
				yield(record{number: number, err: errRowTooLong})
				return
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				err = errQuote
			}
			r := record{number: number, cells: column(cells, strings.TrimSpace), raw: cells, err: err}
			if err == nil {
				r.quoted = quotedCells(next, cells)
			}
			if (err != nil || r.filled() > 0) && !yield(r) {
				return
			}
		}
	}
}

// quotedCells returns the places of the cells that have quotes round them in the text from which they were read.
func quotedCells(text string, cells []string) (places []int) {
	for place, cell := range cells {
		length := len(cell) + 1 // with its separator
		if strings.HasPrefix(text, `"`) {
			places = append(places, place)
			length += len(`""`) + strings.Count(cell, `"`)
		}
		text = text[min(length, len(text)):]
	}
	return places
}

// tidyQuotes rewrites two harmless things that encoding/csv refuses: spaces round a quoted cell, and an inch mark
// in an unquoted one. Its LazyQuotes would also take a quote that is never closed, and make one cell of many rows.
func tidyQuotes(text string, separator rune) string {
	ends := string(separator) + "\n"
	var tidy strings.Builder
	for {
		quote := strings.IndexByte(text, '"')
		if quote < 0 {
			return tidy.String() + text
		}
		start, end := strings.LastIndexAny(text[:quote], ends)+1, quote
		quoted := strings.TrimSpace(text[start:quote]) == ""
		for quoted && strings.HasPrefix(text[end:], `"`) { // again after each doubled quote
			_, after, _ := strings.Cut(text[end+1:], `"`)
			end = len(text) - len(after)
		}
		if length := strings.IndexAny(text[end:], ends); length >= 0 {
			end += length
		} else {
			end = len(text)
		}
		cell := strings.TrimSpace(text[start:end])
		if !quoted {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		tidy.WriteString(text[:start])
		tidy.WriteString(cell)
		text = text[end:]
	}
}
