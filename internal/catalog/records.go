package catalog

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const (
	maxRowBytes = 1 << 20
	// maxCells bounds the memory of one row, since even an empty cell takes over 50 bytes.
	// It leaves room for the empty columns that a spreadsheet may save, of which Excel has 16,384.
	maxCells = 20_000
)

var (
	errQuote = errors.New(`a quote is never closed, or text follows the closing one; ` +
		`a quote inside quotes is written ""`)
	errRowTooLong = errors.New("the row is longer than 1 MiB, or has a quote that is never closed")
	errRowTooWide = errors.New("the row has more than 20,000 cells; delete the empty columns")
)

// A record is a row of the file that is not empty.
type record struct {
	// number counts from 1, as a spreadsheet does.
	number int
	// cells have no space at either end. If err is set, the record has only the cells before the faulty one.
	cells []string
	err   error
	// raw has the cells with their spaces.
	raw []string
	// quoted has the columns whose cells had quotes round them, in order.
	quoted []int
}

func (r record) filledCells() (n int) {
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
	if bytes.HasPrefix(file, []byte("\xff\xfe")) || bytes.HasPrefix(file, []byte("\xfe\xff")) {
		file, _ = unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(file) // It never fails.
	} else {
		file = bytes.TrimPrefix(file, []byte("\uFEFF"))
	}

	text := strings.ReplaceAll(string(file), "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	return strings.TrimRight(text, "\n")
}

// records yields the rows that are not empty. It stops after a row that is too large.
func records(text string, separator rune) iter.Seq[record] {
	return func(yield func(record) bool) {
		rest := text
		splitter := newSplitter(separator)
		padding := " \t" + string(separator)
		for number := 1; rest != ""; number++ {
			row, cells := firstRow(rest, byte(separator))
			rest = strings.TrimPrefix(rest[len(row):], "\n")
			switch {
			case len(row) > maxRowBytes:
				yield(record{number: number, err: errRowTooLong})
				return
			case strings.TrimLeft(row, padding) == "": // The row is empty, and need not be parsed.
				continue
			case cells > maxCells:
				yield(record{number: number, err: errRowTooWide})
				return
			}

			r := splitter.split(number, row)
			if r.err == nil && r.filledCells() == 0 {
				continue
			}
			if !yield(r) {
				return
			}
		}
	}
}

// firstRow returns the text of a row and the number of its cells, so that its size is known before it is parsed.
func firstRow(text string, separator byte) (row string, cells int) {
	for end := 0; ; end++ {
		cell, _ := firstCell(text[end:], separator)
		end += len(cell)
		cells++
		if end == len(text) || text[end] == '\n' {
			return text[:end], cells
		}
	}
}

// firstCell returns the text's first cell as it is written. quoted says that it begins with a quote, after any spaces.
func firstCell(text string, separator byte) (cell string, quoted bool) {
	nextDelimiter := func(offset int) int {
		for offset < len(text) && text[offset] != separator && text[offset] != '\n' {
			offset++
		}
		return offset
	}
	cell = text[:nextDelimiter(0)]
	if !strings.HasPrefix(strings.TrimSpace(cell), `"`) {
		return cell, false
	}

	// Each iteration skips from an opening quote to just past the next quote. A doubled quote continues the loop.
	end := strings.IndexByte(cell, '"')
	for strings.HasPrefix(text[end:], `"`) {
		_, after, _ := strings.Cut(text[end+1:], `"`)
		end = len(text) - len(after)
	}
	return text[:nextDelimiter(end)], true
}

// A splitter parses one row at a time, and keeps its buffers from row to row.
type splitter struct {
	row      strings.Reader
	buffered *bufio.Reader
	parser   *csv.Reader
}

func newSplitter(separator rune) *splitter {
	s := &splitter{buffered: bufio.NewReader(nil)}
	s.parser = csv.NewReader(s.buffered) // Given a bufio.Reader, the parser adds no buffer of its own.
	s.parser.Comma = separator
	s.parser.FieldsPerRecord = -1 // Rows may differ in width.
	return s
}

func (s *splitter) split(number int, row string) record {
	row = tidyQuotes(row, byte(s.parser.Comma))
	s.row.Reset(row)
	s.buffered.Reset(&s.row)
	cells, err := s.parser.Read()
	r := record{number: number, cells: mapSlice(cells, strings.TrimSpace), raw: cells}
	if err != nil {
		r.err = errQuote
	} else {
		r.quoted = quotedCells(row, cells)
	}
	return r
}

// quotedCells returns the columns whose cells have quotes round them in the text from which they were read.
func quotedCells(text string, cells []string) (columns []int) {
	for column, cell := range cells {
		length := len(cell) + 1 // with its separator
		if strings.HasPrefix(text, `"`) {
			columns = append(columns, column)
			length += len(`""`) + strings.Count(cell, `"`)
		}
		text = text[min(length, len(text)):]
	}
	return columns
}

// tidyQuotes rewrites two harmless things that encoding/csv refuses: spaces round a quoted cell, and an inch mark
// in an unquoted cell. The parser's LazyQuotes option is no substitute: it also accepts a quote that is never closed,
// and then makes one cell of many rows.
func tidyQuotes(row string, separator byte) string {
	if !strings.Contains(row, `"`) {
		return row
	}
	var tidy strings.Builder
	tidy.Grow(len(row))
	for {
		cell, quoted := firstCell(row, separator)
		row = row[len(cell):]
		switch {
		case quoted:
			cell = strings.TrimSpace(cell)
		case strings.Contains(cell, `"`):
			cell = `"` + strings.ReplaceAll(strings.TrimSpace(cell), `"`, `""`) + `"`
		}
		tidy.WriteString(cell)
		if row == "" {
			return tidy.String()
		}
		tidy.WriteByte(separator)
		row = row[1:]
	}
}
