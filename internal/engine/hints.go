package engine

import (
	"slices"
	"sync"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

// maxProductHints is the number of hints above which all hints are discarded.
const maxProductHints = 100_000

// productHints caches what the latest batch read about each product, to predict what the next batch needs. Correctness
// does not depend on it: an outdated hint only costs one more batch.
type productHints struct {
	mu    sync.RWMutex
	bySKU map[string]productHint
}

type productHint struct {
	// limitGroup lets an order lock the product's limit group in its first batch, instead of discovering the group
	// there and retrying.
	limitGroup string
	// lastBatchWroteNothing says that the latest batch that read the product wrote nothing, for this product or any
	// other. That is typical after a sell-out.
	lastBatchWroteNothing bool
}

func (hints *productHints) update(calls []*call, snapshot order.Snapshot, wrote bool) {
	hints.mu.Lock()
	defer hints.mu.Unlock()
	if hints.bySKU == nil || len(hints.bySKU) > maxProductHints {
		hints.bySKU = map[string]productHint{}
	}
	for lockKey := range snapshot.LockedRows {
		if lockKey.Kind != stock.ProductKind {
			continue
		}
		hint := productHint{lastBatchWroteNothing: !wrote && len(calls) > 0}
		if group := snapshot.Products[lockKey.Name].LimitGroup; group != nil {
			hint.limitGroup = *group
		}
		if hint == (productHint{}) {
			delete(hints.bySKU, lockKey.Name)
		} else {
			hints.bySKU[lockKey.Name] = hint
		}
	}
}

// withLimitGroups adds the lock keys of the products' limit groups.
func (hints *productHints) withLimitGroups(lockKeys []stock.LockKey) []stock.LockKey {
	hints.mu.RLock()
	defer hints.mu.RUnlock()
	var groups []stock.LockKey
	for _, lockKey := range lockKeys {
		if group := hints.bySKU[lockKey.Name].limitGroup; group != "" {
			groups = append(groups, stock.GroupLockKey(group))
		}
	}
	if groups == nil {
		return lockKeys
	}
	return unionOfLockKeys(lockKeys, groups)
}

// predictsNoWrite reports whether all the waiters will probably be refused. That is the case if each is a purchase, and
// names a product whose latest batch wrote nothing.
func (hints *productHints) predictsNoWrite(waiters []*batch.Waiter[*call]) bool {
	hints.mu.RLock()
	defer hints.mu.RUnlock()
	wroteNothing := func(lockKey stock.LockKey) bool { return hints.bySKU[lockKey.Name].lastBatchWroteNothing }
	for _, w := range waiters {
		r := w.Request.request
		if !r.IsPurchase || !slices.ContainsFunc(r.LockKeys, wroteNothing) {
			return false
		}
	}
	return true
}
