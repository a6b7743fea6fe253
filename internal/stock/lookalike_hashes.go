package stock

import (
	"fmt"
	"hash/fnv"
	"slices"
)

// Look-alike hashes let an index find the few stored names that are worth comparing with new names.
// The hashes are stored. A change to the hashes, or to what looks alike, needs a migration that has every name
// indexed again.

// LookAlikeHashes returns the hashes under which a stored name is indexed, sorted.
func LookAlikeHashes(stored string) []int64 {
	var hashes []int64
	folded := fold(stored)
	for _, m := range meanings(folded) {
		hashes = append(hashes, hashOf(m.String()), hashOf(m.rounded().String()))
	}
	d, isDate := readDate(folded)
	if isDate {
		hashes = append(hashes, hashOf(d.String()))
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// Hashes returns the hashes to look up in the index, sorted.
// Every stored name for which Of finds anything is indexed under one of these hashes.
func (l *LookAlikes) Hashes() []int64 {
	hashes := make([]int64, 0, len(l.byMeaning)+len(l.byDate))
	for m := range l.byMeaning {
		hashes = append(hashes, hashOf(m))
	}
	for d := range l.byDate {
		hashes = append(hashes, hashOf(d.String()))
	}
	slices.Sort(hashes)
	return hashes
}

// String differs for any two meanings. A folded text has no capitals, so it cannot equal a number's or a date's String.
func (m meaning) String() string {
	if !m.isNumber {
		return m.text
	}
	return fmt.Sprintf("N %t %s %d", m.negative, m.digits, m.exponent)
}

func (d date) String() string { return fmt.Sprintf("D %d %d %d", d.low, d.high, d.year) }

// hashOf keeps an index entry short, however long folding makes a name. A collision only costs one more comparison.
func hashOf(text string) int64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text)) // it never fails
	return int64(sum.Sum64())
}
