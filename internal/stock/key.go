package stock

import (
	"cmp"
	"slices"
	"strings"
)

// A LockKey is a lock key: something that a request needs to itself while it is served.
type LockKey struct {
	Kind LockKind
	Name string
}

// A LockKind says what a Key stands for.
// Every writer locks the kinds in this order, and each kind by name, so none can deadlock.
type LockKind int

const (
	// ProductKind has a SKU for its name.
	ProductKind LockKind = iota
	// GroupKind is a limit group.
	// Orders for two of its products have no product in common, yet count toward one limit.
	GroupKind
)

// ProductLockKey returns the key of a product.
func ProductLockKey(sku string) LockKey { return LockKey{ProductKind, sku} }

// GroupLockKey returns the key of a limit group.
func GroupLockKey(name string) LockKey { return LockKey{GroupKind, name} }

// String is the key as lock servers and logs know it.
func (k LockKey) String() string { return [...]string{"product/", "group/"}[k.Kind] + k.Name }

// SortLockKeys puts keys into the order of locking, and drops repeats.
func SortLockKeys(keys []LockKey) []LockKey {
	slices.SortFunc(keys, func(a, b LockKey) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
	})
	return slices.Compact(keys)
}

// NamesOfKind returns those of the keys of one kind.
func NamesOfKind(keys []LockKey, kind LockKind) (names []string) {
	for _, key := range keys {
		if key.Kind == kind {
			names = append(names, key.Name)
		}
	}
	return names
}
