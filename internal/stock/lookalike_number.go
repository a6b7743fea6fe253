package stock

import (
	"regexp"
	"strconv"
	"strings"
)

// An interpretation is what a folded name may mean: a number, regardless of its notation, or else just its text.
type interpretation struct {
	text string

	// A number's value is 0.<digits> × 10^exponent. For example, 1500 has the digits "15" and the exponent 4. The
	// digits have no zero at either end.
	isNumber, negative bool
	digits             string
	exponent           int
}

// integerPartPattern matches digits alone, in groups of three, or in Indian digit groups.
const integerPartPattern = `\d*` + // 1234567
	`|\d{1,3}(?:(?:,\d{3})+|(?:\.\d{3})+|(?: \d{3})+|(?:'\d{3})+)` + // 1,234,567
	`|\d\d?(?:,\d\d)+,\d{3}` // 12,34,567

// numberPatternByDecimalMark has patterns that capture a number's sign, integer part, fraction and exponent.
var numberPatternByDecimalMark = map[string]*regexp.Regexp{
	".": regexp.MustCompile(`^([+-]?)(` + integerPartPattern + `)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$`),
	",": regexp.MustCompile(`^([+-]?)(` + integerPartPattern + `)(?:,(\d*))?(?:e([+-]?\d{1,3}))?$`),
}

// interpretations returns what a folded name may stand for.
// A name such as 1.500 has two interpretations, since it is 1.5 in some countries and 1500 in others.
func interpretations(folded string) (all []interpretation) {
	if strings.Trim(folded, "0123456789+-,. 'e") != "" { // Most names cannot be numbers, and skip the patterns.
		return []interpretation{{text: folded}}
	}

	for _, mark := range []string{".", ","} {
		match := numberPatternByDecimalMark[mark].FindStringSubmatch(folded)
		if match == nil {
			continue
		}
		sign, whole, fraction, exponent := match[1], match[2], match[3], match[4]
		// A number with thousands separators does not begin with a lone 0, so 0.500 cannot mean 500.
		separatorAfterZero := strings.HasPrefix(whole, "0.") || strings.HasPrefix(whole, "0,")
		markIsAlsoSeparator := strings.Contains(whole, mark)
		if whole+fraction != "" && !markIsAlsoSeparator && !separatorAfterZero {
			all = append(all, parseNumber(sign, whole, fraction, exponent))
		}
	}
	if all == nil {
		return []interpretation{{text: folded}}
	}
	return all
}

var groupSeparatorRemover = strings.NewReplacer(",", "", ".", "", " ", "", "'", "")

func parseNumber(sign, whole, fraction, exponent string) interpretation {
	digits := strings.TrimLeft(groupSeparatorRemover.Replace(whole)+fraction, "0")
	if digits == "" {
		return interpretation{isNumber: true}
	}
	power, _ := strconv.Atoi(exponent) // An empty exponent gives 0.
	return interpretation{
		isNumber: true,
		negative: sign == "-",
		digits:   strings.TrimRight(digits, "0"),
		exponent: power + len(digits) - len(fraction),
	}
}

// truncated returns the number as a spreadsheet stores it, with zeros in place of all digits after the first 15.
func (interp interpretation) truncated() interpretation {
	const kept = 15
	interp.digits = strings.TrimRight(interp.digits[:min(len(interp.digits), kept)], "0")
	return interp
}
