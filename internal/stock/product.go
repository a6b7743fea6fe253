// Package stock has products, the terms on which they sell, and the checks of their fields. It does no I/O.
package stock

import (
	"fmt"
	"time"
)

// MaxStock keeps every count exact in a JSON number.
const MaxStock = 1_000_000_000_000_000

// A Product is a count of units, and the terms on which they sell.
type Product struct {
	SKU string
	Counts
	Terms
}

// NewProduct returns a product with all its units available.
func NewProduct(sku string, units int64, terms Terms) Product {
	counts := Counts{Stocked: units, Available: units, ShelfVersion: 1}
	return Product{SKU: sku, Counts: counts, Terms: terms}
}

// OffSale says why none of the product may be sold at a time, or returns "".
func (p Product) OffSale(now time.Time) string {
	if p.Short > 0 {
		return fmt.Sprintf("is short: its last count found %d fewer than its unshipped orders need; "+
			"settle those orders, and count again", p.Short)
	}
	return p.Terms.OffSale(now)
}

// Limited reports whether a purchase of the product counts toward any limit.
func (p Product) Limited() bool { return p.LimitPerCustomer != nil || p.LimitGroup != nil }

// LimitLockKey returns the lock key whose units the product's limit counts: its limit group, or else the product.
func (p Product) LimitLockKey() LockKey {
	if p.LimitGroup != nil {
		return GroupLockKey(*p.LimitGroup)
	}
	return ProductLockKey(p.SKU)
}
