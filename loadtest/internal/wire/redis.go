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

type redisParser struct{ splitter frameSplitter }

// redisHousekeeping lists the commands of logins and health checks, which are ignored. AUTH and HELLO can contain a
// password.
var redisHousekeeping = []string{"", "AUTH", "HELLO", "CLIENT", "PING", "SELECT", "INFO", "COMMAND", "CONFIG", "QUIT"}

func (r *redisParser) parse(bytes []byte) (requests []Message) {
	size := func(bytes []byte) int {
		_, n := parseCommand(bytes)
		return n
	}
	r.splitter.split(bytes, size, func(frame []byte) {
		words, _ := parseCommand(frame)
		if len(words) == 0 {
			return
		}
		name, args := strings.ToUpper(words[0]), words[1:]
		switch {
		case slices.Contains(redisHousekeeping, name):
		case name == "SCRIPT" && len(args) > 1:
			knownScripts.add(args[1])
		case strings.HasPrefix(name, "EVAL") && len(args) > 1:
			requests = append(requests, scriptCall(name, args))
		default:
			redisKeys := args[:min(1, len(args))] // Most commands have one Redis key, as their first argument.
			requests = append(requests, redisMessage(name, name, redisKeys, args))
		}
	})
	return requests
}

// scriptCall gives EVAL and EVALSHA the same shape, since a client sends EVAL only until the server knows the script.
func scriptCall(name string, args []string) Message {
	hash := strings.ToLower(args[0])
	if !strings.Contains(name, "SHA") {
		hash = knownScripts.add(args[0])
	}
	numKeys, _ := strconv.Atoi(args[1])
	scriptArgs := args[2:]
	redisKeys := scriptArgs[:min(max(numKeys, 0), len(scriptArgs))]
	return redisMessage(hash, "EVAL "+knownScripts.summary(hash), redisKeys, scriptArgs)
}

// possibleSecret matches a part of a Redis key or an argument that is long enough to be a login token.
var possibleSecret = regexp.MustCompile(`[\w+/=.-]{20,}`)

// redisMessage builds the message for a command. identity goes into the shape, and name into the text. args begins with
// redisKeys. The text omits other arguments that are long, since those are owner ids or values.
func redisMessage(identity, name string, redisKeys, args []string) Message {
	const longestShown = 12
	m := Message{shape: identity + " " + shapeOf(strings.Join(redisKeys, " ")), Text: name, RedisKeys: redisKeys}
	for i, arg := range args {
		unprintable := strings.ContainsFunc(arg, func(r rune) bool { return !unicode.IsPrint(r) || r == '\uFFFD' })
		if unprintable || i >= len(redisKeys) && len(arg) > longestShown {
			arg = "…"
		}
		m.Text += " " + possibleSecret.ReplaceAllString(arg, "…")
	}
	return m
}

// parseCommand reads an array of bulk strings, or an inline command.
// size is the command's length, 0 if the command is incomplete, or -1 if it is malformed.
func parseCommand(all []byte) (words []string, size int) {
	line, rest, isComplete := bytes.Cut(all, []byte("\n"))
	if !isComplete {
		return nil, 0
	}
	if all[0] != '*' {
		return strings.Fields(string(line)), len(line) + 1
	}
	for range numberIn(line) {
		line, rest, isComplete = bytes.Cut(rest, []byte("\n"))
		if !isComplete {
			return nil, 0
		}
		length := numberIn(line)
		if length < 0 || length > maxFrameSize {
			return nil, -1
		}
		if len(rest) < length+len("\r\n") {
			return nil, 0
		}
		words, rest = append(words, string(rest[:length])), rest[length+len("\r\n"):]
	}
	return words, len(all) - len(rest)
}

// numberIn returns the number in a line such as "$3", or -1 if there is none.
func numberIn(line []byte) int {
	n, err := strconv.Atoi(strings.Trim(string(line), "*$\r"))
	if err != nil {
		return -1
	}
	return n
}

// A scriptRegistry maps each Lua script's hash to the commands that the script calls. The user is shown those commands.
type scriptRegistry struct{ calls sync.Map }

// knownScripts is shared by all proxies, since only the first client to run a script sends its text.
var knownScripts scriptRegistry

var redisCall = regexp.MustCompile(`redis\.p?call\(\s*['"](\w+)`)

// add registers a script, and returns the hash by which EVALSHA names it.
func (s *scriptRegistry) add(script string) (hash string) {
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

func (s *scriptRegistry) summary(hash string) string {
	calls, known := s.calls.Load(hash)
	if known {
		return "(" + calls.(string) + ")"
	}
	return "…"
}
