package order

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"shop/internal/stock"
)

var policy = ReservationPolicy{TTL: 10 * time.Minute, MaxTTL: time.Hour}

// A fakeDB is an in-memory database. It gives each batch its snapshot, and applies the batch's Change.
type fakeDB struct {
	now             time.Time
	products        map[string]stock.Product
	orders          map[uuid.UUID]Order
	idempotencyKeys map[string]IdempotencyRecord
	holdings        map[Holding]int64
	// decremented has the decremented units of each SKU.
	decremented map[string]int64
}

func newFakeDB(products ...stock.Product) *fakeDB {
	db := &fakeDB{
		now:             time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		products:        map[string]stock.Product{},
		orders:          map[uuid.UUID]Order{},
		idempotencyKeys: map[string]IdempotencyRecord{},
		holdings:        map[Holding]int64{},
		decremented:     map[string]int64{},
	}
	for _, p := range products {
		db.products[p.SKU] = p
	}
	return db
}

func (db *fakeDB) clone() *fakeDB {
	return &fakeDB{
		now:             db.now,
		products:        maps.Clone(db.products),
		orders:          maps.Clone(db.orders),
		idempotencyKeys: maps.Clone(db.idempotencyKeys),
		holdings:        maps.Clone(db.holdings),
		decremented:     maps.Clone(db.decremented),
	}
}

func product(sku string, units int64) stock.Product {
	return stock.NewProduct(sku, units, stock.DefaultTerms)
}

// shoeSize returns a product in the limit group "shoe". A customer may have two units of the group in all.
func shoeSize(sku string, units int64) stock.Product {
	p := product(sku, units)
	p.LimitGroup = new("shoe")
	p.LimitPerCustomer = new(int64(2))
	return p
}

func line(sku string, units int64) Item { return Item{SKU: sku, Quantity: units} }

func withIdempotencyKey(idempotencyKey string, r *Request) *Request {
	r.IdempotencyKey = idempotencyKey
	return r
}

func buy(idempotencyKey, customer string, lines ...Item) *Request {
	return withIdempotencyKey(idempotencyKey, Place(Cart{Customer: customer, Lines: lines}))
}

func setOnSale(sku string, on bool) *Request {
	return Edit(sku, stock.Patch{Fields: []string{"on_sale"}, Values: stock.Terms{OnSale: on}})
}

// snapshot returns what a batch would read if it held every lock key.
func (db *fakeDB) snapshot(requests ...*Request) Snapshot {
	s := Snapshot{
		Now:             db.now,
		LockedRows:      map[stock.LockKey]bool{},
		Products:        maps.Clone(db.products),
		Orders:          maps.Clone(db.orders),
		IdempotencyKeys: maps.Clone(db.idempotencyKeys),
		Holdings:        map[Holding]int64{},
		HasOrders:       map[string]bool{},
	}
	for _, o := range db.orders {
		for _, item := range o.Items {
			s.HasOrders[item.SKU] = true
		}
	}
	for _, r := range requests {
		for _, lockKey := range r.LockKeys {
			s.LockedRows[lockKey] = false
		}
	}
	for sku, p := range db.products {
		s.LockedRows[stock.ProductLockKey(sku)] = true
		s.LockedRows[p.LimitLockKey()] = true
	}
	for _, needed := range HoldingsNeeded(s, requests) {
		for sku, p := range db.products {
			if p.LimitLockKey() == needed.LockKey {
				s.Holdings[needed] += db.holdings[Holding{needed.Customer, stock.ProductLockKey(sku)}]
			}
		}
	}
	return s
}

// serve decides one batch, and stores what its write would.
func (db *fakeDB) serve(requests ...*Request) *Decision {
	d := Decide(db.snapshot(requests...), policy, requests)
	for _, edited := range d.Edited {
		p := db.products[edited.SKU]
		p.Terms = edited.Terms
		db.products[p.SKU] = p
	}
	for sku, p := range db.products {
		p.Counts = p.Plus(d.Rows[stock.ProductLockKey(sku)].Delta)
		db.products[sku] = p
	}
	for _, o := range slices.Concat(d.Placed, d.Updated) {
		db.orders[o.ID] = o
	}
	for _, m := range d.Movements {
		if m.Kind == "decrement" {
			db.decremented[m.SKU] -= m.Change
		}
	}
	for holding, units := range d.Holdings {
		db.holdings[holding] += units
	}
	for _, sku := range d.Deleted {
		delete(db.products, sku)
	}
	maps.Copy(db.idempotencyKeys, d.IdempotencyKeys)
	return d
}

// reserve places an order for the customer "ann", and panics if it is refused.
func (db *fakeDB) reserve(lines ...Item) Order {
	result := db.serve(buy("", "ann", lines...)).Results[0]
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
	if _, retry := result.NeedsRetry(); retry {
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
