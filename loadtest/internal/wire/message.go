// Package wire stands between an instance and its servers. It reads the messages that the instance sends, and can
// make any of them wait. Every step of an order is such a message, so this stops a program in any language at any step.
package wire

import (
	"regexp"
	"strings"
	"time"
)

// A Protocol is what a server speaks.
type Protocol int

// The protocols. Opaque is any unknown protocol. Its messages are counted and told apart, but never quoted.
const (
	Opaque Protocol = iota
	Postgres
	Redis
	Etcd
	ZooKeeper
)

// A Message is a statement or a command, or several that a client has sent in one piece.
type Message struct {
	// shape is the same for this request of every order, whatever its product, buyer and tokens are.
	shape string
	// Text is what a story may show. It is empty if the message cannot be read, and never has a password.
	Text string
	// Writes says that the message changes rows. Opens says that the message only begins a transaction.
	Writes, Opens bool
	// Encrypted says that the message is a TLS record, and so cannot be told apart from other messages.
	Encrypted bool
	// Keys are the Redis keys that the message names.
	Keys []string
}

// A Step identifies a request of an order by its server and its shape.
// Unlike a position among all messages, a Step is unaffected by pings, logins and requests of other shapes.
type Step struct {
	Server, Shape string
	// Nth counts from 1 among the requests of that shape.
	Nth int
}

// An Observation is a message that a proxy has seen.
type Observation struct {
	// Steps has a step for each request of the message, since a client may group its requests differently next time.
	// Step is the step with the longest shape, which is the least likely to be confused with another.
	Steps    []Step
	Step     Step
	Message  Message
	Protocol Protocol
	// Answered is zero while the server has not replied.
	Sent, Answered time.Time
}

// A reader follows what one connection's client sends.
type reader interface {
	// read takes the next bytes, and returns the requests that they complete.
	// Logins, pings and the preparing of statements do not count as requests.
	read(bytes []byte) []Message
}

func (p Protocol) newReader() reader {
	switch p {
	case Postgres:
		return &postgresReader{statements: map[string]string{}}
	case Redis:
		return &redisReader{}
	case Etcd:
		return newEtcdReader()
	case ZooKeeper:
		return &zooKeeperReader{}
	default:
		return opaqueReader{}
	}
}

// join makes one message of the requests that came together.
func join(requests []Message) (m Message) {
	var texts []string
	m.Opens = true
	for _, r := range requests {
		m.Keys = append(m.Keys, r.Keys...)
		m.Writes = m.Writes || r.Writes
		m.Opens = m.Opens && r.Opens
		m.Encrypted = r.Encrypted
		if r.Text != "" {
			texts = append(texts, r.Text)
		}
	}
	m.Text = strings.Join(texts, "; ")
	return m
}

// variable matches what differs from order to order: a quoted value, or a word with a digit in it, such as a UUID.
var variable = regexp.MustCompile(`'[^']*'|[\w+/=-]*\d[\w+/=-]*`)

func shapeOf(text string) string { return variable.ReplaceAllString(text, "#") }

// largestFrame bounds the size of a request. After a larger request, a reader ignores the connection.
const largestFrame = 16 << 20

// frames cuts a connection's bytes into the frames of its protocol.
type frames struct {
	pending []byte
	lost    bool
}

// each adds bytes, and calls use with every frame that is complete.
// size returns the length of the first frame in its argument, 0 if it cannot tell yet, or -1 if that is no frame.
func (f *frames) each(bytes []byte, size func([]byte) int, use func(frame []byte)) {
	if f.lost {
		return
	}
	f.pending = append(f.pending, bytes...)
	for len(f.pending) > 0 {
		n := size(f.pending)
		if n < 0 || n > largestFrame || len(f.pending) > 2*largestFrame {
			f.pending, f.lost = nil, true
			return
		}
		if n == 0 || n > len(f.pending) {
			return
		}
		use(f.pending[:n])
		f.pending = f.pending[n:]
	}
}
