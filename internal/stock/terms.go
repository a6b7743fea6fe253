package stock

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// Terms are the fields of a product that can be edited. Times are in UTC.
type Terms struct {
	Name string `json:"name"`
	// LimitPerCustomer is nil for no limit. If the product has a LimitGroup, the limit counts the whole group's units.
	LimitPerCustomer *int64 `json:"limit_per_customer"`
	// The product can be sold only if OnSale is true, from OpensAt until just before ClosesAt. A nil time sets no
	// bound.
	OnSale   bool       `json:"on_sale"`
	OpensAt  *time.Time `json:"opens_at"`
	ClosesAt *time.Time `json:"closes_at"`
	// LimitGroup is nil if the product is in no limit group.
	LimitGroup *string `json:"limit_group"`
}

// DefaultTerms are the terms of a new product.
var DefaultTerms = Terms{OnSale: true}

// Check returns a *FieldError for the first term that is not allowed.
func (t Terms) Check() error {
	if err := CheckFreeText("name", t.Name, MaxNameLength); err != nil {
		return err
	}
	if t.LimitPerCustomer != nil {
		if err := CheckNumber("limit_per_customer", *t.LimitPerCustomer, 1, MaxStock); err != nil {
			return err
		}
	}
	if t.OpensAt != nil && t.ClosesAt != nil && !t.OpensAt.Before(*t.ClosesAt) {
		return &FieldError{"closes_at", "must be after opens_at"}
	}

	if t.LimitGroup == nil {
		return nil
	}
	if *t.LimitGroup == "" {
		return &FieldError{"limit_group", "must not be empty; null means none"}
	}
	return CheckID("limit_group", *t.LimitGroup)
}

// Equal reports whether the terms have the same values. The operator == would compare their pointers.
func (t Terms) Equal(other Terms) bool { return reflect.DeepEqual(t, other) }

// OffSaleReason returns why the terms allow no sale at the given time, or "" if they allow one.
func (t Terms) OffSaleReason(now time.Time) string {
	switch {
	case !t.OnSale:
		return "is not on sale"
	case t.OpensAt != nil && now.Before(*t.OpensAt):
		return "goes on sale at " + t.OpensAt.Format(time.RFC3339Nano)
	case t.ClosesAt != nil && !now.Before(*t.ClosesAt):
		return "went off sale at " + t.ClosesAt.Format(time.RFC3339Nano)
	}
	return ""
}

// A Patch is a change of some terms.
type Patch struct {
	// Fields has the JSON names of the terms to change. Values has the new values of those terms.
	Fields []string
	Values Terms
}

// Apply returns t with the patch applied.
func (p Patch) Apply(t Terms) Terms {
	from := reflect.ValueOf(&p.Values).Elem()
	to := reflect.ValueOf(&t).Elem()
	for i := range to.NumField() {
		jsonName := to.Type().Field(i).Tag.Get("json")
		if slices.Contains(p.Fields, jsonName) {
			to.Field(i).Set(from.Field(i))
		}
	}
	return t
}

// String returns a canonical text of the patch, which goes into stored request hashes. Zero values are left out, so
// that adding a field to Terms does not change those hashes.
func (p Patch) String() string {
	values, _ := json.Marshal(p.Values, json.OmitZeroStructFields(true)) // checked terms always marshal
	return fmt.Sprint(slices.Sorted(slices.Values(p.Fields)), string(values))
}
