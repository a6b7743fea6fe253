package stock

import (
	"slices"
	"strconv"
	"unicode/utf8"
)

// LookAlikes is a set of new SKUs or limit groups, to be compared with any number of stored names.
// Two names look alike if either name may be a copy that a keyboard, a paste or a spreadsheet has damaged.
// The zero value is an empty set.
type LookAlikes struct {
	// byMeaning maps the String of each of a name's meanings to the name.
	byMeaning map[string]string
	// byDate has the names that are written as a spreadsheet writes a date.
	byDate map[date][]string
}

// Add puts a name in the set and returns "".
// If the name looks like an earlier name in the set, Add returns the earlier name and adds nothing.
func (l *LookAlikes) Add(name string) (earlier string) {
	if l.byMeaning == nil {
		l.byMeaning = map[string]string{}
		l.byDate = map[date][]string{}
	}

	folded := fold(name)
	all := meanings(folded)
	for _, m := range all {
		if earlier, found := l.byMeaning[m.String()]; found {
			return earlier
		}
	}
	for _, m := range all {
		l.byMeaning[m.String()] = name
	}

	if d, ok := readDate(folded); ok && savedDate.MatchString(folded) {
		l.byDate[d] = append(l.byDate[d], name)
		if d.year != 0 {
			// The original may have had no year, since a spreadsheet adds the current year to a cell such as 1-2.
			d.year = 0
			l.byDate[d] = append(l.byDate[d], name)
		}
	}
	return ""
}

// Of returns the names in the set that may be a damaged copy of stored.
func (l *LookAlikes) Of(stored string) (names []string) {
	folded := fold(stored)
	for _, m := range meanings(folded) {
		for _, name := range []string{l.byMeaning[m.String()], l.byMeaning[m.rounded().String()]} {
			if name != "" && name != stored && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}

	if len(l.byDate) == 0 {
		return names
	}
	if d, ok := readDate(folded); ok {
		for _, name := range l.byDate[d] {
			// Dates with the same layout, such as 2030-01-02 and 2030-02-01, are different days and not copies.
			if layout(fold(name)) != layout(folded) {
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
