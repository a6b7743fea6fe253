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
	errBadQuoting = errors.New(`a quote is never closed, or text follows the closing one; ` +
		`a quote inside quotes is written ""`)
	errRowTooLong = errors.New("the row is longer than 1 MiB, or has a quote that is never closed")
	errRowTooWide = errors.New("the row has more than 20,000 cells; delete the empty columns")
)

// A record is a non-empty line of CSV, split into cells. A quoted cell may make it span several lines.
// A Row is what a record becomes once its cells have been read into fields.
type record struct {
	// number is the row's number as a spreadsheet shows it, from 1.
	number int
	// cells have no space at either end. If err is set, the record has only the cells before the invalid one.
	cells []string
	err   error
	// raw has the cells with their spaces.
	raw []string
	// quotedColumns are the columns whose cells were quoted, in ascending order.
	quotedColumns []int
}

func (r record) countFilledCells() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// decodeText decodes UTF-8, or UTF-16 with a byte order mark, and converts all line endings to \n.
// It removes the line endings at the end of the file.
// It keeps invalid UTF-8, so that an error can name the cell that contains it.
func decodeText(file []byte) string {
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
		parser := newRowParser(separator)
		padding := " \t" + string(separator)
		for number := 1; rest != ""; number++ {
			row, cellCount := firstRow(rest, byte(separator))
			rest = strings.TrimPrefix(rest[len(row):], "\n")
			switch {
			case len(row) > maxRowBytes:
				yield(record{number: number, err: errRowTooLong})
				return
			case strings.TrimLeft(row, padding) == "": // The row is empty, and need not be parsed.
				continue
			case cellCount > maxCells:
				yield(record{number: number, err: errRowTooWide})
				return
			}

			r := parser.parse(number, row)
			if r.err == nil && r.countFilledCells() == 0 {
				continue
			}
			if !yield(r) {
				return
			}
		}
	}
}

// firstRow returns the text's first row and the number of its cells, so that a row's size is known before it is parsed.
func firstRow(text string, separator byte) (row string, cellCount int) {
	for end := 0; ; end++ {
		cell, _ := firstCell(text[end:], separator)
		end += len(cell)
		cellCount++
		if end == len(text) || text[end] == '\n' {
			return text[:end], cellCount
		}
	}
}

// firstCell returns the text's first cell as it is written, and whether it begins with a quote after any spaces.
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

// A rowParser parses one row at a time, and reuses its buffers.
type rowParser struct {
	row       strings.Reader
	buffered  *bufio.Reader
	csvReader *csv.Reader
}

func newRowParser(separator rune) *rowParser {
	p := &rowParser{buffered: bufio.NewReader(nil)}
	p.csvReader = csv.NewReader(p.buffered) // Given a bufio.Reader, csv.Reader adds no buffer of its own.
	p.csvReader.Comma = separator
	p.csvReader.FieldsPerRecord = -1 // Rows may differ in width.
	return p
}

func (p *rowParser) parse(number int, row string) record {
	row = normalizeQuotes(row, byte(p.csvReader.Comma))
	p.row.Reset(row)
	p.buffered.Reset(&p.row)
	cells, err := p.csvReader.Read()
	r := record{number: number, cells: mapSlice(cells, strings.TrimSpace), raw: cells}
	if err != nil {
		r.err = errBadQuoting
	} else {
		r.quotedColumns = findQuotedColumns(row, cells)
	}
	return r
}

// findQuotedColumns returns the columns whose cells have quotes around them in the text from which they were read.
func findQuotedColumns(text string, cells []string) (columns []int) {
	for column, cell := range cells {
		length := len(cell) + 1 // The extra byte is the separator.
		if strings.HasPrefix(text, `"`) {
			columns = append(columns, column)
			length += len(`""`) + strings.Count(cell, `"`)
		}
		text = text[min(length, len(text)):]
	}
	return columns
}

// normalizeQuotes rewrites two harmless things that encoding/csv refuses: spaces around a quoted cell, and an inch mark
// in an unquoted cell, as in Pipe 10". The LazyQuotes option is not used, because it also accepts a quote that is never
// closed, and then merges many rows into one cell.
func normalizeQuotes(row string, separator byte) string {
	if !strings.Contains(row, `"`) {
		return row
	}
	var normalized strings.Builder
	normalized.Grow(len(row))
	for {
		cell, quoted := firstCell(row, separator)
		row = row[len(cell):]
		switch {
		case quoted:
			cell = strings.TrimSpace(cell)
		case strings.Contains(cell, `"`):
			cell = `"` + strings.ReplaceAll(strings.TrimSpace(cell), `"`, `""`) + `"`
		}
		normalized.WriteString(cell)
		if row == "" {
			return normalized.String()
		}
		normalized.WriteByte(separator)
		row = row[1:]
	}
}
