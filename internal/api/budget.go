package api

import (
	"container/list"
	"sync"
	"time"
)

const (
	// maxInFlight bounds the memory of the bodies and answers of all requests together.
	maxInFlight = 64 << 20
	// smallBuffer is the size up to which a body or an answer is never refused. A connection uses as much anyway.
	smallBuffer = 16 << 10
	// waitBytes is the memory counted for a request that waits for its client: a connection, a stack, a small buffer.
	waitBytes = 32 << 10
	// stalledAfter is how long a request must have waited for its client before the client counts as stalled.
	stalledAfter = time.Second
	// minAwaitedBodies is how many requests may wait for their bodies even when the budget is full.
	// This minimum lets new orders be read under any load.
	minAwaitedBodies = 500
)

// A budget keeps the bytes in flight within maxInFlight. When it is full, it makes room in this order:
//
//  1. It drops the requests whose clients have stalled, longest first.
//  2. It refuses a large buffer.
//  3. For a small buffer, it drops the request that has waited longest for more of its body.
//     Such a request has changed nothing yet.
//
// If the budget always refused the newest request, idle clients could block all orders.
type budget struct {
	mu   sync.Mutex
	used int
	// bufferRefs counts the shares that hold each large buffer, by the address of the buffer's first byte.
	// A page that is being sent to many clients thus counts once in used.
	bufferRefs map[*byte]int
	// receiving and sending list the shares that wait for their clients, with the longest wait first.
	receiving, sending list.List
}

func newBudget() *budget { return &budget{bufferRefs: map[*byte]int{}} }

// A share is one request's part of a budget. Other requests touch a share only while it waits for its client.
type share struct {
	budget *budget
	// buffer is the large buffer that the request holds, if any.
	buffer []byte
	// dropped says that the request was interrupted to make room.
	dropped bool

	// The fields below are set while the request waits for its client.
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

// makeRoom drops stalled requests until size more bytes fit, and reports whether they do. The caller must hold b.mu.
func (b *budget) makeRoom(size int) bool {
	for b.used+size > maxInFlight {
		longest := b.longestWaiting()
		if longest == nil || time.Since(longest.since) < stalledAfter {
			return false
		}
		longest.drop()
	}
	return true
}

// longestWaiting returns the share that has waited longest for its client, or nil if none is waiting.
func (b *budget) longestWaiting() *share {
	receiver, sender := firstOf(&b.receiving), firstOf(&b.sending)
	if receiver == nil || (sender != nil && sender.since.Before(receiver.since)) {
		return sender
	}
	return receiver
}

func firstOf(queue *list.List) *share {
	if queue.Len() == 0 {
		return nil
	}
	return queue.Front().Value.(*share)
}

// tryHold counts a buffer in place of the share's previous buffer, and reports whether there was room.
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

// hold counts a buffer in place of the share's previous buffer, whether or not there is room.
func (s *share) hold(buffer []byte) {
	if len(buffer) <= smallBuffer {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.forgetBuffer()
	s.countBuffer(buffer)
}

// release stops counting the share's buffer.
func (s *share) release() {
	if s.buffer == nil {
		return
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.forgetBuffer()
}

// beginWait must be called before a read from the client or a write to the client, and endWait after.
// In between, another request may call interrupt, which must end that read or write, and must not block.
func (s *share) beginWait(queue *list.List, interrupt func()) {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.makeRoom(waitBytes) && b.receiving.Len() > minAwaitedBodies {
		firstOf(&b.receiving).drop()
	}
	b.used += waitBytes
	s.queue = queue
	s.element = queue.PushBack(s)
	s.since = time.Now()
	s.interrupt = interrupt
}

func (s *share) endWait() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.forgetWait()
}

// The caller of each method below must hold the budget's mutex.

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
	b := s.budget
	first := &buffer[0]
	if b.bufferRefs[first] == 0 {
		b.used += cap(buffer)
	}
	b.bufferRefs[first]++
	s.buffer = buffer
}

func (s *share) forgetBuffer() {
	if s.buffer == nil {
		return
	}
	b := s.budget
	first := &s.buffer[0]
	b.bufferRefs[first]--
	if b.bufferRefs[first] == 0 {
		delete(b.bufferRefs, first)
		b.used -= cap(s.buffer)
	}
	s.buffer = nil
}
