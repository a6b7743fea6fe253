package stock

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A date stores the smaller of its day and month in low, and the larger in high,
// since countries differ on which comes first.
// The year is 0 if there is none.
type date struct{ low, high, year int }

var (
	// typedDate matches what a spreadsheet may take for a date, such as 1-2, 3/4/25 or sept2.
	typedDate = regexp.MustCompile(`^(\d{4}|\d\d?|[a-z]{3,9})` + // the first part
		`(?:[-/.] ?| )?(\d{4}|\d\d?|[a-z]{3,9})` + // the second part
		`(?:[-/. ](\d{4}|\d\d?))?` + // an optional third part
		`(?: 0?0:00(?::00)?)?$`) // an optional time of midnight

	// savedDate matches how a spreadsheet writes a cell that it took for a date.
	savedDate = regexp.MustCompile(`^(\d\d?(-|\. ?| )[a-z]{3}(-\d\d)?` + // 2-jan
		`|[a-z]{3}[-. ]\d\d` + // mar-01
		`|\d\d?[-/.]\d\d?[-/.]\d{4}` + // 1/2/2030
		`|\d\d?/\d\d?/\d\d` + // 1/2/30
		`|\d{4}[-/]\d\d?[-/]\d\d?)` + // 2030-01-02
		`( .+)?$`) // an optional time

	digits  = regexp.MustCompile(`\d+`)
	letters = regexp.MustCompile(`[a-z]+`)
)

// readDate reports whether a spreadsheet may take a folded name for a date, and returns that date.
func readDate(folded string) (d date, ok bool) {
	match := typedDate.FindStringSubmatch(folded)
	if match == nil || digits.FindString(folded) == folded { // Digits alone are a number.
		return date{}, false
	}

	first, second, year := datePart(match[1]), datePart(match[2]), datePart(match[3])
	yearComesFirst := len(match[1]) == len("2030") && first > 31 && year != 0
	if yearComesFirst {
		first, year = year, first
	}

	// The higher part may be a year, as in 10-2045, of which a spreadsheet shows two digits.
	d = date{low: min(first, second), high: max(first, second) % 100}
	if match[3] != "" {
		d.year = 2000 + year%100
	}
	return d, d.low >= 1 && d.low <= 12
}

// datePart returns the value of a number, or the number of a month that is named in English. Anything else is 0.
func datePart(part string) int {
	for month := time.January; month <= time.December && len(part) >= len("jan"); month++ {
		if strings.HasPrefix(strings.ToLower(month.String()), part) {
			return int(month)
		}
	}
	n, _ := strconv.Atoi(part)
	return n
}

// layout returns the form of a date without its values: d-mmm for 2-jan, and yyyy-d-d for 2030-01-02.
func layout(folded string) string {
	withoutMonth := letters.ReplaceAllString(folded, "mmm")
	return digits.ReplaceAllStringFunc(withoutMonth, func(number string) string {
		if len(number) == len("yyyy") {
			return "yyyy"
		}
		return "d"
	})
}
