package order

import (
	"maps"
	"slices"

	"github.com/google/uuid"

	"shop/internal/stock"
)

// Rules read and change a decision through the methods in this file.
// The methods show the snapshot as the earlier requests of the batch have left it.

func (d *Decision) product(sku string) stock.Product {
	p := d.snapshot.Products[sku]
	p.Counts = p.Plus(d.Rows[stock.ProductLockKey(sku)].Delta)
	if terms, edited := d.editedTerms[sku]; edited {
		p.Terms = terms
	}
	return p
}

func (d *Decision) order(id uuid.UUID) (Order, bool) {
	if id == uuid.Nil {
		return Order{}, false
	}
	if o, found := d.updatedOrders[id]; found {
		return o, true
	}
	if o, found := d.snapshot.Orders[id]; found {
		return o, true
	}
	if i := slices.IndexFunc(d.Placed, func(o Order) bool { return o.ID == id }); i >= 0 {
		return d.Placed[i], true
	}
	return Order{}, false
}

// markForVersionCheck records that a result depends on the exact state of these rows, and not only on there being
// enough units. It has an effect only on rows that the batch writes.
func (d *Decision) markForVersionCheck(lockKeys ...stock.LockKey) {
	for _, lockKey := range lockKeys {
		d.needsVersionCheck[lockKey] = true
	}
}

// requireUnchanged puts the rows into the write even if their counts stay as they are.
// The write then fails if another writer has changed any of the rows since the read.
func (d *Decision) requireUnchanged(lockKeys ...stock.LockKey) {
	for _, lockKey := range lockKeys {
		d.addDelta(lockKey, stock.Counts{})
	}
	d.markForVersionCheck(lockKeys...)
}

// addDelta puts a row into the write, and adds delta to the change in its counts.
func (d *Decision) addDelta(lockKey stock.LockKey, delta stock.Counts) {
	d.Rows[lockKey] = RowChange{Delta: d.Rows[lockKey].Delta.Plus(delta)}
	d.requestHasWritten = true
}

// A shelfDelta is what the batch has added so far to a product's units on hand and to its shelf version.
type shelfDelta struct{ onHand, version int64 }

func (d *Decision) shelfDeltas(lockKeys []stock.LockKey) []shelfDelta {
	shelves := make([]shelfDelta, len(lockKeys))
	for i, lockKey := range lockKeys {
		delta := d.Rows[lockKey].Delta
		shelves[i] = shelfDelta{onHand: delta.OnHand(), version: delta.ShelfVersion}
	}
	return shelves
}

// raiseShelfVersions runs after each successful request. It raises the shelf version of each product whose units on
// hand the request has changed, unless the request has already raised that version.
func (d *Decision) raiseShelfVersions(lockKeys []stock.LockKey, before []shelfDelta) {
	for i, lockKey := range lockKeys {
		delta := d.Rows[lockKey].Delta
		if delta.OnHand() != before[i].onHand && delta.ShelfVersion == before[i].version {
			d.addDelta(lockKey, stock.Counts{ShelfVersion: 1})
		}
	}
}

// applyMovement changes the available units and records the movement. Only a movement that adds units sets
// RowChange.NeedsVersionCheck. A removal needs no version check under the strategy "atomic", whose write checks that
// enough units remain.
func (d *Decision) applyMovement(m Movement) {
	d.addDelta(stock.ProductLockKey(m.SKU), m.ledgerDelta())
	d.Movements = append(d.Movements, m)
	if m.Change > 0 {
		d.markForVersionCheck(stock.ProductLockKey(m.SKU))
	}
}

// transferUnits moves the items' units from the available units to an order, or back. kind is the Movement.Kind.
func (d *Decision) transferUnits(o Order, items []Item, kind string, dir direction) {
	for _, item := range items {
		units := int64(dir) * item.Quantity
		if units == 0 {
			// The whole line was returned, or an amendment leaves the line as it is, or dir is noMovement.
			continue
		}
		d.applyMovement(Movement{SKU: item.SKU, Kind: kind, Change: units, OrderID: o.ID})
		d.Holdings[Holding{o.CustomerID, stock.ProductLockKey(item.SKU)}] -= units
		if p := d.snapshot.Products[item.SKU]; p.CountsTowardLimit() {
			d.holdingDeltas[Holding{o.CustomerID, p.LimitLockKey()}] -= units
		}
	}
}

// saveOrder adds a changed order to the write. It returns the order with FinishedAt and ShippedAt updated.
func (d *Decision) saveOrder(o Order) Order {
	o.FinishedAt = nil
	if o.isFinished() {
		o.FinishedAt = new(d.snapshot.Now)
	}
	if o.ShippedAt == nil && o.FirstShippedAt != nil {
		// FinishedAt is nil while any units remain to ship, so ShippedAt is set only once none remain.
		o.ShippedAt = o.FinishedAt
	}
	d.replaceOrder(o)
	return o
}

// replaceOrder adds an existing order to the write as it is given, and updates its products' counts to match. An order
// has no version of its own. The versions of its products protect it from concurrent writes.
func (d *Decision) replaceOrder(o Order) {
	before, _ := d.order(o.ID)
	for _, item := range before.Items {
		d.addDelta(stock.ProductLockKey(item.SKU), stock.Counts{}.Minus(before.ledgerCounts(item)))
		d.markForVersionCheck(stock.ProductLockKey(item.SKU))
	}
	for _, item := range o.Items {
		d.addDelta(stock.ProductLockKey(item.SKU), o.ledgerCounts(item))
		d.markForVersionCheck(stock.ProductLockKey(item.SKU))
	}
	d.updatedOrders[o.ID] = o
}

// saveNewOrder adds a newly placed order to the write, and updates its products' counts to match.
func (d *Decision) saveNewOrder(o Order) {
	for _, item := range o.Items {
		d.addDelta(stock.ProductLockKey(item.SKU), o.ledgerCounts(item))
	}
	d.Placed = append(d.Placed, o)
}

func (d *Decision) isDeleted(sku string) bool { return slices.Contains(d.Deleted, sku) }

// completeChange completes the change with what is known only after the last request.
func (d *Decision) completeChange() {
	for lockKey := range d.needsVersionCheck {
		if row, written := d.Rows[lockKey]; written {
			d.Rows[lockKey] = RowChange{Delta: row.Delta, NeedsVersionCheck: true}
		}
	}
	for sku := range d.editedTerms {
		d.Edited = append(d.Edited, d.product(sku))
	}

	d.Updated = slices.Collect(maps.Values(d.updatedOrders))
	for _, o := range d.Updated {
		d.addChangedLines(o)
	}
}

// addChangedLines adds to SavedLines and DroppedLines the differences between an order and its stored lines.
func (d *Decision) addChangedLines(o Order) {
	stored := d.snapshot.Orders[o.ID].Items
	for _, item := range o.Items {
		if !slices.Contains(stored, item) {
			d.SavedLines = append(d.SavedLines, Line{o.ID, item})
		}
	}
	for _, item := range stored {
		if _, kept := slices.BinarySearchFunc(o.Items, item, BySKU); !kept {
			d.DroppedLines = append(d.DroppedLines, Line{o.ID, item})
		}
	}
}
