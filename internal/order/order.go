// Package order has orders, and the rules of every change of stock. It has no clock and does no I/O.
//
// Each operation has a file, with a function that makes its Request. (Creating and importing products need no decision,
// and make a Change directly.) Decide takes a Snapshot of the database and a batch of requests, and returns a Result
// for each request and one Change to write.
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

// An Order sets units aside for a customer, for as long as it is reserved or confirmed.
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
	// ShippedAt is when the order was first completely shipped: some units had been shipped, and none remained to ship.
	// A shipped order's status stays Confirmed.
	ShippedAt *time.Time `json:"shipped_at"`
	// FinishedAt is the time of the latest change to a finished order (see isFinished), and nil for any other order.
	// Pruning measures the order's age from this time.
	FinishedAt *time.Time `json:"-"`
}

// At returns the order with the status that it has at the given time. An overdue reservation is Expired, even if its
// expiry has not been written yet.
func (o Order) At(now time.Time) Order {
	if o.Status == Reserved && !now.Before(o.ExpiresAt) {
		o.Status = Expired
	}
	return o
}

// isLive reports whether the order is reserved or confirmed, and so holds its units.
func (o Order) isLive() bool { return o.Status == Reserved || o.Status == Confirmed }

// ledgerCounts returns what one of the order's lines contributes to its product's ledger.
func (o Order) ledgerCounts(item Item) stock.Counts {
	switch o.Status {
	case Reserved:
		return stock.Counts{Reserved: item.Quantity}
	case Confirmed:
		return stock.Counts{Confirmed: item.Quantity, Shipped: item.Shipped}
	default:
		return stock.Counts{}
	}
}

// isFinished reports whether the order is cancelled, expired, or confirmed with nothing left to ship.
func (o Order) isFinished() bool {
	if o.Status != Confirmed {
		return !o.isLive()
	}
	return !slices.ContainsFunc(o.Items, func(line Item) bool { return line.unshipped() > 0 })
}

// findLine returns a pointer to the line of o.Items with the SKU. If there is none, the error has the code TooMany,
// since the request asks for more units than the order has.
func (o Order) findLine(sku string) (*Item, error) {
	i, found := slices.BinarySearchFunc(o.Items, Item{SKU: sku}, BySKU)
	if !found {
		return nil, Errorf(TooMany, "the order has no line of sku %q", sku)
	}
	return &o.Items[i], nil
}

// orderedItems lists the order's units in the form of a request's items.
func (o Order) orderedItems() []Item {
	return o.itemsOf(func(line Item) int64 { return line.Quantity })
}

// unshippedItems lists the order's unshipped units in the form of a request's items.
func (o Order) unshippedItems() []Item { return o.itemsOf(Item.unshipped) }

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

// A Reference is the client's own name for an order, or for a change of stock.
type Reference string

// MarshalJSONTo writes an empty reference as null.
func (r Reference) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if r == "" {
		return encoder.WriteToken(jsontext.Null)
	}
	return encoder.WriteToken(jsontext.String(string(r)))
}

// An Item is a number of units of one product: a line of an order or of a request.
type Item struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	// Returned is the number of units that returns have taken off the line. Quantity no longer includes them.
	Returned int64 `json:"returned"`
	// Shipped is the part of Quantity that has been shipped.
	Shipped int64 `json:"shipped"`
}

func (line Item) unshipped() int64 { return line.Quantity - line.Shipped }

// BySKU compares items by SKU, which is how an order's items are sorted.
func BySKU(a, b Item) int { return cmp.Compare(a.SKU, b.SKU) }

// mergeLines returns a copy of lines that is sorted by SKU, with the lines of each SKU added up.
func mergeLines(lines []Item) []Item {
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
