package queuelock

import (
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"
)

// A KeyList is a set of lock keys in the form that a server stores: the encoded keys, separated by spaces.
type KeyList string

// maxEncodedKeyLen is the length above which an escaped key is hashed. An entry must be small, because every other
// attempt reads the entry.
const maxEncodedKeyLen = 48

// encodeKey encodes a key as ASCII without spaces. A short key is only escaped, so that an operator can read it. A long
// key is hashed and prefixed with #, which no escaped key contains.
func encodeKey(key string) string {
	if escaped := url.PathEscape(key); len(escaped) <= maxEncodedKeyLen {
		return escaped
	}
	sum := sha256.Sum256([]byte(key))
	return "#" + base64.RawURLEncoding.EncodeToString(sum[:18])
}

// NewKeyList encodes keys as a KeyList.
func NewKeyList(keys []string) KeyList {
	encoded := make([]string, len(keys))
	for i, key := range keys {
		encoded[i] = encodeKey(key)
	}
	return KeyList(strings.Join(encoded, " "))
}

// HasOneKey reports whether the list has exactly one key. Such a list never changes, because an attempt that gives up
// its only key deletes its entry.
func (l KeyList) HasOneKey() bool { return !strings.Contains(string(l), " ") }

// ToSet returns the list's encoded keys as a KeySet.
func (l KeyList) ToSet() KeySet {
	set := make(KeySet, strings.Count(string(l), " ")+1)
	set.add(l)
	return set
}

// A KeySet is a set of encoded keys.
type KeySet map[string]bool

func (s KeySet) add(l KeyList) {
	for encodedKey := range strings.SplitSeq(string(l), " ") {
		s[encodedKey] = true
	}
}

// Overlaps reports whether l lists a key that is in the set.
func (s KeySet) Overlaps(l KeyList) bool {
	for encodedKey := range strings.SplitSeq(string(l), " ") {
		if s[encodedKey] {
			return true
		}
	}
	return false
}
