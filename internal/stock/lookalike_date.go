package stock

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// An unorderedDate is a date that does not distinguish the day from the month, since countries differ on which comes
// first. low is the smaller of the two numbers, and high is the last two digits of the larger. year is 0 if the date
// has none.
type unorderedDate struct{ low, high, year int }

var (
	// dateLikePattern matches what a spreadsheet may take for a date, such as 1-2, 3/4/25 or sept2.
	dateLikePattern = regexp.MustCompile(`^(\d{4}|\d\d?|[a-z]{3,9})` + // the first part
		`(?:[-/.] ?| )?(\d{4}|\d\d?|[a-z]{3,9})` + // the second part
		`(?:[-/. ](\d{4}|\d\d?))?` + // an optional third part
		`(?: 0?0:00(?::00)?)?$`) // an optional time of midnight

	// spreadsheetDatePattern matches how a spreadsheet writes a cell that it took for a date.
	spreadsheetDatePattern = regexp.MustCompile(`^(\d\d?(-|\. ?| )[a-z]{3}(-\d\d)?` + // 2-jan
		`|[a-z]{3}[-. ]\d\d` + // mar-01
		`|\d\d?[-/.]\d\d?[-/.]\d{4}` + // 1/2/2030
		`|\d\d?/\d\d?/\d\d` + // 1/2/30
		`|\d{4}[-/]\d\d?[-/]\d\d?)` + // 2030-01-02
		`( .+)?$`) // an optional time

	digitRun  = regexp.MustCompile(`\d+`)
	letterRun = regexp.MustCompile(`[a-z]+`)
)

// parseDate reports whether a spreadsheet may take a folded name for a date, and returns that date.
func parseDate(folded string) (d unorderedDate, ok bool) {
	match := dateLikePattern.FindStringSubmatch(folded)
	if match == nil || digitRun.FindString(folded) == folded { // Digits alone are a number.
		return unorderedDate{}, false
	}

	first, second, year := parseDatePart(match[1]), parseDatePart(match[2]), parseDatePart(match[3])
	yearComesFirst := len(match[1]) == len("2030") && first > 31 && year != 0
	if yearComesFirst {
		first, year = year, first
	}

	// The higher part may be a year, as in 10-2045, of which a spreadsheet shows two digits.
	d = unorderedDate{low: min(first, second), high: max(first, second) % 100}
	if match[3] != "" {
		d.year = 2000 + year%100
	}
	return d, d.low >= 1 && d.low <= 12
}

// parseDatePart returns the value of a number, or the number of a month that is named in English. Anything else is 0.
func parseDatePart(part string) int {
	for month := time.January; month <= time.December && len(part) >= len("jan"); month++ {
		if strings.HasPrefix(strings.ToLower(month.String()), part) {
			return int(month)
		}
	}
	n, _ := strconv.Atoi(part)
	return n
}

// dateLayout returns the form of a date without its values: d-mmm for 2-jan, and yyyy-d-d for 2030-01-02.
func dateLayout(folded string) string {
	withoutMonth := letterRun.ReplaceAllString(folded, "mmm")
	return digitRun.ReplaceAllStringFunc(withoutMonth, func(number string) string {
		if len(number) == len("yyyy") {
			return "yyyy"
		}
		return "d"
	})
}
