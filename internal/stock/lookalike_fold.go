package stock

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"
)

// foldName normalizes a name, so that names that differ only by damage from typing, pasting or a spreadsheet become
// equal. It keeps accents, inner punctuation, and the difference between O and 0, since real catalogues use those to
// distinguish products.
func foldName(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		// The acute accent is typed for an apostrophe, and NFKD would turn the accent into a space.
		name = strings.ReplaceAll(undoWindows1252(name), "´", "'")
		name = norm.NFKD.String(name)
		name = cases.Fold().String(name)
		name = norm.NFKD.String(name) // Case folding does not preserve the normal form.
		name = strings.Map(foldRune, name)
	}
	name = strings.ToLower(name)

	// A leading apostrophe tells a spreadsheet that a cell is text.
	// Quotes and trailing punctuation are copied along with a name from a sentence.
	name = strings.TrimLeft(name, ` '"`)
	name = strings.TrimRight(name, ` '".,;:`)

	if strings.Contains(name, " ") {
		name = strings.Join(strings.Fields(name), " ")
		name = strings.ReplaceAll(name, " -", "-")
		name = strings.ReplaceAll(name, "- ", "-")
	}
	for strings.Contains(name, "--") { // Autocorrect turns two hyphens into one dash.
		name = strings.ReplaceAll(name, "--", "-")
	}
	return name
}

// undoWindows1252 turns cafÃ© back into café.
// Such damage occurs when a spreadsheet reads UTF-8 as Windows-1252 and saves the result.
func undoWindows1252(name string) string {
	original, err := charmap.Windows1252.NewEncoder().String(name)
	if err == nil && utf8.ValidString(original) {
		return original
	}
	return name
}

// homoglyphs maps characters to the ASCII characters that they look like.
// It has punctuation, and the Cyrillic and Greek letters that look Latin in upper or lower case.
var homoglyphs = map[rune]rune{
	'а': 'a', 'в': 'b', 'с': 'c', 'е': 'e', 'н': 'h', 'і': 'i', 'ј': 'j', 'к': 'k',
	'м': 'm', 'о': 'o', 'р': 'p', 'ѕ': 's', 'т': 't', 'х': 'x', 'у': 'y',
	'α': 'a', 'β': 'b', 'ε': 'e', 'η': 'h', 'ι': 'i', 'κ': 'k', 'μ': 'm', 'ν': 'n',
	'ο': 'o', 'ρ': 'p', 'τ': 't', 'χ': 'x', 'υ': 'y', 'ζ': 'z',
	'ı': 'i', '×': 'x', 'ー': '-', '⁄': '/', '∕': '/', '‘': '\'', '’': '\'', 'ʼ': '\'',
	'′': '\'', '“': '"', '”': '"', '„': '"',
	'\u066b': '.', '\u066c': ',', // the Arabic decimal and thousands separators
}

// foldRune returns the ASCII character that r looks like, or r if there is none.
// For an invisible character it returns -1, which makes strings.Map drop the character.
func foldRune(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
		return r
	case isInvisible(r):
		return -1
	case unicode.IsSpace(r):
		return ' '
	case unicode.Is(unicode.Dash, r):
		return '-'
	case unicode.IsDigit(r): // Each script's digits are consecutive code points, from 0 to 9.
		zero := r
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		return '0' + (r-zero)%10
	}
	if plain, found := homoglyphs[r]; found {
		return plain
	}
	return r
}

func isInvisible(r rune) bool {
	const dotAbove = '\u0307' // Folding the Turkish İ leaves this mark behind.
	return r == dotAbove ||
		unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
