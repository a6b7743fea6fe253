package api

import (
	"container/list"
	"sync"
	"time"
)

const (
	// maxInFlightBytes is the size of the memory budget, which all requests share.
	maxInFlightBytes = 64 << 20
	// smallBufferBytes is the size up to which a buffer is neither counted nor refused. Every connection uses that much
	// memory anyway. Any longer buffer is called large.
	smallBufferBytes = 16 << 10
	// blockedRequestBytes is charged for each request that is blocked on its client. It covers the connection, the
	// goroutine's stack and a small buffer.
	blockedRequestBytes = 32 << 10
	// stallTimeout is how long a request must be blocked on its client before the client counts as stalled.
	stallTimeout = time.Second
	// minBlockedReads is how many requests may wait for their bodies even when the budget is full.
	// This minimum lets the bodies of new orders be received under any load.
	minBlockedReads = 500
)

// A memoryBudget keeps the memory of in-flight requests within maxInFlightBytes. A request is charged for its large
// buffer, if it has one, and for being blocked on a read from its client or a write to its client.
//
// When the budget is full, it does the following, in order:
//
//  1. It evicts the requests whose clients have stalled, starting with the one that has been blocked longest.
//  2. If that frees too little, it refuses a large buffer, except for the response to a change.
//  3. It never refuses a small buffer, a read or a write. To make room for a read or a write, it evicts the requests
//     that have been blocked longest on reading their bodies, but leaves minBlockedReads of them. A request that is
//     still reading its body has changed nothing yet.
//
// Evicting a request interrupts its blocked read or write. If the budget always refused the newest request instead,
// clients that connect and then send nothing could block all orders.
type memoryBudget struct {
	mu        sync.Mutex
	usedBytes int
	// bufferRefs counts the requests that hold each large buffer, by the address of the buffer's first byte.
	// A page of events that is being sent to many clients is thus added to usedBytes only once.
	bufferRefs map[*byte]int
	// blockedReads and blockedWrites list the *memoryAccount of each request that is blocked on its client, oldest
	// first.
	blockedReads, blockedWrites list.List
}

func newMemoryBudget() *memoryBudget { return &memoryBudget{bufferRefs: map[*byte]int{}} }

// A memoryAccount records what one request is charged in a memoryBudget.
// Other requests access the account only to evict the request, and only between beginIO and endIO.
type memoryAccount struct {
	budget *memoryBudget
	// buffer is the large buffer that the request holds, if any.
	buffer []byte
	// evicted says that the request was interrupted to make room.
	evicted bool

	// The fields below are set while the request is blocked on its client.
	queue        *list.List
	element      *list.Element
	blockedSince time.Time
	interrupt    func()
}

// tryMakeRoom reports whether a buffer of the given size fits now, after evicting stalled requests if necessary.
// It reserves nothing.
func (b *memoryBudget) tryMakeRoom(size int) bool {
	if size <= smallBufferBytes {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.evictStalled(size)
}

// evictStalled evicts stalled requests until size more bytes fit, and reports whether they fit.
// The caller must hold b.mu.
func (b *memoryBudget) evictStalled(size int) bool {
	for b.usedBytes+size > maxInFlightBytes {
		longest := b.longestBlocked()
		if longest == nil || time.Since(longest.blockedSince) < stallTimeout {
			return false
		}
		longest.evict()
	}
	return true
}

// longestBlocked returns the account that has been blocked longest on its client, or nil if none is blocked.
func (b *memoryBudget) longestBlocked() *memoryAccount {
	reader, writer := oldestIn(&b.blockedReads), oldestIn(&b.blockedWrites)
	if reader == nil || (writer != nil && writer.blockedSince.Before(reader.blockedSince)) {
		return writer
	}
	return reader
}

func oldestIn(queue *list.List) *memoryAccount {
	if queue.Len() == 0 {
		return nil
	}
	return queue.Front().Value.(*memoryAccount)
}

// tryCharge charges the account for a buffer in place of its previous buffer, and reports whether there was room.
// A small buffer is free: tryCharge then changes nothing, and returns true.
func (a *memoryAccount) tryCharge(buffer []byte) bool {
	if len(buffer) <= smallBufferBytes {
		return true
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	a.removeBuffer()
	a.addBuffer(buffer)
	if !b.evictStalled(0) { // The buffer is already counted.
		a.removeBuffer()
		return false
	}
	return true
}

// forceCharge is like tryCharge, but charges the account even if the budget is full.
func (a *memoryAccount) forceCharge(buffer []byte) {
	if len(buffer) <= smallBufferBytes {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.removeBuffer()
	a.addBuffer(buffer)
}

// releaseBuffer stops charging the account for its buffer.
func (a *memoryAccount) releaseBuffer() {
	if a.buffer == nil {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.removeBuffer()
}

// beginIO must be called before each read from the client or write to the client, and endIO after it.
// The queue is the budget's blockedReads or blockedWrites. Until endIO, another request may call interrupt, which must
// end the read or write, and must not block.
func (a *memoryAccount) beginIO(queue *list.List, interrupt func()) {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.evictStalled(blockedRequestBytes) && b.blockedReads.Len() > minBlockedReads {
		oldestIn(&b.blockedReads).evict()
	}
	b.usedBytes += blockedRequestBytes
	a.queue = queue
	a.element = queue.PushBack(a)
	a.blockedSince = time.Now()
	a.interrupt = interrupt
}

func (a *memoryAccount) endIO() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.removeFromQueue()
}

// The caller of each method below must hold the budget's mutex.

func (a *memoryAccount) evict() {
	a.evicted = true
	a.interrupt()
	a.removeFromQueue()
	a.removeBuffer()
}

func (a *memoryAccount) removeFromQueue() {
	if a.element != nil {
		a.queue.Remove(a.element)
		a.element = nil
		a.budget.usedBytes -= blockedRequestBytes
	}
}

func (a *memoryAccount) addBuffer(buffer []byte) {
	b := a.budget
	address := &buffer[0]
	if b.bufferRefs[address] == 0 {
		b.usedBytes += cap(buffer)
	}
	b.bufferRefs[address]++
	a.buffer = buffer
}

func (a *memoryAccount) removeBuffer() {
	if a.buffer == nil {
		return
	}
	b := a.budget
	address := &a.buffer[0]
	b.bufferRefs[address]--
	if b.bufferRefs[address] == 0 {
		delete(b.bufferRefs, address)
		b.usedBytes -= cap(a.buffer)
	}
	a.buffer = nil
}
