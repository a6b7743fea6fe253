package stock

import (
	"cmp"
	"slices"
	"strings"
)

// A LockKey names a product or a limit group that a request must lock.
type LockKey struct {
	Kind LockKind
	Name string
}

// A LockKind says what a LockKey stands for.
// Every writer takes its locks in order of kind and then of name, so writers cannot deadlock.
type LockKind int

const (
	// ProductKind is a product. The lock key's name is the SKU.
	ProductKind LockKind = iota
	// GroupKind is a limit group.
	// Orders for two products of a group may have no product in common, yet count toward one limit.
	GroupKind
)

// ProductLockKey returns the lock key of a product.
func ProductLockKey(sku string) LockKey { return LockKey{ProductKind, sku} }

// GroupLockKey returns the lock key of a limit group.
func GroupLockKey(name string) LockKey { return LockKey{GroupKind, name} }

var lockKeyPrefixes = [...]string{ProductKind: "product/", GroupKind: "group/"}

// String returns the lock key as it appears in lock servers and logs.
func (k LockKey) String() string { return lockKeyPrefixes[k.Kind] + k.Name }

// SortLockKeys sorts lock keys in place into the order of locking, and drops repeats.
func SortLockKeys(lockKeys []LockKey) []LockKey {
	slices.SortFunc(lockKeys, func(a, b LockKey) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
	})
	return slices.Compact(lockKeys)
}

// NamesOfKind returns the names of the lock keys that have the given kind.
func NamesOfKind(lockKeys []LockKey, kind LockKind) (names []string) {
	for _, lockKey := range lockKeys {
		if lockKey.Kind == kind {
			names = append(names, lockKey.Name)
		}
	}
	return names
}
