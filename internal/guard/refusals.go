package guard

import (
	"context"
	"sync"

	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// Writers that do not exclude each other can refuse each other for ever. So after two refused writes of a key, or four
// refused claims, its next critical section is a fallback: it reads and writes in one transaction, under the rows' locks.
const (
	refusedClaim = 1
	refusedWrite = 2
	fallbackAt   = 4
	// rememberAtMost bounds the keys that were refused and then not wanted again. Forgetting costs a few more refusals.
	rememberAtMost = 10_000
)

// refusals remembers the refused claims and writes of each key since its last commit. The zero value is ready.
type refusals struct {
	mu    sync.Mutex
	byKey map[stock.LockKey]refusal
}

type refusal struct {
	weight int
	// storedToken is the one that refused the last claim, or 0.
	storedToken lock.Token
}

func (r *refusals) update(keys []stock.LockKey, change func(stock.LockKey, *refusal)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey == nil || len(r.byKey) > rememberAtMost {
		r.byKey = map[stock.LockKey]refusal{}
	}
	var entry refusal
	for _, key := range keys {
		entry = r.byKey[key]
		if change(key, &entry); entry == (refusal{}) {
			delete(r.byKey, key)
		} else {
			r.byKey[key] = entry
		}
	}
}

func (r *refusals) add(keys []stock.LockKey, weight int) {
	r.update(keys, func(_ stock.LockKey, entry *refusal) { entry.weight += weight })
}

// forget clears the keys of a change that has committed.
func (r *refusals) forget(change *order.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range change.Rows {
		delete(r.byKey, key)
	}
}

// useFallback reports whether a critical section on the keys must be a fallback, and uses up the weight that calls for it.
// It cannot be a lasting mode: PostgreSQL ends a transaction whose work outlasts the TTL, so it might never commit.
func (r *refusals) useFallback(keys []stock.LockKey) (use bool) {
	r.update(keys, func(_ stock.LockKey, entry *refusal) {
		if entry.weight >= fallbackAt {
			use, *entry = true, refusal{weight: entry.weight - fallbackAt}
		}
	})
	return use
}

// commitExclusively is commit for a strategy that should have excluded every other writer, so that a refusal is news.
func (s *section) commitExclusively(
	ctx context.Context, change *order.Change, r *refusals, check conditions,
) ([]store.WrittenProduct, error) {
	written, changedByOthers, err := s.commit(ctx, store.Write{Change: change}, check, "refusal")
	if len(changedByOthers) > 0 {
		s.session.Metrics.RefusedWrites.Inc()
		s.session.Log.Warn("the fencing check refused a write", "lock", changedByOthers[0].String(), "token", s.tokens[changedByOthers[0]])
		r.add(changedByOthers, refusedWrite)
	}
	if err == nil {
		r.forget(change)
	}
	return written, err
}
