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

// Each read function takes a cell that is not empty, checks it as the API checks the JSON field, and stores it in
// the row. Every error is a *stock.Invalid. Text is cloned, since a substring would keep its whole line in memory.

func invalid(field, why string) error { return &stock.Invalid{Field: field, Why: why} }

var (
	totalsLabel   = regexp.MustCompile(`^(?i:(grand |sub)?totals?:?)$`)
	roundedNumber = regexp.MustCompile(`^\d([.,]\d+[Ee]\+?|[Ee]\+)\d+$`)
)

func readSKU(row *Row, cell string) error {
	row.SKU = strings.Clone(cell)

	refuse := func(why string) error { return invalid("sku", quote(cell)+why) }
	switch {
	case totalsLabel.MatchString(cell):
		return refuse(" looks like a row of totals, and would become a product; delete the row")
	case roundedNumber.MatchString(cell):
		return refuse(" looks like a long number that a spreadsheet has rounded; format the column as text")
	case strings.HasPrefix(cell, `="`):
		return refuse(" is a formula; write the SKU alone")
	}
	return stock.CheckSKU(cell)
}

func readStock(row *Row, cell string) (err error) {
	row.Stock, err = parseCount("stock", cell, 0)
	return err
}

func readOnHand(row *Row, cell string) (err error) {
	row.OnHand, err = parseCount("on_hand", cell, 0)
	return err
}

func readShelfVersion(row *Row, cell string) (err error) {
	row.ShelfVersion, err = parseCount("shelf_version", cell, 1)
	return err
}

func readExpectedOnHand(row *Row, cell string) (err error) {
	row.ExpectedOnHand, err = parseCount("expected_on_hand", cell, 0)
	return err
}

func readName(row *Row, cell string) error {
	row.Values.Name = strings.Clone(cell)
	return stock.CheckFreeText("name", cell, stock.MaxName)
}

func readLimit(row *Row, cell string) (err error) {
	row.Values.LimitPerCustomer, err = parseCount("limit_per_customer", cell, 1)
	return err
}

func readGroup(row *Row, cell string) error {
	// These words may mean "no group". As a group's name, they would make unrelated products share one limit.
	if slices.Contains([]string{"null", "none", "n/a", "-"}, strings.ToLower(cell)) {
		return invalid("limit_group", quote(cell)+" could be a group's name or mean none; "+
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
	// Spreadsheets and databases show 12 as 12,0 or 12.0000.
	wholeNumber = regexp.MustCompile(`^([+-]?\d+)(?:[.,]0+)?$`)
	// 12.000 is twelve in some countries, and twelve thousand in others.
	maybeThousands = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]000$`)
)

func parseCount(field, cell string, least int64) (*int64, error) {
	match := wholeNumber.FindStringSubmatch(cell)
	if match == nil {
		return nil, invalid(field, "must be a whole number in digits alone, such as 1200, not "+quote(cell))
	}
	if maybeThousands.MatchString(cell) {
		return nil, invalid(field, quote(cell)+" could be "+match[1]+" or "+match[1]+"000; write it in digits alone")
	}

	// On overflow ParseInt returns the nearest int64, which the range check refuses.
	n, _ := strconv.ParseInt(match[1], 10, 64)
	return &n, withCell(stock.CheckNumber(field, n, least, stock.MaxStock), cell)
}

// exportedZone matches a time that ends as strftime, PostgreSQL or Rails would end it: +0100, +01, " +01:00" or " UTC".
var exportedZone = regexp.MustCompile(`^(.+:\d\d:[\d.]+) ?(?:UTC|([+-]\d\d):?(\d\d)?)$`)

// parseTime requires a time zone, as the API does, but accepts more ways of writing the zone.
func parseTime(field, cell string) (*time.Time, error) {
	text := cell
	if match := exportedZone.FindStringSubmatch(cell); match != nil {
		localTime := match[1]
		offsetHours := cmp.Or(match[2], "+00")
		offsetMinutes := cmp.Or(match[3], "00")
		text = localTime + offsetHours + ":" + offsetMinutes
	}
	t, err := stock.ParseTime(field, text)
	return &t, withCell(err, cell)
}

// withCell adds the cell to an error, since a spreadsheet may show something other than what it saved.
func withCell(err error, cell string) error {
	if bad, ok := errors.AsType[*stock.Invalid](err); ok {
		bad.Why += "; the cell has " + quote(cell)
	}
	return err
}
