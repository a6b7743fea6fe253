package api

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"shop/internal/catalog"
	"shop/internal/sheet"
)

// quote shows a short piece of a cell.
func quote(cell string) string { return strconv.Quote(shorten(cell)) }

func shorten(cell string) string {
	if short := fmt.Sprintf("%.40s", cell); short != cell {
		return strings.ToValidUTF8(short, "?") + "…"
	}
	return strings.ToValidUTF8(cell, "?")
}

// columnName takes "Limit per customer" for limit_per_customer.
func columnName(cell string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(shorten(cell)), func(r rune) bool { return unicode.IsSpace(r) || r == '-' }), "_")
}

// formUpload matches the start of multipart/form-data, whose first lines would pass for titles above the header.
var formUpload = regexp.MustCompile(`^--\S{1,70}\r\n(?i:content-)`)

// parseProducts returns the rows that are sound, and what is wrong with the others.
func parseProducts(file []byte) (rows []*catalog.Row, faults *catalog.Faults, err error) {
	faults = &catalog.Faults{}
	if formUpload.Match(file) {
		faults.Add(1, "", "this is a form with a file in it; send the CSV itself as the body, as curl --data-binary @products.csv does")
		return nil, faults, nil
	}
	reader, header, ok := sheet.Open(file, func(cell string) bool { return columnName(cell) == "sku" })
	if !ok {
		faults.Add(1, "sku", whyNoHeader(file))
		return nil, faults, nil
	}
	names := readHeader(header, faults)
	earlier := earlierRows{bySKU: map[string]int{}, byGroup: map[string]*catalog.Row{}}
	for count := 1; ; count++ {
		cells, ok := reader.Next()
		if !ok {
			return rows, faults, nil
		}
		if count > maxRows {
			return nil, nil, errTooManyRows
		}
		before := faults.Count
		row := readRow(cells, header, names, faults)
		earlier.compare(row, faults)
		// Under a faulty header a row may lack cells that it was meant to have.
		if faults.Count == before && (before == 0 || faults.First[0].Row > header.Number) {
			rows = append(rows, row)
		}
	}
}

// earlierRows has the first row of each SKU, and of each limit group however it is spelt.
type earlierRows struct {
	bySKU   map[string]int
	byGroup map[string]*catalog.Row
}

// compare notes where the row clashes with an earlier one, and remembers it.
func (e earlierRows) compare(row *catalog.Row, faults *catalog.Faults) {
	if first, repeated := e.bySKU[row.SKU]; repeated {
		faults.Add(row.Number, "sku", fmt.Sprintf("%s is in row %d too", quote(row.SKU), first))
	} else if row.SKU != "" {
		e.bySKU[row.SKU] = row.Number
	}
	if row.LimitGroup == nil {
		return
	}
	// "Runner" among the sizes of "runner" would be a second group, and double a customer's limit.
	folded := strings.ToLower(norm.NFKC.String(*row.LimitGroup))
	if first := e.byGroup[folded]; first == nil {
		e.byGroup[folded] = row
	} else if *first.LimitGroup != *row.LimitGroup {
		faults.Add(row.Number, "limit_group", fmt.Sprintf("%s would be another group than %s in row %d; spell them alike, or give them clearly different names",
			quote(*row.LimitGroup), quote(*first.LimitGroup), first.Number))
	}
}

func whyNoHeader(file []byte) string {
	switch {
	case len(bytes.TrimSpace(file)) == 0:
		return "the file is empty; send CSV as the body, as curl --data-binary @products.csv does"
	case bytes.HasPrefix(file, []byte("PK\x03\x04")):
		return "this is a workbook or an archive; save the sheet as CSV UTF-8"
	}
	return "the file must be CSV in UTF-8, and begin with a header that has the column sku"
}

// readHeader returns the name of each column. That of a faulty one is not in columns.
func readHeader(header sheet.Row, faults *catalog.Faults) []string {
	if header.Err != nil {
		faults.Add(header.Number, "", header.Err.Error())
	}
	names := make([]string, len(header.Cells))
	for i, cell := range header.Cells {
		name := columnName(cell)
		switch {
		case cell == "":
		case columns[name] == nil:
			faults.Add(header.Number, shorten(cell), "unknown column; the columns are "+columnList)
		case slices.Contains(names, name):
			faults.Add(header.Number, name, "the header has this column twice")
		default:
			names[i] = name
		}
	}
	return names
}

func readRow(cells, header sheet.Row, names []string, faults *catalog.Faults) *catalog.Row {
	row := &catalog.Row{Number: cells.Number}
	switch {
	case cells.Err != nil:
		name := ""
		if faulty := len(cells.Cells); faulty < len(names) {
			name = names[faulty]
		}
		faults.Add(row.Number, name, cells.Err.Error())
		return row
	case cells.Width > header.Width: // even if the last are empty: 1,200 without quotes moves the later cells along
		faults.Add(row.Number, "", fmt.Sprintf("has %d cells, but the header has %d; write numbers in digits alone, and put quotes round text that has the separator", cells.Width, header.Width))
		return row
	}
	for i, cell := range cells.Cells[:min(len(cells.Cells), len(names))] {
		switch name := names[i]; {
		case cell == "":
		case header.Cells[i] == "":
			faults.Add(row.Number, "", fmt.Sprintf("cell %d has %s, but its column has no name in the header", i+1, quote(cell)))
		case name == "":
		case !utf8.ValidString(cell):
			faults.Add(row.Number, name, "is not UTF-8; save the file as CSV UTF-8")
		case failedFormula.MatchString(cell):
			faults.Add(row.Number, name, quote(cell)+" is a spreadsheet's error; mend the formula, or empty the cell")
		default:
			if err := columns[name](row, cell); err != nil {
				faults.Add(row.Number, name, strings.TrimPrefix(err.Error(), name+": "))
			}
		}
	}
	if i := slices.Index(names, "sku"); i >= len(cells.Cells) || cells.Cells[i] == "" {
		faults.Add(row.Number, "sku", "is required")
	}
	return row
}
