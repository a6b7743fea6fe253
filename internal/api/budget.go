package api

import (
	"container/list"
	"sync"
	"time"
)

const (
	// maxInFlight bounds the memory of the bodies and answers of all requests together.
	maxInFlight = 64 << 20
	// smallBuffer is the size up to which a body or an answer is never refused. Its connection takes as much anyway.
	smallBuffer = 16 << 10
	// waitBytes is what a request counts for while it waits for its client: a connection, a stack and a small buffer.
	waitBytes = 32 << 10
	// stalledAfter is how long a client must have kept a request waiting before it is dropped to make room.
	stalledAfter = time.Second
	// sparedBodies is how many bodies may be awaited however full the budget is, so that buyers always get in.
	sparedBodies = 500
)

// A budget keeps the bytes in flight within maxInFlight. When it is full, it makes room in this order:
//
//  1. It drops the requests whose clients have stalled, longest first.
//  2. It refuses a large buffer.
//  3. For a small one, it drops the request that has waited longest for more of its body. That has changed nothing yet.
//
// To refuse the newcomer every time would let clients that do nothing keep the buyers out.
type budget struct {
	mu   sync.Mutex
	used int
	// holders counts the shares of each large buffer, by its first byte. A page that many are sent counts once.
	holders map[*byte]int
	// receiving and sending have the shares that wait for their clients, longest first.
	receiving, sending list.List
}

func newBudget() *budget { return &budget{holders: map[*byte]int{}} }

// A share is one request's part of a budget. Others touch it only while it waits.
type share struct {
	budget *budget
	// buffer is the large one that it holds, if any.
	buffer []byte
	// dropped says that it was interrupted to make room.
	dropped bool

	// These are set while it waits.
	queue     *list.List
	element   *list.Element
	since     time.Time
	interrupt func()
}

// hasRoom reports whether a buffer of that size could be held now.
func (b *budget) hasRoom(size int) bool {
	if size <= smallBuffer {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.makeRoom(size)
}

// makeRoom drops stalled requests until size more bytes fit, and reports whether they do.
func (b *budget) makeRoom(size int) bool {
	for b.used+size > maxInFlight {
		longest := firstOf(&b.receiving)
		if other := firstOf(&b.sending); longest == nil || other != nil && other.since.Before(longest.since) {
			longest = other
		}
		if longest == nil || time.Since(longest.since) < stalledAfter {
			return false
		}
		longest.drop()
	}
	return true
}

func firstOf(queue *list.List) *share {
	if queue.Len() == 0 {
		return nil
	}
	return queue.Front().Value.(*share)
}

// tryHold counts a buffer in place of the share's last one, if there is room.
func (s *share) tryHold(buffer []byte) bool {
	if len(buffer) <= smallBuffer {
		return true
	}
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	s.forgetBuffer()
	s.countBuffer(buffer)
	if !b.makeRoom(0) {
		s.forgetBuffer()
		return false
	}
	return true
}

// hold is tryHold for a buffer that cannot be refused.
func (s *share) hold(buffer []byte) {
	if len(buffer) <= smallBuffer {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.forgetBuffer()
	s.countBuffer(buffer)
}

// release ends the share.
func (s *share) release() {
	if s.buffer == nil {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.forgetBuffer()
}

// beginWait comes before a read from the client or a write to it, and endWait after.
// Meanwhile another request may call interrupt, which must end that read or write, and must not block.
func (s *share) beginWait(queue *list.List, interrupt func()) {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.makeRoom(waitBytes) && b.receiving.Len() > sparedBodies {
		firstOf(&b.receiving).drop()
	}
	b.used += waitBytes
	s.queue, s.element, s.since, s.interrupt = queue, queue.PushBack(s), time.Now(), interrupt
}

func (s *share) endWait() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.forgetWait()
}

// The methods below need the budget's mutex.

func (s *share) drop() {
	s.dropped = true
	s.interrupt()
	s.forgetWait()
	s.forgetBuffer()
}

func (s *share) forgetWait() {
	if s.element != nil {
		s.queue.Remove(s.element)
		s.element = nil
		s.budget.used -= waitBytes
	}
}

func (s *share) countBuffer(buffer []byte) {
	b, first := s.budget, &buffer[0]
	if b.holders[first] == 0 {
		b.used += cap(buffer)
	}
	b.holders[first]++
	s.buffer = buffer
}

func (s *share) forgetBuffer() {
	if s.buffer == nil {
		return
	}
	b, first := s.budget, &s.buffer[0]
	b.holders[first]--
	if b.holders[first] == 0 {
		delete(b.holders, first)
		b.used -= cap(s.buffer)
	}
	s.buffer = nil
}
