package lock

import (
	"context"
	"sync"
)

// A Gate is a first-come mutex for each name, within one process. The zero
// value is ready, and keeps nothing for names that are not in use.
type Gate struct {
	mu    sync.Mutex
	turns map[string]*turn
}

type turn struct {
	taken chan struct{}
	users int
}

// Enter waits for name's turn. The caller must call leave once.
func (g *Gate) Enter(ctx context.Context, name string) (leave func(), err error) {
	g.mu.Lock()
	t := g.turns[name]
	if t == nil {
		if g.turns == nil {
			g.turns = map[string]*turn{}
		}
		t = &turn{taken: make(chan struct{}, 1)}
		g.turns[name] = t
	}
	t.users++
	g.mu.Unlock()

	forget := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if t.users--; t.users == 0 {
			delete(g.turns, name)
		}
	}
	select {
	case t.taken <- struct{}{}:
		return func() { <-t.taken; forget() }, nil
	case <-ctx.Done():
		forget()
		return nil, ctx.Err()
	}
}
