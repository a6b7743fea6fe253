package stock

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// Terms are the fields of a product that can be edited. Times are in UTC.
type Terms struct {
	Name string `json:"name"`
	// LimitPerCustomer is nil if there is none. It counts the units of the whole LimitGroup, if there is one.
	LimitPerCustomer *int64     `json:"limit_per_customer"`
	OnSale           bool       `json:"on_sale"`
	OpensAt          *time.Time `json:"opens_at"`
	ClosesAt         *time.Time `json:"closes_at"`
	LimitGroup       *string    `json:"limit_group"`
}

// DefaultTerms are those of a new product.
var DefaultTerms = Terms{OnSale: true}

// Check returns an *Invalid for the first term that is not allowed.
func (t Terms) Check() error {
	err := CheckFreeText("name", t.Name, MaxName)
	if t.LimitPerCustomer != nil {
		err = cmp.Or(err, CheckNumber("limit_per_customer", *t.LimitPerCustomer, 1, MaxStock))
	}
	switch {
	case err != nil:
		return err
	case t.OpensAt != nil && t.ClosesAt != nil && !t.OpensAt.Before(*t.ClosesAt):
		return &Invalid{"closes_at", "must be after opens_at"}
	case t.LimitGroup == nil:
		return nil
	case *t.LimitGroup == "":
		return &Invalid{"limit_group", "must not be empty; null means none"}
	}
	return CheckID("limit_group", *t.LimitGroup)
}

// Equal compares values, where == would compare pointers.
func (t Terms) Equal(other Terms) bool { return reflect.DeepEqual(t, other) }

// OffSale says why nothing may be sold at a time, or returns "".
func (t Terms) OffSale(now time.Time) string {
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
	// Fields has the JSON names of the terms to change, and Values what they become.
	Fields []string
	Values Terms
}

// Apply returns t as the patch leaves it.
func (p Patch) Apply(t Terms) Terms {
	from, to := reflect.ValueOf(&p.Values).Elem(), reflect.ValueOf(&t).Elem()
	for i := range to.NumField() {
		if slices.Contains(p.Fields, to.Type().Field(i).Tag.Get("json")) {
			to.Field(i).Set(from.Field(i))
		}
	}
	return t
}

// String is the same for equal patches. It goes into stored fingerprints, so it leaves out unset terms, as any that is added later will be.
func (p Patch) String() string {
	values, _ := json.Marshal(p.Values, json.OmitZeroStructFields(true)) // checked terms always marshal
	return fmt.Sprint(slices.Sorted(slices.Values(p.Fields)), string(values))
}
