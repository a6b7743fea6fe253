package order

import (
	"maps"
	"slices"

	"github.com/google/uuid"

	"shop/internal/stock"
)

// Rules read and change a decision through these methods, which show the snapshot as the requests so far have left it.

func (d *Decision) product(sku string) stock.Product {
	p := d.snapshot.Products[sku]
	p.Counts = p.Plus(d.Rows[stock.ProductLockKey(sku)].Delta)
	if terms, edited := d.terms[sku]; edited {
		p.Terms = terms
	}
	return p
}

func (d *Decision) order(id uuid.UUID) (o Order, found bool) {
	if id == uuid.Nil {
		return o, false
	}
	if o, found = d.orders[id]; found {
		return o, true
	}
	if o, found = d.snapshot.Orders[id]; found {
		return o, true
	}
	if i := slices.IndexFunc(d.Placed, func(o Order) bool { return o.ID == id }); i >= 0 {
		return d.Placed[i], true
	}
	return o, false
}

// relyOn notes that a result rests on the exact state of the keys, and not only on there being enough units.
func (d *Decision) relyOn(keys ...stock.LockKey) {
	for _, key := range keys {
		d.exact[key] = true
	}
}

// fence puts the keys' rows into the write even if their counts stay as they are, so that the write fails if another has changed them.
func (d *Decision) fence(keys ...stock.LockKey) {
	for _, key := range keys {
		d.add(key, stock.Counts{})
	}
	d.relyOn(keys...)
}

func (d *Decision) add(key stock.LockKey, delta stock.Counts) {
	d.Rows[key] = RowChange{Delta: d.Rows[key].Delta.Plus(delta)}
	d.wrote = true
}

// shelves returns what the batch has done so far to each product's shelf.
func (d *Decision) shelves(keys []stock.LockKey) []shelf {
	shelves := make([]shelf, len(keys))
	for i, key := range keys {
		delta := d.Rows[key].Delta
		shelves[i] = shelf{onHand: delta.OnHand(), version: delta.ShelfVersion}
	}
	return shelves
}

type shelf struct{ onHand, version int64 }

// raiseShelfVersions is for after a request. It raises the version of each shelf that the request has changed,
// unless the request has done that itself.
func (d *Decision) raiseShelfVersions(keys []stock.LockKey, before []shelf) {
	for i, key := range keys {
		delta := d.Rows[key].Delta
		if delta.OnHand() != before[i].onHand && delta.ShelfVersion == before[i].version {
			d.add(key, stock.Counts{ShelfVersion: 1})
		}
	}
}

// move changes the available units. Only taking units is right whatever other writers have done since the read.
func (d *Decision) move(m Movement) {
	d.add(stock.ProductLockKey(m.SKU), m.counts())
	d.Movements = append(d.Movements, m)
	if m.Change > 0 {
		d.relyOn(stock.ProductLockKey(m.SKU))
	}
}

// transfer moves the items' units between the available ones and an order.
func (d *Decision) transfer(o Order, items []Item, kind string, dir direction) {
	for _, item := range items {
		units := int64(dir) * item.Quantity
		if units == 0 { // all of this line was returned, or a changed cart keeps it
			continue
		}
		d.move(Movement{SKU: item.SKU, Kind: kind, Change: units, OrderID: o.ID})
		d.Holdings[Holding{o.CustomerID, stock.ProductLockKey(item.SKU)}] -= units
		if p := d.snapshot.Products[item.SKU]; p.Limited() {
			d.gained[Holding{o.CustomerID, p.LimitLockKey()}] -= units
		}
	}
}

// save stores an order to which something has happened, and returns it with the times that follow from that.
func (d *Decision) save(o Order) Order {
	o.FinishedAt = nil
	if o.finished() {
		o.FinishedAt = new(d.snapshot.Now)
	}
	if o.ShippedAt == nil && o.FirstShippedAt != nil {
		o.ShippedAt = o.FinishedAt
	}
	d.rewrite(o)
	return o
}

// rewrite stores an order that was read, and brings its products' counts into line with it.
// An order has no version of its own: those of its products stand for it.
func (d *Decision) rewrite(o Order) {
	before, _ := d.order(o.ID)
	for _, item := range before.Items {
		d.add(stock.ProductLockKey(item.SKU), stock.Counts{}.Minus(before.counts(item)))
		d.relyOn(stock.ProductLockKey(item.SKU))
	}
	for _, item := range o.Items {
		d.add(stock.ProductLockKey(item.SKU), o.counts(item))
		d.relyOn(stock.ProductLockKey(item.SKU))
	}
	d.orders[o.ID] = o
}

// saveNew stores an order that this batch has placed.
func (d *Decision) saveNew(o Order) {
	for _, item := range o.Items {
		d.add(stock.ProductLockKey(item.SKU), o.counts(item))
	}
	d.Placed = append(d.Placed, o)
}

func (d *Decision) isDeleted(sku string) bool { return slices.Contains(d.Deleted, sku) }

// listUpdates completes the change with what is known only after the last request.
func (d *Decision) listUpdates() {
	for key := range d.exact {
		if row, written := d.Rows[key]; written {
			d.Rows[key] = RowChange{Delta: row.Delta, Exact: true}
		}
	}
	for sku := range d.terms {
		d.Edited = append(d.Edited, d.product(sku))
	}
	d.Updated = slices.Collect(maps.Values(d.orders))
	for _, o := range d.Updated {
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
}
