package order

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/google/uuid"

	"shop/internal/schedule"
	"shop/internal/stock"
)

// A request is one wish to change stock.
type request struct {
	class schedule.Class
	// skus are the products to guard, sorted. names has them, and then the limit groups.
	skus, names []string
	// customer is set if the request takes units for one, so that limits apply.
	customer string
	// orders are those that decide needs to see.
	orders []uuid.UUID
	// decide makes the request's changes to the draft. All its products exist. If it
	// refuses, it must leave stock and orders as they were. It may be called again, on another draft.
	decide func(*draft) answer

	key         string
	fingerprint fingerprint

	answer answer
}

func (r *request) Names() []string { return r.names }

func (r *request) Class() schedule.Class { return r.class }

// An answer is what a request gets. With a refusal, nothing else counts.
type answer struct {
	order Order
	// product is the request's first, as the request left it.
	product  stock.Product
	replayed bool
	refusal  *Error
	// postponed says that this batch cannot decide the request. It keeps its place.
	postponed bool
}

func refuse(why *Error) answer { return answer{refusal: why} }

// A fingerprint stands for a request as parsed, so that spelling and the order of lines do not matter.
type fingerprint [sha256.Size]byte

// withKey makes the request idempotent, unless key is empty. Fingerprints are stored, so what goes
// into them must never change. The extras are a request's optional fields, and are left out while all are empty.
func (r *request) withKey(key, operation, subject string, items []Item, extras ...string) *request {
	if r.key = key; key == "" {
		return r
	}
	text := append(make([]byte, 0, 256), operation...)
	text = append(append(append(text, 0), subject...), 0)
	for _, item := range items {
		text = append(append(text, item.SKU...), 0)
		text = binary.BigEndian.AppendUint64(text, uint64(item.Quantity))
	}
	if cmp.Or(extras...) != "" {
		for _, extra := range extras {
			text = append(append(text, 0), extra...)
		}
	}
	r.fingerprint = sha256.Sum256(text)
	return r
}

func skusOf(items []Item) []string { return column(items, func(item Item) string { return item.SKU }) }

func bySKU(a, b Item) int { return cmp.Compare(a.SKU, b.SKU) }

// merge sorts lines by SKU and adds up those of one SKU.
func merge(lines []Item) []Item {
	lines = slices.Clone(lines)
	slices.SortFunc(lines, bySKU)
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
