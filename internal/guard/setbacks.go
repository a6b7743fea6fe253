package guard

import (
	"context"
	"sync"

	"shop/internal/lock"
	"shop/internal/stock"
)

// Writers that do not exclude each other can refuse each other for ever. So after two
// refused writes of a name, or four refused claims, its next hold is a fallback:
// it reads and writes in one transaction, under the rows' locks.
const (
	refusedClaim = 1
	refusedWrite = 2
	fallbackAt   = 4
	// rememberAtMost bounds the names that were refused and then not wanted again. Forgetting costs a few more refusals.
	rememberAtMost = 10_000
)

// setbacks remembers how the fence has treated each name since its last commit. The zero value is ready.
type setbacks struct {
	mu    sync.Mutex
	names map[string]setback
}

type setback struct {
	weight int
	// barrier is the stored token that refused the last claim, or 0.
	barrier lock.Token
}

func (s *setbacks) update(name string, change func(*setback)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil || len(s.names) > rememberAtMost {
		s.names = map[string]setback{}
	}
	entry := s.names[name]
	if change(&entry); entry == (setback{}) {
		delete(s.names, name)
	} else {
		s.names[name] = entry
	}
}

func (s *setbacks) add(names []string, weight int) {
	for _, name := range names {
		s.update(name, func(entry *setback) { entry.weight += weight })
	}
}

// useFallback reports whether a hold on the names must be a fallback. That is one attempt and
// not a mode: PostgreSQL ends a transaction whose work outlasts the TTL, so it might never commit.
func (s *setbacks) useFallback(names []string) (use bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if s.names[name].weight >= fallbackAt {
			use = true
			delete(s.names, name)
		}
	}
	return use
}

// takeBarrier returns the name's barrier once.
func (s *setbacks) takeBarrier(name string) (barrier lock.Token) {
	s.update(name, func(entry *setback) { barrier, entry.barrier = entry.barrier, 0 })
	return barrier
}

// commitFenced is commit for a guard that should have excluded every other writer, so that a refusal is news.
func (h *holding) commitFenced(ctx context.Context, w stock.Write, s *setbacks) ([]stock.Written, error) {
	written, overtaken, err := h.commit(ctx, w)
	if len(overtaken) > 0 {
		h.session.Store.Metrics.RefusedWrites.Inc()
		h.session.Store.Log.Warn("the fence refused a write", "lock", stock.LockName(overtaken[0]), "token", h.tokens[overtaken[0]])
		s.add(overtaken, refusedWrite)
	}
	if err == nil {
		for _, u := range w.Updates {
			s.update(u.Name, func(entry *setback) { *entry = setback{} })
		}
	}
	return written, err
}
