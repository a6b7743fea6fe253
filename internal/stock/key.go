package stock

import (
	"cmp"
	"slices"
	"strings"
)

// A Key is a lock key: something that a request needs to itself while it is served.
type Key struct {
	Kind Kind
	Name string
}

// A Kind says what a Key stands for.
// Every writer locks the kinds in this order, and each kind by name, so none can deadlock.
type Kind int

const (
	// ProductKind has a SKU for its name.
	ProductKind Kind = iota
	// GroupKind is a limit group.
	// Orders for two of its products have no product in common, yet count toward one limit.
	GroupKind
)

// ProductKey returns the key of a product.
func ProductKey(sku string) Key { return Key{ProductKind, sku} }

// GroupKey returns the key of a limit group.
func GroupKey(name string) Key { return Key{GroupKind, name} }

// String is the key as lock servers and logs know it.
func (k Key) String() string { return [...]string{"product/", "group/"}[k.Kind] + k.Name }

// SortKeys puts keys into the order of locking, and drops repeats.
func SortKeys(keys []Key) []Key {
	slices.SortFunc(keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
	})
	return slices.Compact(keys)
}

// Names returns those of the keys of one kind.
func Names(keys []Key, kind Kind) (names []string) {
	for _, key := range keys {
		if key.Kind == kind {
			names = append(names, key.Name)
		}
	}
	return names
}
