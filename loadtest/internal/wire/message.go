// Package wire proxies the connections between an instance and its servers. It parses the messages that the instance
// sends, and can delay any of them. Every step of an order is such a message, so a program in any language can be
// stopped at any step.
package wire

import (
	"regexp"
	"strings"
	"time"
)

// A Protocol is what a server speaks.
type Protocol int

// The protocols. Opaque is any unknown protocol. Its messages are counted and distinguished, but nothing of them is
// shown to the user except SQL keywords.
const (
	Opaque Protocol = iota
	Postgres
	Redis
	Etcd
	ZooKeeper
)

// A Message describes one request, or several requests that arrived together. A request is a statement or a command.
type Message struct {
	// shape identifies the kind of request. It omits SKUs, buyer ids and tokens, so it is the same for every order. For
	// example, "GET stock:17" and "GET stock:42" both have the shape "GET stock:#".
	shape string
	// Text is what the user is shown. It is empty if the message cannot be parsed. It omits logins, and values that
	// look like secrets.
	Text string
	// IsWrite says that the message changes rows. IsBegin says that it does nothing but begin a transaction.
	IsWrite, IsBegin bool
	// IsEncrypted says that the message is a TLS record, and so cannot be distinguished from other messages.
	IsEncrypted bool
	// RedisKeys are the Redis keys that the message names. Except in a script call, a command's first argument is taken
	// to be its only Redis key.
	RedisKeys []string
}

// A Step identifies a request of an order by its server and its shape.
// Unlike a position among all messages, a Step is unaffected by pings, logins and requests of other shapes.
//
// In the output of `shop check`, a numbered step is a whole message, which this package calls an Observation. A message
// that contains several requests has one Step for each.
type Step struct {
	Server, Shape string
	// Nth is the request's position among those with that server and shape since ResetObservations. It starts at 1.
	Nth int
}

// An Observation is a message that a proxy has seen.
type Observation struct {
	// Steps has a step for each request in the message, since a client may group its requests differently next time.
	// MainStep is the one with the longest shape, which is the least likely to be confused with another.
	Steps    []Step
	MainStep Step
	Message  Message
	Protocol Protocol
	// Answered is zero while the server has not replied.
	Sent, Answered time.Time
}

// A requestParser parses the bytes that the client sends on one connection.
type requestParser interface {
	// parse consumes the next bytes, and returns the requests that they complete. Logins, pings and the preparation of
	// statements do not count as requests, unless the protocol is Opaque.
	parse(bytes []byte) []Message
}

func (p Protocol) newParser() requestParser {
	switch p {
	case Postgres:
		return &postgresParser{statements: map[string]string{}}
	case Redis:
		return &redisParser{}
	case Etcd:
		return newEtcdParser()
	case ZooKeeper:
		return &zooKeeperParser{}
	default:
		return opaqueParser{}
	}
}

// mergeRequests combines requests that arrived together into one message.
func mergeRequests(requests []Message) (m Message) {
	var texts []string
	m.IsBegin = true
	for _, r := range requests {
		m.RedisKeys = append(m.RedisKeys, r.RedisKeys...)
		m.IsWrite = m.IsWrite || r.IsWrite
		m.IsBegin = m.IsBegin && r.IsBegin
		m.IsEncrypted = m.IsEncrypted || r.IsEncrypted
		if r.Text != "" {
			texts = append(texts, r.Text)
		}
	}
	m.Text = strings.Join(texts, "; ")
	return m
}

// variablePart matches what differs from order to order: a quoted value, or a word with a digit, such as a UUID.
var variablePart = regexp.MustCompile(`'[^']*'|[\w+/=-]*\d[\w+/=-]*`)

func shapeOf(text string) string { return variablePart.ReplaceAllString(text, "#") }

// maxFrameSize limits the size of a request. After a larger request, the connection is forwarded but no longer parsed.
const maxFrameSize = 16 << 20

// A frameSplitter splits a connection's bytes into the frames of its protocol.
type frameSplitter struct {
	pending []byte
	// hasFailed is set by a malformed or oversized frame. All later bytes are ignored.
	hasFailed bool
}

// split appends bytes to the buffer, and calls use with each complete frame. size returns the length of the first frame
// in its argument, 0 if it needs more bytes to know, or -1 if the frame is malformed.
func (f *frameSplitter) split(bytes []byte, size func([]byte) int, use func(frame []byte)) {
	if f.hasFailed {
		return
	}
	f.pending = append(f.pending, bytes...)
	for len(f.pending) > 0 {
		n := size(f.pending)
		if n < 0 || n > maxFrameSize || len(f.pending) > 2*maxFrameSize {
			f.pending, f.hasFailed = nil, true
			return
		}
		if n == 0 || n > len(f.pending) {
			return
		}
		use(f.pending[:n])
		f.pending = f.pending[n:]
	}
}
