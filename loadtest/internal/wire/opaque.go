package wire

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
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
	isTLS := len(bytes) > 1 && bytes[0] >= 20 && bytes[0] <= 23 && bytes[1] == 3
	if isTLS {
		return []Message{{shape: fmt.Sprint("TLS record of type ", bytes[0]), Encrypted: true}}
	}
	if len(bytes) <= tiny {
		return []Message{{shape: fmt.Sprint(len(bytes), " bytes")}}
	}
	start := string(bytes[:min(len(bytes), searched)])
	words := slices.DeleteFunc(plainWord.FindAllString(start, -1), hexWord.MatchString)
	shape := strings.Join(words[:min(len(words), wordsKept)], " ")
	// What comes before a statement's text is its header.
	text := start[strings.LastIndexFunc(start, unicode.IsControl)+1:]
	return []Message{{shape: shape, Writes: changesRows.MatchString(start), Opens: opensTransaction.MatchString(text)}}
}
