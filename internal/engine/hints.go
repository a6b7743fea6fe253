package engine

import (
	"slices"
	"sync"

	"shop/internal/batch"
	"shop/internal/order"
	"shop/internal/stock"
)

// maxHints bounds the products that are remembered.
const maxHints = 100_000

// hints remembers what the last batch saw of each product. No answer rests on it: a wrong hint costs one more batch.
type hints struct {
	mu    sync.RWMutex
	bySKU map[string]hint
}

type hint struct {
	// group is its limit group, which an order then locks from the start.
	group string
	// unchanged says that the batch changed nothing, as after a sell-out.
	unchanged bool
}

func (h *hints) learn(calls []*call, snapshot order.Snapshot, wrote bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bySKU == nil || len(h.bySKU) > maxHints {
		h.bySKU = map[string]hint{}
	}
	for key := range snapshot.Locked {
		if key.Kind != stock.ProductKind {
			continue
		}
		learnt := hint{unchanged: !wrote && len(calls) > 0}
		if group := snapshot.Products[key.Name].LimitGroup; group != nil {
			learnt.group = *group
		}
		if h.bySKU[key.Name] = learnt; learnt == (hint{}) {
			delete(h.bySKU, key.Name)
		}
	}
}

// withGroups adds the keys of the products' limit groups.
func (h *hints) withGroups(keys []stock.LockKey) []stock.LockKey {
	h.mu.RLock()
	defer h.mu.RUnlock()
	var groups []stock.LockKey
	for _, key := range keys {
		if group := h.bySKU[key.Name].group; group != "" {
			groups = append(groups, stock.GroupLockKey(group))
		}
	}
	if groups == nil {
		return keys
	}
	return union(keys, groups)
}

// allUnchanged reports whether every waiter is a purchase that names a product whose last batch changed nothing.
func (h *hints) allUnchanged(waiters []*batch.Waiter[*call]) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, w := range waiters {
		r := w.Request.request
		if !r.Purchase || !slices.ContainsFunc(r.LockKeys, func(key stock.LockKey) bool { return h.bySKU[key.Name].unchanged }) {
			return false
		}
	}
	return true
}
