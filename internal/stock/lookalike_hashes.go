package stock

import (
	"fmt"
	"hash/fnv"
	"slices"
)

// Look-alike hashes let an index find the few stored names that are worth comparing with new names.
// The hashes are stored. A change to the hashes, or to what looks alike, needs a migration that causes every name to be
// indexed again.

// LookAlikeHashes returns the hashes under which a stored name is indexed, sorted.
func LookAlikeHashes(stored string) []int64 {
	var hashes []int64
	folded := foldName(stored)
	for _, interp := range interpretations(folded) {
		hashes = append(hashes, hashOf(interp.String()), hashOf(interp.truncated().String()))
	}
	d, isDate := parseDate(folded)
	if isDate {
		hashes = append(hashes, hashOf(d.String()))
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// Hashes returns the hashes to look up in the index, sorted.
// Every stored name for which CopiesOf finds anything is indexed under one of these hashes.
func (l *LookAlikes) Hashes() []int64 {
	hashes := make([]int64, 0, len(l.byInterpretation)+len(l.byDate))
	for text := range l.byInterpretation {
		hashes = append(hashes, hashOf(text))
	}
	for d := range l.byDate {
		hashes = append(hashes, hashOf(d.String()))
	}
	slices.Sort(hashes)
	return hashes
}

// String returns a text that is unique to the interpretation. A folded name has no capitals, so it cannot collide with
// the text of a number, which begins with N, or of a date, which begins with D.
func (interp interpretation) String() string {
	if !interp.isNumber {
		return interp.text
	}
	return fmt.Sprintf("N %t %s %d", interp.negative, interp.digits, interp.exponent)
}

func (d unorderedDate) String() string { return fmt.Sprintf("D %d %d %d", d.low, d.high, d.year) }

// hashOf hashes a text, so that index entries have a fixed size. A collision only costs one more comparison.
func hashOf(text string) int64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text)) // A hash's Write never fails.
	return int64(sum.Sum64())
}
