package stock

import (
	"fmt"
	"hash/fnv"
	"slices"
)

// Look-alike keys let an index find the few stored names that are worth comparing with new ones.
// They are stored. So a change to them, or to what looks alike, needs a migration that has every name indexed again.

// LookAlikeHashes returns the keys under which a stored name is indexed, sorted.
func LookAlikeHashes(stored string) []int64 {
	var keys []int64
	folded := fold(stored)
	for _, m := range meanings(folded) {
		keys = append(keys, hashOf(m.String()), hashOf(m.rounded().String()))
	}
	d, isDate := readDate(folded)
	if isDate {
		keys = append(keys, hashOf(d.String()))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Hashes returns those to look up, sorted. Every stored name for which Of finds anything is indexed under one of them.
func (l *LookAlikes) Hashes() []int64 {
	keys := make([]int64, 0, len(l.byMeaning)+len(l.byDate))
	for m := range l.byMeaning {
		keys = append(keys, hashOf(m))
	}
	for d := range l.byDate {
		keys = append(keys, hashOf(d.String()))
	}
	slices.Sort(keys)
	return keys
}

// String differs for any two meanings. A folded text has no capitals, so none can pass for a number or a date.
func (m meaning) String() string {
	if !m.isNumber {
		return m.text
	}
	return fmt.Sprintf("N %t %s %d", m.negative, m.digits, m.exponent)
}

func (d date) String() string { return fmt.Sprintf("D %d %d %d", d.low, d.high, d.year) }

// hashOf keeps a key short, however long folding makes a name. A collision only costs one more comparison.
func hashOf(text string) int64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text)) // it never fails
	return int64(sum.Sum64())
}
