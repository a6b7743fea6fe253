package lock

import "sync"

// Waiters routes a server's notifications to the owners that wait for them. The zero value is ready.
type Waiters struct {
	mu     sync.Mutex
	owners map[string]chan struct{}
}

// Add registers owner. Do so before asking the server, or the notification can be missed.
func (w *Waiters) Add(owner string) (wake <-chan struct{}, remove func()) {
	ch := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.owners == nil {
		w.owners = map[string]chan struct{}{}
	}
	w.owners[owner] = ch
	return ch, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.owners, owner)
	}
}

// Wake makes owner look again, if it still waits.
func (w *Waiters) Wake(owner string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	nudge(w.owners[owner])
}

// WakeAll is for after a break in the subscription, when notifications may have been lost.
func (w *Waiters) WakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ch := range w.owners {
		nudge(ch)
	}
}

func nudge(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
