package queuelock

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"
)

// A List is names as a server stores them: a word of ASCII for each, with spaces between.
type List string

// longestWord keeps an entry small, since every other attempt reads it.
const longestWord = 48

// word escapes a name, so that an operator can read it. A long one is hashed, behind a sign that escaping never leaves.
func word(name string) string {
	if escaped := url.PathEscape(name); len(escaped) <= longestWord {
		return escaped
	}
	sum := sha256.Sum256([]byte(name))
	return "#" + base64.RawURLEncoding.EncodeToString(sum[:18])
}

// NewList lists names.
func NewList(names []string) List {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = word(name)
	}
	return List(strings.Join(words, " "))
}

// Final reports whether the list has one name, and so cannot be shortened.
func (l List) Final() bool { return !strings.Contains(string(l), " ") }

// Set prepares the list for comparing with others.
func (l List) Set() Set {
	set := make(Set, strings.Count(string(l), " ")+1)
	set.add(l)
	return set
}

// A Set has the words of one or more lists.
type Set map[string]bool

func (s Set) add(l List) {
	for w := range strings.SplitSeq(string(l), " ") {
		s[w] = true
	}
}

// Meets reports whether l lists a name that is in the set.
func (s Set) Meets(l List) bool {
	for w := range strings.SplitSeq(string(l), " ") {
		if s[w] {
			return true
		}
	}
	return false
}
