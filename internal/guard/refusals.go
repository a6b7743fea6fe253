package guard

import (
	"context"
	"sync"

	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/stock"
	"shop/internal/store"
)

// Writers that do not exclude each other, as during a switch of strategy, can livelock by invalidating each other's
// claims. To prevent that, each refusal adds a weight to its lock key. Once the total reaches fallbackThreshold (two
// refused writes or four refused claims), the next critical section on that lock key is a fallback: it reads and writes
// in one transaction, under row locks.
const (
	refusedClaimWeight = 1
	refusedWriteWeight = 2
	fallbackThreshold  = 4
	// maxRememberedLockKeys is the size above which the history is cleared, since a lock key that is never used again
	// would stay in it for ever. Clearing it costs only a few more refusals.
	maxRememberedLockKeys = 10_000
)

// A refusalHistory records the recent refused claims and refused writes of each lock key. The strategies without a lock
// use it for lost races. Under every strategy but atomic, a commit clears the records of its lock keys. The zero value
// is ready to use.
type refusalHistory struct {
	mu        sync.Mutex
	byLockKey map[stock.LockKey]refusalRecord
}

type refusalRecord struct {
	// weight is the sum of the weights of the refusals, less what fallbacks have consumed.
	weight int
	// storedToken is the fencing token that the row had when it refused the last claim, or 0.
	storedToken lock.Token
}

// update calls modify on each lock key's record. A record that is left empty is deleted.
func (r *refusalHistory) update(lockKeys []stock.LockKey, modify func(stock.LockKey, *refusalRecord)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byLockKey == nil || len(r.byLockKey) > maxRememberedLockKeys {
		r.byLockKey = map[stock.LockKey]refusalRecord{}
	}
	var entry refusalRecord
	for _, lockKey := range lockKeys {
		entry = r.byLockKey[lockKey]
		modify(lockKey, &entry)
		if entry == (refusalRecord{}) {
			delete(r.byLockKey, lockKey)
		} else {
			r.byLockKey[lockKey] = entry
		}
	}
}

func (r *refusalHistory) add(lockKeys []stock.LockKey, weight int) {
	r.update(lockKeys, func(_ stock.LockKey, entry *refusalRecord) { entry.weight += weight })
}

// forget clears the refusals of the lock keys of a committed change.
func (r *refusalHistory) forget(change *order.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for lockKey := range change.Rows {
		delete(r.byLockKey, lockKey)
	}
}

// consumeFallback reports whether a critical section on the lock keys must be a fallback. If so, it subtracts
// fallbackThreshold from each weight that has reached it, so that later sections are normal again. A permanent fallback
// could prevent all progress, because PostgreSQL aborts a transaction if the work between its read and its write takes
// longer than LOCK_TTL.
func (r *refusalHistory) consumeFallback(lockKeys []stock.LockKey) (isFallback bool) {
	r.update(lockKeys, func(_ stock.LockKey, entry *refusalRecord) {
		if entry.weight >= fallbackThreshold {
			isFallback = true
			*entry = refusalRecord{weight: entry.weight - fallbackThreshold}
		}
	})
	return isFallback
}

// commitAndRecordRefusal is like commit, for a strategy whose lock should have excluded every other writer. A refusal
// is then unexpected, so it is logged, counted and recorded in r.
func (s *baseSection) commitAndRecordRefusal(
	ctx context.Context, change *order.Change, r *refusalHistory, setConditions conditionSetter,
) ([]store.WrittenProduct, error) {
	written, changedByOthers, err := s.commit(ctx, store.Write{Change: change}, setConditions, "refusal")
	if len(changedByOthers) > 0 {
		s.session.Metrics.RefusedWrites.Inc()
		first := changedByOthers[0]
		s.session.Log.Warn("the fencing check refused a write", "lock", first.String(), "token", s.tokens[first])
		r.add(changedByOthers, refusedWriteWeight)
	}
	if err == nil {
		r.forget(change)
	}
	return written, err
}
