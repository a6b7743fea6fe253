package redislock

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// An inbox is what the servers have published to one waiting attempt.
type inbox struct {
	turns  []atomic.Int64 // by server, the ticket under which the attempt came first in all its lines
	news   chan struct{}  // fires when turns has changed
	missed chan struct{}  // fires when a message may have been lost
}

// inboxes has an inbox for each of this process's waiters. The zero value is ready.
type inboxes struct {
	mu      sync.Mutex
	byOwner map[string]*inbox
}

// open must come before the attempt's first look, or a message can be missed.
func (in *inboxes) open(owner string, servers int) *inbox {
	box := &inbox{turns: make([]atomic.Int64, servers), news: make(chan struct{}, 1), missed: make(chan struct{}, 1)}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.byOwner == nil {
		in.byOwner = map[string]*inbox{}
	}
	in.byOwner[owner] = box
	return box
}

func (in *inboxes) close(owner string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.byOwner, owner)
}

// deliver takes a message of the form "owner ticket".
func (in *inboxes) deliver(server int, message string) {
	owner, number, _ := strings.Cut(message, " ")
	ticket, err := strconv.ParseInt(number, 10, 64)
	in.mu.Lock()
	defer in.mu.Unlock()
	if box := in.byOwner[owner]; box != nil && err == nil {
		box.turns[server].Store(ticket)
		fire(box.news)
	}
}

func (in *inboxes) reportGap() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, box := range in.byOwner {
		fire(box.missed)
	}
}

func fire(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
