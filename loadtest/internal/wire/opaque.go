package wire

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// An opaqueReader knows nothing of the protocol, so anything could be a password. It shows only SQL's keywords.
// It tells messages apart by their first words, which works for SQL and for most other text.
type opaqueReader struct{}

var (
	plainWord = regexp.MustCompile(`\b[A-Za-z_]{4,}\b`)
	// A part of a random id can be all letters.
	hexWord = regexp.MustCompile(`^[A-Fa-f]+$`)

	// A statement's verb follows a header of a few bytes.
	sqlVerb = regexp.MustCompile(
		`(?is)^.{0,12}?\b(select|insert|update|delete|replace|call|begin|start transaction|commit|rollback)\b`)
	sqlLocking = regexp.MustCompile(`(?i)\b(get_lock|release_lock|for update|for share|lock in share mode)\b`)
)

func (opaqueReader) read(bytes []byte) []Message {
	const (
		wordsKept, searched = 3, 512
		// Neither a ping nor a call of a prepared statement contains words. Only a ping is this short.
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
	return []Message{{
		shape:  shape,
		Text:   keywordsOf(start),
		Writes: changesRows.MatchString(start),
		Opens:  opensTransaction.MatchString(text),
	}}
}

// keywordsOf returns a statement's verb and its locking clauses, as in "SELECT … FOR UPDATE".
// It is empty for a message that is no SQL.
func keywordsOf(message string) string {
	verb := sqlVerb.FindStringSubmatch(message)
	if verb == nil {
		return ""
	}
	keywords := append([]string{verb[1]}, sqlLocking.FindAllString(message, -1)...)
	return strings.ToUpper(strings.Join(keywords, " … "))
}
