package line

import "sync"

// Slots keeps the keys or rows that attempts have finished with, for the next
// to use. etcd and PostgreSQL both keep a deleted entry until a clean-up, so with
// a new one for each attempt, reading the line would take longer and longer.
// The zero value is ready.
type Slots[T any] struct {
	mu   sync.Mutex
	idle []T
}

// Get returns the slot that was used last, or else a new one.
func (s *Slots[T]) Get(create func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return create()
	}
	slot := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return slot
}

// Put takes a slot back. No request to join with it may still be on its way.
func (s *Slots[T]) Put(slot T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, slot)
}
