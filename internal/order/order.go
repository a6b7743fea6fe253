// Package order has orders, and the rules of every change of stock. It has no clock and does no I/O.
//
// Each operation has a file, with a function that makes its Request. Decide takes a Snapshot of the
// database and a batch of requests, and returns a Result for each request and one Change to write.
package order

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"shop/internal/stock"
)

// A Status is the state of an order. A reserved order can reach any other status.
// A confirmed or expired order can still be cancelled. A late payment can confirm an expired order.
type Status string

// The statuses of an order.
const (
	Reserved  Status = "reserved"
	Confirmed Status = "confirmed"
	Cancelled Status = "cancelled"
	Expired   Status = "expired"
)

// An Order holds units for a customer.
type Order struct {
	ID         uuid.UUID `json:"id"`
	CustomerID string    `json:"customer_id"`
	// Items are sorted by SKU, and no SKU appears twice.
	Items     []Item    `json:"items"`
	Status    Status    `json:"status"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	Reference Reference `json:"reference"`

	// Each of the times below is nil until its event has happened.

	ConfirmedAt    *time.Time `json:"confirmed_at"`
	CancelledAt    *time.Time `json:"-"`
	FirstShippedAt *time.Time `json:"-"`
	// ShippedAt is the first time at which some units had been shipped and none was waiting.
	// A shipped order's status stays Confirmed.
	ShippedAt *time.Time `json:"shipped_at"`
	// FinishedAt is the last time that anything happened to a finished order. It is nil for any other order.
	FinishedAt *time.Time `json:"-"`
}

// At returns the order as it stands at a time. An overdue order is expired, though its units may not be back yet.
func (o Order) At(now time.Time) Order {
	if o.Status == Reserved && !now.Before(o.ExpiresAt) {
		o.Status = Expired
	}
	return o
}

// live reports whether the order has its units.
func (o Order) live() bool { return o.Status == Reserved || o.Status == Confirmed }

// counts returns what one of the order's lines contributes to its product's ledger.
func (o Order) counts(item Item) stock.Counts {
	switch o.Status {
	case Reserved:
		return stock.Counts{Reserved: item.Quantity}
	case Confirmed:
		return stock.Counts{Confirmed: item.Quantity, Shipped: item.Shipped}
	default:
		return stock.Counts{}
	}
}

// finished reports whether the order is cancelled, expired, or confirmed with nothing left to ship.
func (o Order) finished() bool {
	if o.Status != Confirmed {
		return !o.live()
	}
	return !slices.ContainsFunc(o.Items, func(line Item) bool { return line.waiting() > 0 })
}

// line returns a pointer into o.Items. If the order has no line with the SKU, the error has the code TooMany.
func (o Order) line(sku string) (*Item, error) {
	i, found := slices.BinarySearchFunc(o.Items, Item{SKU: sku}, BySKU)
	if !found {
		return nil, Errorf(TooMany, "the order has no line of sku %q", sku)
	}
	return &o.Items[i], nil
}

// units lists the order's units in the form of a request's items.
func (o Order) units() []Item { return o.itemsOf(func(line Item) int64 { return line.Quantity }) }

// waiting lists the order's unshipped units in the form of a request's items.
func (o Order) waiting() []Item { return o.itemsOf(Item.waiting) }

// itemsOf returns an item for each line whose quantity, as the given function measures it, is positive.
func (o Order) itemsOf(quantity func(Item) int64) (items []Item) {
	for _, line := range o.Items {
		units := quantity(line)
		if units > 0 {
			items = append(items, Item{SKU: line.SKU, Quantity: units})
		}
	}
	return items
}

// A Reference is the caller's own name for an order, or for a change of stock.
type Reference string

// MarshalJSONTo writes an empty reference as null.
func (r Reference) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if r == "" {
		return encoder.WriteToken(jsontext.Null)
	}
	return encoder.WriteToken(jsontext.String(string(r)))
}

// An Item is a number of units of one product.
type Item struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	// Returned is the number of units that an order gave back. Quantity no longer includes them.
	Returned int64 `json:"returned"`
	// Shipped is the part of Quantity that has been shipped.
	Shipped int64 `json:"shipped"`
}

func (line Item) waiting() int64 { return line.Quantity - line.Shipped }

// BySKU compares items by SKU, which is how an order's items are sorted.
func BySKU(a, b Item) int { return cmp.Compare(a.SKU, b.SKU) }

// merge returns a copy of lines that is sorted by SKU, with the lines of each SKU added up.
func merge(lines []Item) []Item {
	lines = slices.Clone(lines)
	slices.SortFunc(lines, BySKU)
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

func productLockKeys(items ...Item) []stock.LockKey {
	lockKeys := make([]stock.LockKey, len(items))
	for i, item := range items {
		lockKeys[i] = stock.ProductLockKey(item.SKU)
	}
	return lockKeys
}
