package loadtest

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w,./:=-]+$`)

// ShellWord quotes text, where that is needed, for a command that is printed to be pasted.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
