package locktest

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"shop/internal/lock"
	"shop/loadtest/stack/stacktest"
)

// A call is one step of a recorded history.
type call struct {
	acquire bool
	token   lock.Token
}

// fencedMutex is the specification of one lock key: one holder at a time, each with a higher token.
// Its state is the last call that it accepted.
var fencedMutex = porcupine.Model{
	Init: func() any { return call{} },
	Step: func(state, input, _ any) (bool, any) {
		last, next := state.(call), input.(call)
		if next.acquire {
			return !last.acquire && next.token > last.token, next
		}
		return last.acquire && next.token == last.token, next
	},
}

// A history records the calls on each name. The zero value is ready.
type history struct {
	clock  atomic.Int64
	mu     sync.Mutex
	byName map[string][]porcupine.Operation
}

// hold takes a lease, keeps it for a moment and releases it.
func (h *history) hold(take func() (*lock.Lease, error)) error {
	began := h.clock.Add(1)
	lease, err := take()
	if err != nil {
		return err
	}
	h.record(began, lease, true)
	time.Sleep(time.Millisecond) // room for an overlap to show
	defer h.record(h.clock.Add(1), lease, false)
	return lease.Release()
}

func (h *history) record(began int64, lease *lock.Lease, acquire bool) {
	ended := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byName == nil {
		h.byName = map[string][]porcupine.Operation{}
	}
	for name, token := range lease.Tokens() {
		operation := porcupine.Operation{Input: call{acquire, token}, Call: began, Return: ended}
		h.byName[name] = append(h.byName[name], operation)
	}
}

func (s *suite) check(h *history) {
	s.Helper()
	if len(h.byName) == 0 {
		s.Fatal("nobody ever held a lock")
	}
	for name, calls := range h.byName {
		if result := porcupine.CheckOperationsTimeout(fencedMutex, calls, stacktest.Patience); result != porcupine.Ok {
			s.Fatalf("the %d calls on %q are not those of a mutex with rising tokens: %s", len(calls), name, result)
		}
	}
}
