package stock

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"
)

// LookAlikes is a set of new SKUs or limit groups, to be compared with any number of stored ones. The zero value is empty.
type LookAlikes struct {
	// byMeaning has the names under the String of each of their meanings.
	byMeaning map[string]string
	// byDate has the names that are written as a spreadsheet writes a date.
	byDate map[date][]string
}

// Add puts a name in the set, unless it looks like one that is there. It then returns that one, and otherwise "".
func (l *LookAlikes) Add(name string) (earlier string) {
	if l.byMeaning == nil {
		l.byMeaning, l.byDate = map[string]string{}, map[date][]string{}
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
		if d.year != 0 { // a spreadsheet adds this year to 1-2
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
			// 2030-01-02 and 2030-02-01 are written alike, so they are two days.
			if layout(fold(name)) != layout(folded) {
				names = append(names, name)
			}
		}
	}
	return names
}

// QuoteName quotes a name for a message. One that is not all ASCII is also given with escapes, since look-alikes may print the same.
func QuoteName(name string) string {
	if escaped := strconv.QuoteToASCII(name); len(name) != utf8.RuneCountInString(name) {
		return `"` + name + `" (` + escaped + ")"
	}
	return strconv.Quote(name)
}

// fold returns the same text for names that differ only by what a keyboard, a paste or a spreadsheet does to them.
// Accents, inner punctuation, and O beside 0 still count, since real catalogues tell products apart by them.
func fold(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		// The acute accent is typed for an apostrophe, and NFKD would make a space of it.
		name = strings.ReplaceAll(undoWindows1252(name), "´", "'")
		name = strings.Map(plainRune, norm.NFKD.String(cases.Fold().String(norm.NFKD.String(name))))
	}
	// A leading apostrophe tells a spreadsheet that a cell is text. Quotes and a full stop come along from a sentence.
	name = strings.TrimRight(strings.TrimLeft(strings.ToLower(name), ` '"`), ` '".,;:`)
	if strings.Contains(name, " ") {
		name = strings.Join(strings.Fields(name), " ")
		name = strings.ReplaceAll(strings.ReplaceAll(name, " -", "-"), "- ", "-")
	}
	for strings.Contains(name, "--") { // autocorrect makes one dash of two hyphens
		name = strings.ReplaceAll(name, "--", "-")
	}
	return name
}

// undoWindows1252 turns cafÃ© back into café: a spreadsheet read UTF-8 as Windows-1252, and saved what it saw.
func undoWindows1252(name string) string {
	if original, err := charmap.Windows1252.NewEncoder().String(name); err == nil && utf8.ValidString(original) {
		return original
	}
	return name
}

// homoglyphs has punctuation, and the Cyrillic and Greek letters that look Latin in either case.
var homoglyphs = map[rune]rune{
	'а': 'a', 'в': 'b', 'с': 'c', 'е': 'e', 'н': 'h', 'і': 'i', 'ј': 'j', 'к': 'k', 'м': 'm', 'о': 'o', 'р': 'p', 'ѕ': 's', 'т': 't', 'х': 'x', 'у': 'y',
	'α': 'a', 'β': 'b', 'ε': 'e', 'η': 'h', 'ι': 'i', 'κ': 'k', 'μ': 'm', 'ν': 'n', 'ο': 'o', 'ρ': 'p', 'τ': 't', 'χ': 'x', 'υ': 'y', 'ζ': 'z',
	'ı': 'i', '×': 'x', 'ー': '-', '⁄': '/', '∕': '/', '‘': '\'', '’': '\'', 'ʼ': '\'', '′': '\'', '“': '"', '”': '"', '„': '"',
	'\u066b': '.', '\u066c': ',', // the Arabic decimal and thousands separators
}

// plainRune returns the ASCII character that r looks like, -1 if r cannot be seen, or else r.
func plainRune(r rune) rune {
	const dotAbove = '\u0307' // left over from the Turkish İ
	switch {
	case r < utf8.RuneSelf:
		return r
	case r == dotAbove || unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
		return -1
	case unicode.IsSpace(r):
		return ' '
	case unicode.Is(unicode.Dash, r):
		return '-'
	case unicode.IsDigit(r): // Unicode keeps each script's digits together, from 0 to 9
		zero := r
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		return '0' + (r-zero)%10
	}
	return cmp.Or(homoglyphs[r], r)
}

// A date has its day and month in rising order, since countries differ on which comes first. The year is 0 if there is none.
type date struct{ low, high, year int }

var (
	// typedDate is what a spreadsheet may take for a date, such as 1-2, 3/4/25 or sept2.
	typedDate = regexp.MustCompile(`^(\d{4}|\d\d?|[a-z]{3,9})(?:[-/.] ?| )?(\d{4}|\d\d?|[a-z]{3,9})(?:[-/. ](\d{4}|\d\d?))?(?: 0?0:00(?::00)?)?$`)
	// savedDate is how it then writes the cell, such as 2-jan, mar-01, 1/2/2030 or 2030-01-02.
	savedDate = regexp.MustCompile(`^(\d\d?(-|\. ?| )[a-z]{3}(-\d\d)?|[a-z]{3}[-. ]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[-/]\d\d?[-/]\d\d?)( .+)?$`)
	digits    = regexp.MustCompile(`\d+`)
	letters   = regexp.MustCompile(`[a-z]+`)
)

func readDate(folded string) (d date, ok bool) {
	match := typedDate.FindStringSubmatch(folded)
	if match == nil || digits.FindString(folded) == folded {
		return d, false
	}
	first, second, year := datePart(match[1]), datePart(match[2]), datePart(match[3])
	if len(match[1]) == len("2030") && first > 31 && year != 0 {
		first, year = year, first
	}
	d = date{low: min(first, second), high: max(first, second) % 100}
	if match[3] != "" {
		d.year = 2000 + year%100
	}
	return d, d.low >= 1 && d.low <= 12
}

// datePart returns a number, or that of a month in English. Anything else is 0.
func datePart(part string) int {
	for month := time.January; month <= time.December && len(part) >= len("jan"); month++ {
		if strings.HasPrefix(strings.ToLower(month.String()), part) {
			return int(month)
		}
	}
	n, _ := strconv.Atoi(part)
	return n
}

// layout is a date without its values: d-mmm for 2-jan, and yyyy-d-d for 2030-01-02.
func layout(folded string) string {
	return digits.ReplaceAllStringFunc(letters.ReplaceAllString(folded, "mmm"), func(number string) string {
		if len(number) == len("yyyy") {
			return "yyyy"
		}
		return "d"
	})
}
