// Package stock has products, the terms on which they sell, and the checks of their fields. It does no I/O.
package stock

import (
	"fmt"
	"time"
)

// MaxStock is the highest value of a product's Stocked. It is below 2^53, so every count is exact as a JSON number.
const MaxStock = 1_000_000_000_000_000

// A Product is a SKU with its ledger and its terms of sale.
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

// OffSaleReason returns why the product cannot be sold at the given time, or "" if it can. The reason is a phrase that
// follows the SKU in a message, such as "is not on sale".
func (p Product) OffSaleReason(now time.Time) string {
	if p.Short > 0 {
		return fmt.Sprintf("is short: its last count found %d fewer than its unshipped orders need; "+
			"cancel or reduce those orders, and count again", p.Short)
	}
	return p.Terms.OffSaleReason(now)
}

// CountsTowardLimit reports whether a customer's order of the product may count toward a limit: the product's own, or
// that of another product in the same group.
func (p Product) CountsTowardLimit() bool { return p.LimitPerCustomer != nil || p.LimitGroup != nil }

// LimitLockKey returns the lock key to which the per-customer limit applies: the product's limit group if it has one,
// or else the product itself.
func (p Product) LimitLockKey() LockKey {
	if p.LimitGroup != nil {
		return GroupLockKey(*p.LimitGroup)
	}
	return ProductLockKey(p.SKU)
}
