package stock

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// MaxIDLength and MaxNameLength are the maximum lengths of an identifier and of a product's name, in characters.
const (
	MaxIDLength   = 128
	MaxNameLength = 512
)

// A FieldError says what is wrong with one field of a request, or one cell of a file.
type FieldError struct{ Field, Why string }

func (e *FieldError) Error() string { return e.Field + ": " + e.Why }

// CheckNumber returns an error unless n is from least to most, inclusive.
func CheckNumber(field string, n, least, most int64) error {
	if n < least || n > most {
		return &FieldError{field, fmt.Sprintf("must be from %d to %d", least, most)}
	}
	return nil
}

// CheckVisibleText checks the length of a text that identifies something, and that all its characters are visible or
// are spaces. It allows the zero-width joiner and non-joiner, which Persian, the Indic scripts and emoji need.
func CheckVisibleText(field, text string, maxLength int) error {
	return checkRunes(field, text, maxLength, func(r rune) bool {
		return unicode.IsGraphic(r) || r == '\u200C' || r == '\u200D'
	})
}

// CheckFreeText checks the length of a descriptive text, such as a name, and that it has no control characters. It
// allows invisible characters, such as direction marks.
func CheckFreeText(field, text string, maxLength int) error {
	return checkRunes(field, text, maxLength, func(r rune) bool { return !unicode.IsControl(r) })
}

func checkRunes(field, text string, maxLength int, allowed func(rune) bool) error {
	if !utf8.ValidString(text) {
		return &FieldError{field, "must be UTF-8"}
	}
	if utf8.RuneCountInString(text) > maxLength {
		return &FieldError{field, fmt.Sprintf("must be at most %d characters", maxLength)}
	}
	for _, r := range text {
		if !allowed(r) {
			return &FieldError{field, fmt.Sprintf("must be printable text, but has %U", r)}
		}
	}
	return nil
}

// CheckID checks a customer's id or a limit group.
func CheckID(field, id string) error {
	switch {
	case id == "":
		return &FieldError{field, "is required"}
	case strings.TrimSpace(id) != id:
		return &FieldError{field, "must not begin or end with a space"}
	}
	return CheckVisibleText(field, id, MaxIDLength)
}

// CheckSKU is CheckID for a SKU, which also has to be usable in a URL.
func CheckSKU(sku string) error {
	if sku == "." || sku == ".." {
		return &FieldError{"sku", "must not be . or .., which cannot be used in a URL path"}
	}
	return CheckID("sku", sku)
}

// ParseTime parses a time in RFC 3339, which also allows lower case, and a space for the T.
// The result is in UTC, and is truncated to the microseconds that PostgreSQL stores. ParseTime refuses a year before
// 1971 or after 9999.
func ParseTime(field, text string) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	text = strings.Replace(text, " ", "T", 1)
	t, err := time.Parse(time.RFC3339, text)
	t = t.UTC().Truncate(time.Microsecond)

	if err != nil || t.Year() > 9999 {
		const why = "must be a time with its zone, as in RFC 3339: 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00"
		return t, &FieldError{field, why}
	}
	// An unset time is in the year 1 in Go and .NET, in 1899 in spreadsheets, and in 1970 in Unix and JavaScript.
	if t.Year() <= 1970 {
		why := fmt.Sprintf("the year %d looks like a time that was never set; "+
			"leave it out, or give a time after 1970", t.Year())
		return t, &FieldError{field, why}
	}
	return t, nil
}
