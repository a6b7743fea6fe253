package stock

import (
	"slices"
	"strconv"
	"unicode/utf8"
)

// LookAlikes is a set of new SKUs or limit groups, to be compared with any number of stored names. Two names look alike
// if one may be a copy of the other that was damaged by typing, pasting or a spreadsheet, such as tee-xl for TEE-XL,
// 12345 for 012345, or 2-Jan for 1-2. The zero value is an empty set.
type LookAlikes struct {
	// byInterpretation maps the String of each of a name's interpretations to the name.
	byInterpretation map[string]string
	// byDate has the names that are written as a spreadsheet writes a date.
	byDate map[unorderedDate][]string
}

// Add puts a name in the set and returns "".
// If the name looks like an earlier name in the set, Add returns the earlier name and adds nothing. Unlike CopiesOf,
// Add does not compare names as dates or as truncated numbers.
func (l *LookAlikes) Add(name string) (earlier string) {
	if l.byInterpretation == nil {
		l.byInterpretation = map[string]string{}
		l.byDate = map[unorderedDate][]string{}
	}

	folded := foldName(name)
	candidates := interpretations(folded)
	for _, interp := range candidates {
		if earlier, found := l.byInterpretation[interp.String()]; found {
			return earlier
		}
	}
	for _, interp := range candidates {
		l.byInterpretation[interp.String()] = name
	}

	if d, ok := parseDate(folded); ok && spreadsheetDatePattern.MatchString(folded) {
		l.byDate[d] = append(l.byDate[d], name)
		if d.year != 0 {
			// The original may have had no year, since a spreadsheet adds the current year to a cell such as 1-2.
			d.year = 0
			l.byDate[d] = append(l.byDate[d], name)
		}
	}
	return ""
}

// CopiesOf returns the names in the set that may be a damaged copy of stored.
func (l *LookAlikes) CopiesOf(stored string) (names []string) {
	folded := foldName(stored)
	for _, interp := range interpretations(folded) {
		exact, shortened := interp.String(), interp.truncated().String()
		for _, name := range []string{l.byInterpretation[exact], l.byInterpretation[shortened]} {
			if name != "" && name != stored && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}

	if len(l.byDate) == 0 {
		return names
	}
	if d, ok := parseDate(folded); ok {
		for _, name := range l.byDate[d] {
			// Dates with the same layout, such as 2030-01-02 and 2030-02-01, are different days and not copies.
			if dateLayout(foldName(name)) != dateLayout(folded) {
				names = append(names, name)
			}
		}
	}
	return names
}

// QuoteName quotes a name for a message.
// A name that is not all ASCII is also given with escapes, since look-alikes may print the same.
func QuoteName(name string) string {
	if len(name) == utf8.RuneCountInString(name) {
		return strconv.Quote(name)
	}
	return `"` + name + `" (` + strconv.QuoteToASCII(name) + ")"
}
