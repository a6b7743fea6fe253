package locktest

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"shop/internal/lock"
	"shop/loadtest/stack/stacktest"
)

// A call is one acquisition or release in a recorded history.
type call struct {
	isAcquire bool
	token     lock.Token
}

// mutexWithTokens is the specification of one lock key: one holder at a time, each with a higher token.
// Its state is the last call that it accepted.
var mutexWithTokens = porcupine.Model{
	Init: func() any { return call{} },
	Step: func(state, input, _ any) (bool, any) {
		last, next := state.(call), input.(call)
		if next.isAcquire {
			return !last.isAcquire && next.token > last.token, next
		}
		return last.isAcquire && next.token == last.token, next
	},
}

// A history records the calls on each key. The zero value is ready.
type history struct {
	clock atomic.Int64 // a logical clock, which orders the starts and ends of the calls
	mu    sync.Mutex
	byKey map[string][]porcupine.Operation
}

// hold acquires a lease, keeps it for a millisecond and releases it. It records both calls.
func (h *history) hold(acquire func() (*lock.Lease, error)) error {
	began := h.clock.Add(1)
	lease, err := acquire()
	if err != nil {
		return err
	}
	h.record(began, lease, true)
	time.Sleep(time.Millisecond) // Give a second holder time to overlap with this one.

	releaseBegan := h.clock.Add(1)
	err = lease.Release()
	h.record(releaseBegan, lease, false)
	return err
}

func (h *history) record(began int64, lease *lock.Lease, isAcquire bool) {
	ended := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey == nil {
		h.byKey = map[string][]porcupine.Operation{}
	}
	for key, token := range lease.Tokens() {
		operation := porcupine.Operation{Input: call{isAcquire, token}, Call: began, Return: ended}
		h.byKey[key] = append(h.byKey[key], operation)
	}
}

func (s *suite) checkHistory(h *history) {
	s.Helper()
	if len(h.byKey) == 0 {
		s.Fatal("nobody ever held a lock")
	}
	for key, calls := range h.byKey {
		result := porcupine.CheckOperationsTimeout(mutexWithTokens, calls, stacktest.WaitTimeout)
		if result != porcupine.Ok {
			s.Fatalf("the %d calls on %q are not those of a mutex with rising tokens: %s", len(calls), key, result)
		}
	}
}
