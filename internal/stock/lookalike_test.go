package stock_test

import (
	"fmt"
	"slices"
	"testing"

	"shop/internal/stock"
)

func looksLike(name, stored string) bool {
	var set stock.LookAlikes
	set.Add(name)
	return slices.Contains(set.CopiesOf(stored), name)
}

func TestADamagedCopyLooksLikeItsOriginal(t *testing.T) {
	for stored, copies := range map[string][]string{
		"TEE-XL": {
			"TEE-xl", "TEE\u2013XL", "TEE\u2011XL", "TEE\u2212XL", "TEE \u2013 XL",
			"TEE--XL", "TEE-XL.", "'TEE-XL", `"TEE-XL"`, "ＴＥＥーＸＬ",
			"TEE-\u200dXL", "TEE-XL\ufe0f", "\u200bTEE-X\u00adL", "TEE-XL\u3164",
			"\u0422\u0415\u0415-\u0425L", "\u03a4\u0395\u0395-\u03a7L",
		},
		"air max":             {"air\u00a0max", "air  max", "air\u3000max", "AİR MAX", "aır max"},
		"café":                {"cafe\u0301", "CAFÉ", "cafÃ©"},
		"straße":              {"STRASSE"},
		"men's 2x4":           {"men’s 2×4", "men´s 2x4"},
		"012345":              {"12345", "'012345", "12345.0", "12345,00", "12,345", "12 345", "+12345", "١٢٣٤٥"},
		"1.10":                {"1.1", "1,1"},
		"1234567890123456789": {"1234567890123450000"},
		"1-2": {
			"2-Jan", "01-Feb", "02. Jan", "1/2/2030",
			"01.02.2030", "2030-01-02", "2030-01-02 00:00:00",
		},
		"SEPT2":      {"2-Sep", "Sep-02"},
		"10-2045":    {"Oct-45"},
		"3-4-25":     {"3/4/2025", "2025-04-03", "3/4/25"},
		"2030-01-31": {"1/31/2030", "31.01.2030"},
	} {
		for _, name := range copies {
			if !looksLike(name, stored) {
				t.Errorf("%q does not look like %q", name, stored)
			}
		}
	}
}

func TestEveryWayToWriteOneNumberLooksLikeEveryOther(t *testing.T) {
	for _, ways := range [][]string{
		{
			"1234567", "01234567", "+1,234,567", "1,234,567.00", "1.234.567,0", "1 234 567,00", "1\u202f234\u202f567",
			"1’234’567.00", "12,34,567", "001,234,567", "1234567.", "1.234567E+06", "1,234567e6",
			"١٬٢٣٤٬٥٦٧٫٠",
		},
		{"12", "12.0", "12.000", "12,000", "1.2E1", "120e-1"},
		{"12000", "12.000", "12,000", "12,000.00", "12E3"},
		{"1.5", "1,50", "1.500", "01.5"},
		{"0.5", ".5", ",5", "0.500", "5E-01"},
		{"1234.5", "1,234.50", "1.234,5"},
		{"-7", "-07", "\u22127.0"},
		{"0", "000", "0.000", "-0"},
	} {
		for _, name := range ways {
			for _, stored := range ways {
				var set stock.LookAlikes
				set.Add(stored)
				if name != stored && (!looksLike(name, stored) || set.Add(name) != stored) {
					t.Errorf("%q does not look like %q", name, stored)
				}
			}
		}
	}
}

func TestNamesThatCataloguesTellApartDoNotLookAlike(t *testing.T) {
	for _, names := range [][]string{
		{"a-1", "a_1", "a1", "a.1", "a-01", "a+1"},
		{"1-11", "11-1", "111", "1.11"},
		{"BO1", "B01", "BOl"},
		{"10", "100", "1000", "1", "-1", "0.1", "0", "e", "e1", "-", "$10", "€10", "10%"},
		{"0.500", "500", "1,234.567", "1234567", "1.2.3", "123"},
		{"cafe", "café", "カート", "ガード"},
		{"1234567890123456781", "1234567890123456782"},
		{"2030-01-02", "2030-02-01", "2031-01-02"},
		{"1-Feb", "2-Jan", "12", "cap-12"},
	} {
		for _, name := range names {
			for _, stored := range names {
				if looksLike(name, stored) {
					t.Errorf("%q looks like %q", name, stored)
				}
			}
		}
	}
}

func TestAddNamesTheEarlierLookAlike(t *testing.T) {
	var set stock.LookAlikes
	earlier := []string{set.Add("Cap"), set.Add("hat"), set.Add("CAP"), set.Add("cap")}
	if got := fmt.Sprintf("%q", earlier); got != `["" "" "Cap" "Cap"]` {
		t.Errorf("got %s", got)
	}
}
