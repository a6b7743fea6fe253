package engine

import (
	"slices"
	"sync"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

// maxSeenProducts bounds the products that are remembered.
const maxSeenProducts = 100_000

// lastSeen remembers what the last batch saw of each product.
// No answer depends on lastSeen: an outdated entry only costs one more batch.
type lastSeen struct {
	mu    sync.RWMutex
	bySKU map[string]seenProduct
}

type seenProduct struct {
	// group is the product's limit group, which an order can then lock in its first batch.
	group string
	// unchanged says that the batch changed nothing, as after a sell-out.
	unchanged bool
}

func (seen *lastSeen) learn(calls []*call, snapshot order.Snapshot, wrote bool) {
	seen.mu.Lock()
	defer seen.mu.Unlock()
	if seen.bySKU == nil || len(seen.bySKU) > maxSeenProducts {
		seen.bySKU = map[string]seenProduct{}
	}
	for lockKey := range snapshot.Locked {
		if lockKey.Kind != stock.ProductKind {
			continue
		}
		learnt := seenProduct{unchanged: !wrote && len(calls) > 0}
		if group := snapshot.Products[lockKey.Name].LimitGroup; group != nil {
			learnt.group = *group
		}
		if learnt == (seenProduct{}) {
			delete(seen.bySKU, lockKey.Name)
		} else {
			seen.bySKU[lockKey.Name] = learnt
		}
	}
}

// withGroups adds the lock keys of the products' limit groups.
func (seen *lastSeen) withGroups(lockKeys []stock.LockKey) []stock.LockKey {
	seen.mu.RLock()
	defer seen.mu.RUnlock()
	var groups []stock.LockKey
	for _, lockKey := range lockKeys {
		if group := seen.bySKU[lockKey.Name].group; group != "" {
			groups = append(groups, stock.GroupLockKey(group))
		}
	}
	if groups == nil {
		return lockKeys
	}
	return union(lockKeys, groups)
}

// allUnchanged reports whether every waiter is a purchase that names a product whose last batch changed nothing.
func (seen *lastSeen) allUnchanged(waiters []*batch.Waiter[*call]) bool {
	seen.mu.RLock()
	defer seen.mu.RUnlock()
	unchanged := func(lockKey stock.LockKey) bool { return seen.bySKU[lockKey.Name].unchanged }
	for _, w := range waiters {
		r := w.Request.request
		if !r.Purchase || !slices.ContainsFunc(r.LockKeys, unchanged) {
			return false
		}
	}
	return true
}
