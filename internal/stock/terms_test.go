package stock

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestTermsThatAreNotAllowedNameTheirField(t *testing.T) {
	for want, terms := range map[string]Terms{
		"<nil>": {
			Name:             "a\u200F",
			LimitPerCustomer: new(int64(1)),
			OpensAt:          &noon,
			LimitGroup:       new("g"),
		},
		"name: must be printable":         {Name: "a\x00"},
		"limit_per_customer: must be":     {LimitPerCustomer: new(int64(0))},
		"closes_at: must be after":        {OpensAt: &noon, ClosesAt: &noon},
		"limit_group: must not be empty":  {LimitGroup: new("")},
		"limit_group: must not begin or ": {LimitGroup: new(" g")},
	} {
		if got := fmt.Sprint(terms.Check()); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestATimeNeedsAZoneAndAYearAfter1970(t *testing.T) {
	for text, valid := range map[string]bool{
		"2030-01-01T12:00:00Z":         true,
		"\t2030-01-01 13:00:00+01:00":  true,
		"2030-01-01t12:00:00.0000001z": true,
		"2030-01-01T12:00:00":          false,
		"0001-01-01T00:00:00Z":         false,
		"1970-01-01T01:00:00+01:00":    false,
		"":                             false,
	} {
		got, err := ParseTime("at", text)
		accepted := err == nil
		if accepted != valid || (valid && got != noon) {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func drawTerms(t *rapid.T) Terms {
	at := rapid.Ptr(rapid.SampledFrom([]time.Time{noon, noon.Add(time.Hour)}), true)
	return Terms{
		Name:             rapid.StringMatching(`[ab]?`).Draw(t, "name"),
		LimitPerCustomer: rapid.Ptr(rapid.Int64Range(1, 2), true).Draw(t, "limit"),
		OnSale:           rapid.Bool().Draw(t, "on sale"),
		OpensAt:          at.Draw(t, "opens"),
		ClosesAt:         at.Draw(t, "closes"),
		LimitGroup:       rapid.Ptr(rapid.StringMatching(`[ab]`), true).Draw(t, "group"),
	}
}

func TestAPatchSetsItsFieldsAndNoOthers(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		_ = seed.Value.Set("1")
	}
	members := func(terms Terms) (m map[string]jsontext.Value) {
		text, _ := json.Marshal(terms)
		_ = json.Unmarshal(text, &m)
		return m
	}
	fields := []string{"name", "limit_per_customer", "on_sale", "opens_at", "closes_at", "limit_group"}

	rapid.Check(t, func(t *rapid.T) {
		before := drawTerms(t)
		patch := Patch{
			Values: drawTerms(t),
			Fields: rapid.SliceOf(rapid.SampledFrom(fields)).Draw(t, "fields"),
		}
		for field, got := range members(patch.Apply(before)) {
			want := members(before)[field]
			if slices.Contains(patch.Fields, field) {
				want = members(patch.Values)[field]
			}
			if string(got) != string(want) {
				t.Fatalf("%s is %s, want %s", field, got, want)
			}
		}
	})
}

func TestProductsAreLockedBeforeGroupsAndNeverMistakenForThem(t *testing.T) {
	lockKeys := []LockKey{GroupLockKey("a"), ProductLockKey("group/a"), ProductLockKey("a"), GroupLockKey("a")}
	got := fmt.Sprint(SortLockKeys(lockKeys))
	if got != "[product/a product/group/a group/a]" {
		t.Fatal(got)
	}
}
