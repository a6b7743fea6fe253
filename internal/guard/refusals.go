package guard

import (
	"context"
	"sync"

	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// Writers that do not exclude each other can refuse each other for ever. So each refusal adds a weight to its lock key.
// After two refused writes or four refused claims, the next critical section on that lock key is a fallback.
// A fallback reads and writes in one transaction, under row locks.
const (
	refusedClaim = 1
	refusedWrite = 2
	fallbackAt   = 4
	// rememberAtMost bounds the lock keys that were refused and never used again.
	// Forgetting those lock keys costs only a few more refusals.
	rememberAtMost = 10_000
)

// refusals remembers the refused claims and writes of each lock key since its last commit.
// The zero value is ready to use.
type refusals struct {
	mu    sync.Mutex
	byKey map[stock.LockKey]refusal
}

type refusal struct {
	weight int
	// storedToken is the row's fencing token that refused the last claim, or 0.
	storedToken lock.Token
}

func (r *refusals) update(lockKeys []stock.LockKey, change func(stock.LockKey, *refusal)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey == nil || len(r.byKey) > rememberAtMost {
		r.byKey = map[stock.LockKey]refusal{}
	}
	var entry refusal
	for _, lockKey := range lockKeys {
		entry = r.byKey[lockKey]
		change(lockKey, &entry)
		if entry == (refusal{}) {
			delete(r.byKey, lockKey)
		} else {
			r.byKey[lockKey] = entry
		}
	}
}

func (r *refusals) add(lockKeys []stock.LockKey, weight int) {
	r.update(lockKeys, func(_ stock.LockKey, entry *refusal) { entry.weight += weight })
}

// forget clears the refusals of the lock keys of a committed change.
func (r *refusals) forget(change *order.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for lockKey := range change.Rows {
		delete(r.byKey, lockKey)
	}
}

// useFallback reports whether a critical section on the lock keys must be a fallback, and subtracts the weight
// that caused the fallback. The fallback cannot be a lasting mode: PostgreSQL ends a transaction whose work outlasts
// the TTL, so such work would never commit.
func (r *refusals) useFallback(lockKeys []stock.LockKey) (use bool) {
	r.update(lockKeys, func(_ stock.LockKey, entry *refusal) {
		if entry.weight >= fallbackAt {
			use = true
			*entry = refusal{weight: entry.weight - fallbackAt}
		}
	})
	return use
}

// commitExclusively is commit for a strategy that should have excluded every other writer.
// A refusal is then unexpected, so the refusal is logged and counted.
func (s *section) commitExclusively(
	ctx context.Context, change *order.Change, r *refusals, check conditions,
) ([]store.WrittenProduct, error) {
	written, changedByOthers, err := s.commit(ctx, store.Write{Change: change}, check, "refusal")
	if len(changedByOthers) > 0 {
		s.session.Metrics.RefusedWrites.Inc()
		first := changedByOthers[0]
		s.session.Log.Warn("the fencing check refused a write", "lock", first.String(), "token", s.tokens[first])
		r.add(changedByOthers, refusedWrite)
	}
	if err == nil {
		r.forget(change)
	}
	return written, err
}
