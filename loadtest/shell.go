package loadtest

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w,./:=-]+$`)

// ShellQuote returns text as one word of a shell command. It adds quotes only if they are needed.
func ShellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
