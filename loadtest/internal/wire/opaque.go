package wire

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// An opaqueParser handles an unknown protocol. Any part of a message could be a password, so Text contains only SQL
// keywords. A message's shape is its first few words, which works for SQL and for most other text protocols.
type opaqueParser struct{}

var (
	plainWord = regexp.MustCompile(`\b[A-Za-z_]{4,}\b`)
	// hexWord matches a part of a random hexadecimal id that happens to have no digit.
	hexWord = regexp.MustCompile(`^[A-Fa-f]+$`)

	// sqlVerb allows for a binary header of a few bytes before the statement.
	sqlVerb = regexp.MustCompile(
		`(?is)^.{0,12}?\b(select|insert|update|delete|replace|call|begin|start transaction|commit|rollback)\b`)
	sqlLocking = regexp.MustCompile(`(?i)\b(get_lock|release_lock|for update|for share|lock in share mode)\b`)
)

func (opaqueParser) parse(bytes []byte) []Message {
	const (
		wordsInShape, bytesSearched = 3, 512
		// Neither a ping nor the execution of a prepared statement contains words, so they are told apart by size.
		maxPingSize = 9
	)
	// A TLS record begins with its type, and the protocol's major version.
	isTLS := len(bytes) > 1 && bytes[0] >= 20 && bytes[0] <= 23 && bytes[1] == 3
	if isTLS {
		return []Message{{shape: fmt.Sprint("TLS record of type ", bytes[0]), IsEncrypted: true}}
	}
	if len(bytes) <= maxPingSize {
		return []Message{{shape: fmt.Sprint(len(bytes), " bytes")}}
	}
	start := string(bytes[:min(len(bytes), bytesSearched)])
	words := slices.DeleteFunc(plainWord.FindAllString(start, -1), hexWord.MatchString)
	shape := strings.Join(words[:min(len(words), wordsInShape)], " ")
	// The statement's text begins after the last control character, which belongs to the binary header.
	text := start[strings.LastIndexFunc(start, unicode.IsControl)+1:]
	return []Message{{
		shape:   shape,
		Text:    keywordsOf(start),
		IsWrite: changesRows.MatchString(start),
		IsBegin: opensTransaction.MatchString(text),
	}}
}

// keywordsOf returns a statement's verb and its locking clauses, as in "SELECT … FOR UPDATE".
// The result is empty for a message that is not SQL.
func keywordsOf(message string) string {
	verb := sqlVerb.FindStringSubmatch(message)
	if verb == nil {
		return ""
	}
	keywords := append([]string{verb[1]}, sqlLocking.FindAllString(message, -1)...)
	return strings.ToUpper(strings.Join(keywords, " … "))
}
