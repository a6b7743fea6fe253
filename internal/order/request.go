package order

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/google/uuid"

	"shop/internal/stock"
)

type action string

// These names are hashed into stored fingerprints, and must not change.
const (
	place     action = "order"
	decrement action = "decrement"
	restock   action = "restock"
	confirm   action = "confirm"
	cancel    action = "cancel"
	expire    action = "expire"
)

type fingerprint [sha256.Size]byte

// A request is one wish to change stock.
type request struct {
	action action
	// items name the products to guard, in sorted order.
	items    []Item
	customer string
	// orders has the id for a new order, or those of the orders to change.
	orders []uuid.UUID

	key         string
	fingerprint fingerprint
}

// An answer is what a request gets. With a refusal, nothing else is set.
type answer struct {
	order    Order
	product  stock.Product
	replayed bool
	refusal  *Error
}

// withKey fingerprints the request as parsed, so that spelling and the order of lines do not matter.
func (r *request) withKey(key string) *request {
	if r.key = key; key == "" {
		return r
	}
	text := append(make([]byte, 0, 256), r.action...)
	text = append(append(append(text, 0), r.customer...), 0)
	for _, item := range r.items {
		text = append(append(text, item.SKU...), 0)
		text = binary.BigEndian.AppendUint64(text, uint64(item.Quantity))
	}
	r.fingerprint = sha256.Sum256(text)
	return r
}

func (r *request) skus() []string {
	skus := make([]string, len(r.items))
	for i, item := range r.items {
		skus[i] = item.SKU
	}
	return skus
}

// merge sorts lines by SKU and adds up those of one SKU.
func merge(lines []Item) []Item {
	lines = slices.Clone(lines)
	slices.SortFunc(lines, func(a, b Item) int { return cmp.Compare(a.SKU, b.SKU) })
	items := lines[:0]
	for _, line := range lines {
		if last := len(items) - 1; last >= 0 && items[last].SKU == line.SKU {
			items[last].Quantity += line.Quantity
		} else {
			items = append(items, line)
		}
	}
	return items
}
