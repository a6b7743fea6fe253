package wire

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

type redisReader struct{ frames }

// redisHousekeeping are the commands of a login or a health check. AUTH and HELLO can have a password.
var redisHousekeeping = []string{"", "AUTH", "HELLO", "CLIENT", "PING", "SELECT", "INFO", "COMMAND", "CONFIG", "QUIT"}

func (r *redisReader) read(bytes []byte) (requests []Message) {
	size := func(bytes []byte) int {
		_, n := parseCommand(bytes)
		return n
	}
	r.each(bytes, size, func(frame []byte) {
		words, _ := parseCommand(frame)
		if len(words) == 0 {
			return
		}
		name, args := strings.ToUpper(words[0]), words[1:]
		switch {
		case slices.Contains(redisHousekeeping, name):
		case name == "SCRIPT" && len(args) > 1:
			knownScripts.learn(args[1])
		case strings.HasPrefix(name, "EVAL") && len(args) > 1:
			requests = append(requests, scriptCall(name, args))
		default:
			requests = append(requests, command(name, name, args[:min(1, len(args))], args))
		}
	})
	return requests
}

// scriptCall gives EVAL and EVALSHA the same shape, since a client sends EVAL only until the server knows the script.
func scriptCall(name string, args []string) Message {
	hash := strings.ToLower(args[0])
	if !strings.Contains(name, "SHA") {
		hash = knownScripts.learn(args[0])
	}
	count, _ := strconv.Atoi(args[1])
	keys := args[2:][:min(max(count, 0), len(args)-2)]
	return command(hash, "EVAL "+knownScripts.summary(hash), keys, args[2:])
}

// secret matches a part of a Redis key or an argument that is long enough to be a login token.
var secret = regexp.MustCompile(`[\w+/=.-]{20,}`)

// command builds a message whose text shows the Redis keys and the short arguments.
// A long argument is an owner's id or a value, and would fill the line.
func command(identity, name string, keys, args []string) Message {
	const longestShown = 12
	m := Message{shape: identity + " " + shapeOf(strings.Join(keys, " ")), Text: name, Keys: keys}
	for i, arg := range args {
		unprintable := strings.ContainsFunc(arg, func(r rune) bool { return !unicode.IsPrint(r) || r == '\uFFFD' })
		if unprintable || i >= len(keys) && len(arg) > longestShown {
			arg = "…"
		}
		m.Text += " " + secret.ReplaceAllString(arg, "…")
	}
	return m
}

// parseCommand reads an array of bulk strings, or an inline command.
// size is the command's length, 0 if the command is incomplete, or -1 if it is malformed.
func parseCommand(all []byte) (words []string, size int) {
	line, rest, whole := bytes.Cut(all, []byte("\n"))
	if !whole {
		return nil, 0
	}
	if all[0] != '*' {
		return strings.Fields(string(line)), len(line) + 1
	}
	for range numberIn(line) {
		line, rest, whole = bytes.Cut(rest, []byte("\n"))
		if !whole {
			return nil, 0
		}
		length := numberIn(line)
		if length < 0 || length > largestFrame {
			return nil, -1
		}
		if len(rest) < length+len("\r\n") {
			return nil, 0
		}
		words, rest = append(words, string(rest[:length])), rest[length+len("\r\n"):]
	}
	return words, len(all) - len(rest)
}

// numberIn reads a line such as "$3", or returns -1.
func numberIn(line []byte) int {
	n, err := strconv.Atoi(strings.Trim(string(line), "*$\r"))
	if err != nil {
		return -1
	}
	return n
}

// scripts maps each Lua script's hash to the commands that the script calls. The commands tell a reader more.
type scripts struct{ calls sync.Map }

// knownScripts is shared by all proxies, since only the first client to run a script sends its text.
var knownScripts scripts

var redisCall = regexp.MustCompile(`redis\.p?call\(\s*['"](\w+)`)

func (s *scripts) learn(script string) (hash string) {
	sum := sha1.Sum([]byte(script))
	hash = hex.EncodeToString(sum[:])
	var names []string
	for _, match := range redisCall.FindAllStringSubmatch(script, -1) {
		name := strings.ToUpper(match[1])
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	s.calls.Store(hash, strings.Join(names, ", "))
	return hash
}

func (s *scripts) summary(hash string) string {
	calls, known := s.calls.Load(hash)
	if known {
		return "(" + calls.(string) + ")"
	}
	return "…"
}
