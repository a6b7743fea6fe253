package order

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"shop/internal/stock"
)

var policy = Policy{TTL: 10 * time.Minute, MaxTTL: time.Hour}

// A world stands for the database. It gives each batch its snapshot, and stores nothing but the batch's Change.
type world struct {
	now             time.Time
	products        map[string]stock.Product
	orders          map[uuid.UUID]Order
	idempotencyKeys map[string]IdempotencyRecord
	holdings        map[Holding]int64
	// decremented is by SKU.
	decremented map[string]int64
}

func newWorld(products ...stock.Product) *world {
	w := &world{
		now:             time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		products:        map[string]stock.Product{},
		orders:          map[uuid.UUID]Order{},
		idempotencyKeys: map[string]IdempotencyRecord{},
		holdings:        map[Holding]int64{},
		decremented:     map[string]int64{},
	}
	for _, p := range products {
		w.products[p.SKU] = p
	}
	return w
}

func (w *world) clone() *world {
	return &world{
		now:             w.now,
		products:        maps.Clone(w.products),
		orders:          maps.Clone(w.orders),
		idempotencyKeys: maps.Clone(w.idempotencyKeys),
		holdings:        maps.Clone(w.holdings),
		decremented:     maps.Clone(w.decremented),
	}
}

func product(sku string, units int64) stock.Product {
	return stock.NewProduct(sku, units, stock.DefaultTerms)
}

// size returns a product in the limit group "shoe", of which a customer may have two units.
func size(sku string, units int64) stock.Product {
	p := product(sku, units)
	p.LimitGroup = new("shoe")
	p.LimitPerCustomer = new(int64(2))
	return p
}

func line(sku string, units int64) Item { return Item{SKU: sku, Quantity: units} }

func keyed(idempotencyKey string, r *Request) *Request {
	r.IdempotencyKey = idempotencyKey
	return r
}

func buy(idempotencyKey, customer string, lines ...Item) *Request {
	return keyed(idempotencyKey, Place(Cart{Customer: customer, Lines: lines}))
}

func setOnSale(sku string, on bool) *Request {
	return Edit(sku, stock.Patch{Fields: []string{"on_sale"}, Values: stock.Terms{OnSale: on}})
}

// snapshot returns what a batch would read if it held every lock key.
func (w *world) snapshot(requests ...*Request) Snapshot {
	s := Snapshot{
		Now:             w.now,
		Locked:          map[stock.LockKey]bool{},
		Products:        maps.Clone(w.products),
		Orders:          maps.Clone(w.orders),
		IdempotencyKeys: maps.Clone(w.idempotencyKeys),
		Holdings:        map[Holding]int64{},
		HasOrders:       map[string]bool{},
	}
	for _, o := range w.orders {
		for _, item := range o.Items {
			s.HasOrders[item.SKU] = true
		}
	}
	for _, r := range requests {
		for _, lockKey := range r.LockKeys {
			s.Locked[lockKey] = false
		}
	}
	for sku, p := range w.products {
		s.Locked[stock.ProductLockKey(sku)] = true
		s.Locked[p.LimitLockKey()] = true
	}
	for _, needed := range HoldingsNeeded(s, requests) {
		for sku, p := range w.products {
			if p.LimitLockKey() == needed.Of {
				s.Holdings[needed] += w.holdings[Holding{needed.Customer, stock.ProductLockKey(sku)}]
			}
		}
	}
	return s
}

// serve decides one batch, and stores what its write would.
func (w *world) serve(requests ...*Request) *Decision {
	d := Decide(w.snapshot(requests...), policy, requests)
	for _, edited := range d.Edited {
		p := w.products[edited.SKU]
		p.Terms = edited.Terms
		w.products[p.SKU] = p
	}
	for sku, p := range w.products {
		p.Counts = p.Plus(d.Rows[stock.ProductLockKey(sku)].Delta)
		w.products[sku] = p
	}
	for _, o := range slices.Concat(d.Placed, d.Updated) {
		w.orders[o.ID] = o
	}
	for _, m := range d.Movements {
		if m.Kind == "decrement" {
			w.decremented[m.SKU] -= m.Change
		}
	}
	for holding, units := range d.Holdings {
		w.holdings[holding] += units
	}
	for _, sku := range d.Deleted {
		delete(w.products, sku)
	}
	maps.Copy(w.idempotencyKeys, d.IdempotencyKeys)
	return d
}

// reserve places an order of ann's that must be granted.
func (w *world) reserve(lines ...Item) Order {
	result := w.serve(buy("", "ann", lines...)).Results[0]
	if result.Err != nil {
		panic(result.Err)
	}
	return result.Order
}

// outcomes returns the outcome of each of the decision's results.
func outcomes(d *Decision) (words []string) {
	for _, result := range d.Results {
		words = append(words, outcome(result))
	}
	return words
}

// outcome returns the code of a refusal, the text of another error, or else "retry", "replayed" or "ok".
func outcome(result Result) string {
	if refusal, ok := errors.AsType[*Error](result.Err); ok {
		return string(refusal.Code)
	}
	if _, retry := result.Missing(); retry {
		return "retry"
	}
	if result.Err != nil {
		return result.Err.Error()
	}
	if result.Replayed {
		return "replayed"
	}
	return "ok"
}
