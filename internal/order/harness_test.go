package order

import (
	"maps"
	"time"

	"github.com/google/uuid"

	"shop/internal/stock"
)

const (
	usualTTL   = 10 * time.Minute
	longestTTL = time.Hour
)

// A world is what decide has decided so far. It gives each batch its facts, and takes in its draft.
type world struct {
	now      time.Time
	products map[string]stock.Product
	orders   map[uuid.UUID]Order
	keys     map[string]keyUse
	// decremented is by SKU.
	decremented map[string]int64
}

func newWorld(products ...stock.Product) *world {
	w := &world{
		now:      time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		products: map[string]stock.Product{}, orders: map[uuid.UUID]Order{}, keys: map[string]keyUse{}, decremented: map[string]int64{},
	}
	for _, p := range products {
		w.products[p.SKU] = p
	}
	return w
}

func (w *world) clone() *world {
	return &world{
		now: w.now, products: maps.Clone(w.products), orders: maps.Clone(w.orders), keys: maps.Clone(w.keys), decremented: maps.Clone(w.decremented),
	}
}

func product(sku string, units int64) stock.Product {
	return stock.Product{SKU: sku, Stocked: units, Available: units, OnSale: true}
}

// size is a product of the group "shoe", of which a customer may have two.
func size(sku string, units int64) stock.Product {
	p := product(sku, units)
	p.LimitGroup, p.LimitPerCustomer = new("shoe"), new(int64(2))
	return p
}

func line(sku string, units int64) Item { return Item{SKU: sku, Quantity: units} }

func buy(key, customer string, lines ...Item) *request {
	return place(key, Cart{Customer: customer, Lines: lines}, usualTTL)
}

// facts are those of a hold on every name.
func (w *world) facts() facts {
	f := facts{
		Reading: stock.Reading{Now: w.now, Rows: map[string]stock.Row{}},
		keys:    maps.Clone(w.keys), orders: maps.Clone(w.orders), held: map[string]holdings{},
	}
	for sku, p := range w.products {
		f.Rows[sku] = stock.Row{Product: p}
		if p.LimitGroup != nil {
			f.Rows[countsUnder(p)] = stock.Row{}
		}
	}
	for _, o := range w.orders {
		if f.held[o.CustomerID] == nil {
			f.held[o.CustomerID] = holdings{}
		}
		for _, item := range o.Items {
			if o.live() {
				f.held[o.CustomerID][countsUnder(w.products[item.SKU])] += item.Quantity
			}
		}
	}
	return f
}

// serve decides one batch, and stores what its write would.
func (w *world) serve(requests ...*request) *draft {
	d := decide(w.facts(), requests)
	for sku := range w.products {
		w.products[sku] = d.product(sku)
	}
	for _, o := range d.placed {
		w.orders[o.ID] = o
	}
	for _, m := range d.movements {
		if m.kind == "decrement" {
			w.decremented[m.sku] -= m.change
		}
	}
	maps.Copy(w.orders, d.changed)
	maps.Copy(w.keys, d.keys)
	return d
}

// reserve places an order of ann's that must be granted.
func (w *world) reserve(lines ...Item) Order {
	v := w.serve(buy("", "ann", lines...)).verdicts[0]
	if v.refusal != nil {
		panic(v.refusal)
	}
	return v.order
}

// outcomes has a word for each verdict: the code of its refusal, or what else became of it.
func outcomes(d *draft) []string {
	return column(d.verdicts, func(v verdict) string {
		switch {
		case v.refusal != nil:
			return string(v.refusal.Code)
		case v.postponed:
			return "postponed"
		case v.replayed:
			return "replayed"
		}
		return "ok"
	})
}
