package stock

import (
	"regexp"
	"strconv"
	"strings"
)

// A meaning is what a folded name stands for: a number, however it is written, or else its text.
type meaning struct {
	text string

	// A number is 0.digits times ten to the power of exponent. The digits have no zero at either end.
	isNumber, negative bool
	digits             string
	exponent           int
}

// wholePart matches digits alone, in groups of three, or in Indian digit groups.
const wholePart = `\d*|\d{1,3}(?:(?:,\d{3})+|(?:\.\d{3})+|(?: \d{3})+|(?:'\d{3})+)|\d\d?(?:,\d\d)+,\d{3}`

// notations has a pattern for each decimal mark. Its groups are the sign, whole part, fraction and exponent.
var notations = map[string]*regexp.Regexp{
	".": regexp.MustCompile(`^([+-]?)(` + wholePart + `)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$`),
	",": regexp.MustCompile(`^([+-]?)(` + wholePart + `)(?:,(\d*))?(?:e([+-]?\d{1,3}))?$`),
}

// meanings returns what a folded name may stand for.
// A name such as 1.500 has two meanings, since it is 1.5 in some countries and 1500 in others.
func meanings(folded string) (all []meaning) {
	if strings.Trim(folded, "0123456789+-,. 'e") != "" { // most names need no pattern
		return []meaning{{text: folded}}
	}

	for _, mark := range []string{".", ","} {
		match := notations[mark].FindStringSubmatch(folded)
		if match == nil {
			continue
		}
		sign, whole, fraction, exponent := match[1], match[2], match[3], match[4]
		groupsAfterZero := strings.HasPrefix(whole, "0.") || strings.HasPrefix(whole, "0,")
		if whole+fraction != "" && !strings.Contains(whole, mark) && !groupsAfterZero {
			all = append(all, number(sign, whole, fraction, exponent))
		}
	}
	if all == nil {
		return []meaning{{text: folded}}
	}
	return all
}

var withoutGroups = strings.NewReplacer(",", "", ".", "", " ", "", "'", "")

func number(sign, whole, fraction, exponent string) meaning {
	digits := strings.TrimLeft(withoutGroups.Replace(whole)+fraction, "0")
	if digits == "" {
		return meaning{isNumber: true}
	}
	power, _ := strconv.Atoi(exponent) // it is 0 if there is none
	return meaning{
		isNumber: true,
		negative: sign == "-",
		digits:   strings.TrimRight(digits, "0"),
		exponent: power + len(digits) - len(fraction),
	}
}

// rounded is what a spreadsheet keeps of a long number: 15 digits, and then zeros.
func (m meaning) rounded() meaning {
	const kept = 15
	m.digits = strings.TrimRight(m.digits[:min(len(m.digits), kept)], "0")
	return m
}
