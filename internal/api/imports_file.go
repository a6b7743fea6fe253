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

	"shop/internal/catalog"
	"shop/internal/sheet"
	"shop/internal/stock"
)

// columns has a function for each column of an import, which checks a cell that is not empty and puts it in its row.
// The checks are those of the JSON fields, and like them begin their errors with the field's name.
var columns = map[string]func(row *catalog.Row, cell string) error{
	"sku": func(row *catalog.Row, cell string) error {
		switch row.SKU = cell; {
		case total.MatchString(cell):
			return invalid("sku", quote(cell)+" looks like a row of totals, and would become a product; delete the row")
		case roundedNumber.MatchString(cell):
			return invalid("sku", quote(cell)+" looks like a long number that a spreadsheet has rounded; format the column as text")
		}
		return checkSKU(cell)
	},
	"stock": func(row *catalog.Row, cell string) (err error) {
		row.Stock, err = parseCount("stock", cell, 0)
		return err
	},
	"name": func(row *catalog.Row, cell string) error {
		row.Name = &cell
		return checkText("name", cell, maxName, prose)
	},
	"limit_per_customer": func(row *catalog.Row, cell string) (err error) {
		row.LimitPerCustomer, err = parseCount("limit_per_customer", cell, 1)
		return err
	},
	"limit_group": func(row *catalog.Row, cell string) error {
		// Taken for a name, it would put unrelated products under one limit.
		if row.LimitGroup = &cell; slices.Contains([]string{"null", "none", "n/a", "#n/a", "-"}, strings.ToLower(cell)) {
			return invalid("limit_group", quote(cell)+" could be a group's name or mean none; leave the cell empty, or clear the group with PATCH")
		}
		return checkID("limit_group", cell)
	},
	"on_sale": func(row *catalog.Row, cell string) error {
		onSale, ok := switches[strings.ToLower(cell)]
		if row.OnSale = &onSale; !ok {
			return invalid("on_sale", "must be true or false, not "+quote(cell))
		}
		return nil
	},
	"opens_at": func(row *catalog.Row, cell string) (err error) {
		row.OpensAt, err = parseTime("opens_at", &cell)
		return err
	},
	"closes_at": func(row *catalog.Row, cell string) (err error) {
		row.ClosesAt, err = parseTime("closes_at", &cell)
		return err
	},
}

const columnList = "sku, stock, name, limit_per_customer, limit_group, on_sale, opens_at and closes_at"

var (
	switches      = map[string]bool{"true": true, "yes": true, "y": true, "1": true, "false": false, "no": false, "n": false, "0": false}
	total         = regexp.MustCompile(`^(?i:(grand |sub)?totals?:?)$`)
	roundedNumber = regexp.MustCompile(`^\d[.,]\d+E\+\d+$`)
	// A spreadsheet may show 12 as 12.00 or 12,0. With three zeros it could be twelve thousand.
	wholeNumber = regexp.MustCompile(`^([+-]?\d+)(?:[.,]00?)?$`)
)

func parseCount(field, cell string, least int64) (*int64, error) {
	match := wholeNumber.FindStringSubmatch(cell)
	if match == nil {
		return nil, invalid(field, "must be a whole number in digits alone, such as 1200, not "+quote(cell))
	}
	n, _ := strconv.ParseInt(match[1], 10, 64) // one that is too long comes out past the range
	return &n, checkNumber(field, &n, least, stock.MaxStock)
}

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

// parseProducts returns the rows that are sound, and what is wrong with the others.
func parseProducts(file []byte) (rows []*catalog.Row, faults *catalog.Faults, err error) {
	faults = &catalog.Faults{}
	reader, header, ok := sheet.Open(file, func(cell string) bool { return columnName(cell) == "sku" })
	if !ok {
		faults.Add(1, "sku", whyNoHeader(file))
		return nil, faults, nil
	}
	names := readHeader(header, faults)
	firstRows := map[string]int{}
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
		if first, repeated := firstRows[row.SKU]; repeated {
			faults.Add(row.Number, "sku", fmt.Sprintf("%s is in row %d too", quote(row.SKU), first))
		} else if row.SKU != "" {
			firstRows[row.SKU] = row.Number
		}
		// Under a faulty header a row may lack cells that it was meant to have.
		if faults.Count == before && (before == 0 || faults.First[0].Row > header.Number) {
			rows = append(rows, row)
		}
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
