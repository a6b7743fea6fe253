package stock

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The longest texts, in characters.
const (
	MaxID   = 128
	MaxName = 512
)

// Invalid says what is wrong with one field of a request, or one cell of a file.
type Invalid struct{ Field, Why string }

func (e *Invalid) Error() string { return e.Field + ": " + e.Why }

// CheckNumber refuses a number outside least to most.
func CheckNumber(field string, n, least, most int64) error {
	if n < least || n > most {
		return &Invalid{field, fmt.Sprintf("must be from %d to %d", least, most)}
	}
	return nil
}

// CheckText is for text that identifies something, and so must be visible.
// It allows the two joiners, which Persian, the Indic scripts and emoji need.
func CheckText(field, text string, most int) error {
	return checkRunes(field, text, most, func(r rune) bool { return unicode.IsGraphic(r) || r == '\u200C' || r == '\u200D' })
}

// CheckFreeText is for text that identifies nothing, and so may have invisible marks.
func CheckFreeText(field, text string, most int) error {
	return checkRunes(field, text, most, func(r rune) bool { return !unicode.IsControl(r) })
}

func checkRunes(field, text string, most int, allowed func(rune) bool) error {
	if !utf8.ValidString(text) {
		return &Invalid{field, "must be UTF-8"}
	}
	if utf8.RuneCountInString(text) > most {
		return &Invalid{field, fmt.Sprintf("must be at most %d characters", most)}
	}
	for _, r := range text {
		if !allowed(r) {
			return &Invalid{field, fmt.Sprintf("must be printable text, but has %U", r)}
		}
	}
	return nil
}

// CheckID checks a customer's id or a limit group.
func CheckID(field, id string) error {
	switch {
	case id == "":
		return &Invalid{field, "is required"}
	case strings.TrimSpace(id) != id:
		return &Invalid{field, "must not begin or end with a space"}
	}
	return CheckText(field, id, MaxID)
}

// CheckSKU is CheckID for a SKU, which also has to stand in a URL.
func CheckSKU(sku string) error {
	if sku == "." || sku == ".." {
		return &Invalid{"sku", "must not be . or .., which cannot stand in a URL"}
	}
	return CheckID("sku", sku)
}

// ParseTime also takes a space for the T, and lower case, as RFC 3339 allows. It keeps the microseconds, as PostgreSQL does.
func ParseTime(field, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1))
	switch t = t.UTC().Truncate(time.Microsecond); {
	case err != nil || t.Year() > 9999:
		return t, &Invalid{field, "must be a time with its zone, as in RFC 3339: 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00"}
	case t.Year() <= 1970: // Go and .NET start at the year 1, spreadsheets at 1899, and Unix and JavaScript at 1970
		return t, &Invalid{field, fmt.Sprintf("the year %d looks like a time that was never set; leave it out, or give a time after 1970", t.Year())}
	}
	return t, nil
}
