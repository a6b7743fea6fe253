package wire

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An opaqueReader knows nothing of the protocol, so anything could be a password, and it shows nothing.
// It tells messages apart by their first words, which works for SQL and for most other text.
type opaqueReader struct{}

var (
	plainWord = regexp.MustCompile(`\b[A-Za-z_]{4,}\b`)
	// A part of a random id can be all letters.
	hexWord = regexp.MustCompile(`^[A-Fa-f]+$`)
)

func (opaqueReader) read(bytes []byte) []Message {
	const (
		wordsKept, searched = 3, 512
		// A ping is told from a prepared statement, which has no words either, by being this short.
		tiny = 9
	)
	// A TLS record begins with its type, and the protocol's major version.
	if isTLS := len(bytes) > 1 && bytes[0] >= 20 && bytes[0] <= 23 && bytes[1] == 3; isTLS {
		return []Message{{Shape: fmt.Sprint("TLS record of type ", bytes[0])}}
	}
	if len(bytes) <= tiny {
		return []Message{{Shape: fmt.Sprint(len(bytes), " bytes")}}
	}
	start := string(bytes[:min(len(bytes), searched)])
	words := slices.DeleteFunc(plainWord.FindAllString(start, -1), hexWord.MatchString)
	shape := strings.Join(words[:min(len(words), wordsKept)], " ")
	return []Message{{Shape: shape, Writes: changesRows.MatchString(start)}}
}
