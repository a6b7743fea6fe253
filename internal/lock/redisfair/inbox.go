package redisfair

import (
	"strconv"
	"strings"
	"sync"

	"shop/internal/lock"
)

// inboxes routes the server's messages to this process's waiters. The zero value is ready.
type inboxes struct {
	mu      sync.Mutex
	byOwner map[string]chan lock.Token
}

// open returns a channel that receives the attempt's fencing token once the attempt is first in all its queues. The
// channel receives zero whenever a subscription begins, because an earlier message may have been lost. Call open before
// the attempt's first request.
func (in *inboxes) open(owner string) <-chan lock.Token {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.byOwner == nil {
		in.byOwner = map[string]chan lock.Token{}
	}
	in.byOwner[owner] = make(chan lock.Token, 1)
	return in.byOwner[owner]
}

func (in *inboxes) close(owner string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.byOwner, owner)
}

// deliver parses a message of the form "owner token", and sends the token to that owner's inbox.
func (in *inboxes) deliver(message string) {
	owner, number, _ := strings.Cut(message, " ")
	token, _ := strconv.ParseInt(number, 10, 64)
	in.mu.Lock()
	defer in.mu.Unlock()
	trySend(in.byOwner[owner], lock.Token(token))
}

func (in *inboxes) wakeAll() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, inbox := range in.byOwner {
		trySend(inbox, 0)
	}
}

// trySend sends token without blocking. It drops the token if the inbox is full, because the waiter is then about to
// wake anyway, or if the inbox is nil, because the waiter has finished.
func trySend(inbox chan<- lock.Token, token lock.Token) {
	select {
	case inbox <- token:
	default:
	}
}
