package queuelock

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"
)

// A List is a set of lock keys as a server stores it: one ASCII word for each key, separated by spaces.
type List string

// longestWord keeps a queue entry small, since every other attempt reads the entry.
const longestWord = 48

// word encodes a key for a List. A short key is only escaped, so that an operator can read it.
// A long key is hashed and prefixed with #, which no escaped key contains.
func word(key string) string {
	if escaped := url.PathEscape(key); len(escaped) <= longestWord {
		return escaped
	}
	sum := sha256.Sum256([]byte(key))
	return "#" + base64.RawURLEncoding.EncodeToString(sum[:18])
}

// NewList encodes keys as a List.
func NewList(keys []string) List {
	words := make([]string, len(keys))
	for i, key := range keys {
		words[i] = word(key)
	}
	return List(strings.Join(words, " "))
}

// Final reports whether the list has one key, and so cannot be shortened.
func (l List) Final() bool { return !strings.Contains(string(l), " ") }

// Set returns the list's words as a Set, which can be compared with other lists.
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

// Overlaps reports whether l lists a key that is in the set.
func (s Set) Overlaps(l List) bool {
	for w := range strings.SplitSeq(string(l), " ") {
		if s[w] {
			return true
		}
	}
	return false
}
