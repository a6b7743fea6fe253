package catalog

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"shop/internal/stock"
)

// Each read function below takes a cell that is not empty, validates it, and stores its value in the row. The checks
// are based on the API's checks of the JSON field. Every error is a *stock.FieldError. Strings are cloned, since a
// substring would keep its whole line in memory.

func invalid(field, why string) error { return &stock.FieldError{Field: field, Why: why} }

var (
	totalsLabel = regexp.MustCompile(`^(?i:(grand |sub)?totals?:?)$`)
	// scientificNumber matches a long number, such as a barcode, that a spreadsheet has saved as 4.00638E+12.
	scientificNumber = regexp.MustCompile(`^\d([.,]\d+[Ee]\+?|[Ee]\+)\d+$`)
)

func readSKU(row *Row, cell string) error {
	row.SKU = strings.Clone(cell)

	refuse := func(why string) error { return invalid("sku", quote(cell)+why) }
	switch {
	case totalsLabel.MatchString(cell):
		return refuse(" looks like a row of totals, and would become a product; delete the row")
	case scientificNumber.MatchString(cell):
		return refuse(" looks like a long number that a spreadsheet has rounded; format the column as text")
	case strings.HasPrefix(cell, `="`):
		return refuse(" is a formula; write the SKU alone")
	}
	return stock.CheckSKU(cell)
}

func readStock(row *Row, cell string) (err error) {
	row.Stock, err = parseWholeNumber("stock", cell, 0)
	return err
}

func readOnHand(row *Row, cell string) (err error) {
	row.OnHand, err = parseWholeNumber("on_hand", cell, 0)
	return err
}

func readShelfVersion(row *Row, cell string) (err error) {
	row.ShelfVersion, err = parseWholeNumber("shelf_version", cell, 1)
	return err
}

func readExpectedOnHand(row *Row, cell string) (err error) {
	row.ExpectedOnHand, err = parseWholeNumber("expected_on_hand", cell, 0)
	return err
}

func readName(row *Row, cell string) error {
	row.Values.Name = strings.Clone(cell)
	return stock.CheckFreeText("name", cell, stock.MaxNameLength)
}

func readLimit(row *Row, cell string) (err error) {
	row.Values.LimitPerCustomer, err = parseWholeNumber("limit_per_customer", cell, 1)
	return err
}

func readGroup(row *Row, cell string) error {
	// These words may mean "no group". As a group's name, they would make unrelated products share one limit.
	if slices.Contains([]string{"null", "none", "n/a", "-"}, strings.ToLower(cell)) {
		return invalid("limit_group", quote(cell)+" could be a group's name, or could mean no group; "+
			"leave the cell empty, or clear the group with PATCH")
	}
	if err := stock.CheckID("limit_group", cell); err != nil {
		return err
	}
	row.Values.LimitGroup = new(strings.Clone(cell))
	return nil
}

func readOnSale(row *Row, cell string) error {
	switch strings.ToLower(cell) {
	case "true", "yes", "y", "1":
		row.Values.OnSale = true
	case "false", "no", "n", "0":
		row.Values.OnSale = false
	default:
		return invalid("on_sale", "must be true or false, not "+quote(cell))
	}
	return nil
}

func readOpensAt(row *Row, cell string) (err error) {
	row.Values.OpensAt, err = parseTime("opens_at", cell)
	return err
}

func readClosesAt(row *Row, cell string) (err error) {
	row.Values.ClosesAt, err = parseTime("closes_at", cell)
	return err
}

var (
	// wholeNumber also matches 12,0 and 12.0000, which is how spreadsheets and databases may export 12.
	wholeNumber = regexp.MustCompile(`^([+-]?\d+)(?:[.,]0+)?$`)
	// ambiguousNumber matches a number such as 12.000, which is twelve in some countries and twelve thousand in others.
	ambiguousNumber = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]000$`)
)

func parseWholeNumber(field, cell string, minimum int64) (*int64, error) {
	match := wholeNumber.FindStringSubmatch(cell)
	if match == nil {
		return nil, invalid(field, "must be a whole number in digits alone, such as 1200, not "+quote(cell))
	}
	if ambiguousNumber.MatchString(cell) {
		return nil, invalid(field, quote(cell)+" could be "+match[1]+" or "+match[1]+"000; write it in digits alone")
	}

	// On overflow ParseInt returns the nearest int64, which the range check refuses.
	n, _ := strconv.ParseInt(match[1], 10, 64)
	return &n, withCellText(stock.CheckNumber(field, n, minimum, stock.MaxStock), cell)
}

// timeWithExportedZone matches a time whose zone is written as strftime, PostgreSQL or Rails writes it:
// "+0100", "+01", " +01:00" or " UTC".
var timeWithExportedZone = regexp.MustCompile(`^(.+:\d\d:[\d.]+) ?(?:UTC|([+-]\d\d):?(\d\d)?)$`)

// parseTime requires a time zone, as the API does, but accepts more ways of writing the zone.
func parseTime(field, cell string) (*time.Time, error) {
	text := cell
	if match := timeWithExportedZone.FindStringSubmatch(cell); match != nil {
		localTime := match[1]
		offsetHours := cmp.Or(match[2], "+00")
		offsetMinutes := cmp.Or(match[3], "00")
		text = localTime + offsetHours + ":" + offsetMinutes
	}
	t, err := stock.ParseTime(field, text)
	return &t, withCellText(err, cell)
}

// withCellText adds the cell's text to an error, since a spreadsheet may display something other than what it saved.
func withCellText(err error, cell string) error {
	if bad, ok := errors.AsType[*stock.FieldError](err); ok {
		bad.Why += "; the cell has " + quote(cell)
	}
	return err
}
