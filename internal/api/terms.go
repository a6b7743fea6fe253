package api

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"shop/internal/stock"
)

// A field tells a member that is null from one that is left out.
type field[T any] struct {
	given bool
	value *T
}

func (f *field[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	f.given = true
	return json.UnmarshalDecode(decoder, &f.value)
}

// or returns the value, or the default after a null.
func (f field[T]) or(fallback T) T { return *cmp.Or(f.value, &fallback) }

// termsFields are those of a product that can be edited. A null restores the default.
type termsFields struct {
	Name       field[string] `json:"name"`
	Limit      field[int64]  `json:"limit_per_customer"`
	LimitGroup field[string] `json:"limit_group"`
	OnSale     field[bool]   `json:"on_sale"`
	OpensAt    field[string] `json:"opens_at"`
	ClosesAt   field[string] `json:"closes_at"`
}

// parse returns a function that sets the fields which were given.
func (f termsFields) parse() (func(*stock.Terms), error) {
	opens, opensErr := parseTime("opens_at", f.OpensAt.value)
	closes, closesErr := parseTime("closes_at", f.ClosesAt.value)
	err := cmp.Or(checkText("name", f.Name.or(""), maxName, prose), checkOptionalNumber("limit_per_customer", f.Limit.value, 1, stock.MaxStock), opensErr, closesErr)
	if group := f.LimitGroup.value; group != nil && *group == "" {
		err = cmp.Or(err, invalid("limit_group", "must not be empty; null means none"))
	} else if group != nil {
		err = cmp.Or(err, checkID("limit_group", *group))
	}
	return func(t *stock.Terms) {
		setIf(f.Name.given, &t.Name, f.Name.or(""))
		setIf(f.Limit.given, &t.LimitPerCustomer, f.Limit.value)
		setIf(f.LimitGroup.given, &t.LimitGroup, f.LimitGroup.value)
		setIf(f.OnSale.given, &t.OnSale, f.OnSale.or(true))
		setIf(f.OpensAt.given, &t.OpensAt, opens)
		setIf(f.ClosesAt.given, &t.ClosesAt, closes)
	}, err
}

func setIf[T any](given bool, target *T, value T) {
	if given {
		*target = value
	}
}

// parseTime also takes a space for the T, and lower case, as RFC 3339 allows. It keeps the microseconds, as PostgreSQL does.
func parseTime(field string, text *string) (parsed *time.Time, err error) {
	if text == nil {
		return parsed, nil
	}
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(strings.TrimSpace(*text)), " ", "T", 1))
	if t = t.UTC().Truncate(time.Microsecond); err != nil || t.Year() < 1 || t.Year() > 9999 {
		return nil, invalid(field, "must be a time with its zone, as in RFC 3339: 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00")
	}
	return &t, nil
}
