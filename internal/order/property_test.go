package order

import (
	"flag"
	"maps"
	"reflect"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"shop/internal/stock"
)

var skus = []string{"41", "42", "cap"}

func drawLine(t *rapid.T) Item {
	sku := rapid.SampledFrom(skus).Draw(t, "sku")
	units := rapid.Int64Range(1, 2).Draw(t, "units")
	return line(sku, units)
}

// drawRequest draws any operation. There are few idempotency keys and customers, so that requests often collide.
func drawRequest(t *rapid.T, orders []Order) *Request {
	lines := rapid.SliceOfN(rapid.Custom(drawLine), 1, 3).Draw(t, "lines")
	idempotencyKey := rapid.SampledFrom([]string{"", "", "", "j", "k"}).Draw(t, "key")
	// option is the value of whichever boolean the operation takes.
	option := rapid.Bool().Draw(t, "flag")

	first := lines[0]
	adjust := func(kind AdjustmentKind, units int64) *Request {
		return Adjust(Adjustment{SKU: first.SKU, Kind: kind, Units: units})
	}
	choices := []*Request{
		buy(idempotencyKey, "ann", lines...),
		buy(idempotencyKey, "bob", lines...),
		buy("", "cat", first),
		withIdempotencyKey(idempotencyKey, Decrement(first, Note{})),
		withIdempotencyKey(idempotencyKey, Restock(first, Note{})),
		withIdempotencyKey(idempotencyKey, adjust(ChangeBy, first.Quantity)),
		withIdempotencyKey(idempotencyKey, adjust(SetAvailable, first.Quantity)),
		withIdempotencyKey(idempotencyKey, adjust(SetOnHand, 3*first.Quantity-2)),
		withIdempotencyKey(idempotencyKey, Delete("cap")),
		withIdempotencyKey(idempotencyKey, setOnSale(first.SKU, option)),
	}

	if len(orders) > 0 {
		o := rapid.SampledFrom(orders).Draw(t, "order")
		oneUnit := []Item{line(o.Items[0].SKU, 1)}
		shipped := rapid.Ptr(rapid.Bool(), true).Draw(t, "shipped")
		choices = append(choices,
			withIdempotencyKey(idempotencyKey, Confirm(o.ID, option, nil)),
			Confirm(o.ID, option, o.Items),
			Cancel(o.ID, ""),
			Cancel(o.ID, Confirmed),
			Extend(o.ID, policy.TTL),
			Expire(o.ID),
			withIdempotencyKey(idempotencyKey, Amend(o.ID, lines)),
			Amend(o.ID, lines[:1]),
			Ship(o.ID, nil),
			withIdempotencyKey(idempotencyKey, Ship(o.ID, oneUnit)),
			withIdempotencyKey(idempotencyKey, Return(o.ID, oneUnit, ReturnOptions{Restock: option, Shipped: shipped})),
		)
	}
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, "operation")]
}

// forEachBatch draws a series of batches, and calls check with each batch and the database before and after it.
func forEachBatch(t *testing.T, check func(t *rapid.T, before, after *fakeDB, batch []*Request, d *Decision)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		db := newFakeDB(shoeSize("41", 4), shoeSize("42", 4), product("cap", 6))
		var orders []Order
		for range 12 {
			minutes := rapid.IntRange(1, 6).Draw(t, "minutes")
			db.now = db.now.Add(time.Duration(minutes) * time.Minute)
			request := rapid.Custom(func(t *rapid.T) *Request { return drawRequest(t, orders) })
			batch := rapid.SliceOfN(request, 1, 10).Draw(t, "batch")

			before := db.clone()
			d := db.serve(batch...)
			check(t, before, db, batch, d)
			orders = append(orders, d.Placed...)
		}
	})
}

func TestABatchIsAsIfServedOneAtATime(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, single, batched *fakeDB, batch []*Request, d *Decision) {
		for i, want := range outcomes(d) {
			if want == "retry" {
				// A request that must be retried has still expired its order, if the order was overdue.
				if id := batch[i].OrderID; id != uuid.Nil {
					single.serve(Expire(id))
				}
				continue
			}

			alone := single.serve(batch[i]).Results[0]
			inBatch := d.Results[i]
			if outcome(alone) != want || !reflect.DeepEqual(alone.Product, inBatch.Product) {
				t.Fatalf("request %d is %s alone, with %+v, but %s in its batch, with %+v",
					i, outcome(alone), alone.Product, want, inBatch.Product)
			}
		}
		if !reflect.DeepEqual(single.products, batched.products) {
			t.Fatalf("one at a time leaves %+v, and the batch %+v", single.products, batched.products)
		}
	})
}

// orderTotals are sums over the lines of a database's live orders.
type orderTotals struct {
	// live, reserved and shipped are units by SKU.
	live, reserved, shipped map[string]int64
	holdings                map[Holding]int64
	// shoes are the units of the limit group, by customer.
	shoes map[string]int64
}

// sumOrders also fails the test if any order has an impossible line.
func sumOrders(t *rapid.T, db *fakeDB) orderTotals {
	totals := orderTotals{
		live:     map[string]int64{},
		reserved: map[string]int64{},
		shipped:  map[string]int64{},
		holdings: map[Holding]int64{},
		shoes:    map[string]int64{},
	}
	for _, o := range db.orders {
		for _, item := range o.Items {
			if _, exists := db.products[item.SKU]; !exists {
				t.Fatalf("an order names %s, which is deleted", item.SKU)
			}
			if !o.isLive() {
				continue
			}
			if item.Shipped < 0 || item.Shipped > item.Quantity {
				t.Fatalf("a line is %+v", item)
			}

			totals.live[item.SKU] += item.Quantity
			totals.shipped[item.SKU] += item.Shipped
			totals.holdings[Holding{o.CustomerID, stock.ProductLockKey(item.SKU)}] += item.Quantity
			if o.Status == Reserved {
				totals.reserved[item.SKU] += item.Quantity
			}
			if item.SKU != "cap" {
				totals.shoes[o.CustomerID] += item.Quantity
			}
		}
	}
	return totals
}

func TestEveryBatchKeepsTheLedgerAndTheLimits(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, _, db *fakeDB, _ []*Request, _ *Decision) {
		totals := sumOrders(t, db)

		unexplained := maps.Clone(db.holdings)
		for holding, units := range totals.holdings {
			unexplained[holding] -= units
		}
		for holding, units := range unexplained {
			if units != 0 {
				t.Fatalf("%v differs from the orders by %d", holding, units)
			}
		}

		for sku, p := range db.products {
			sold := totals.live[sku] + db.decremented[sku]
			if p.Available < 0 || p.Stocked != p.Available+sold {
				t.Fatalf("%s: %d stocked, %d available, %d sold", sku, p.Stocked, p.Available, sold)
			}
			if p.Reserved != totals.reserved[sku] || p.Shipped != totals.shipped[sku] {
				t.Fatalf("%s has %+v, but its orders have %d reserved and %d shipped",
					sku, p.Counts, totals.reserved[sku], totals.shipped[sku])
			}
			if p.Decremented != db.decremented[sku] || p.Reserved+p.Confirmed+p.Decremented != sold {
				t.Fatalf("%s has %+v, but %d were sold, %d by decrements", sku, p.Counts, sold, db.decremented[sku])
			}
		}

		for customer, units := range totals.shoes {
			if units > 2 {
				t.Fatalf("%s holds %d, with a limit of 2", customer, units)
			}
		}
	})
}

func TestMovementsAndEventsAddUpToTheAvailableUnits(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, before, after *fakeDB, _ []*Request, d *Decision) {
		for _, sku := range skus {
			byMovements := before.products[sku].Available
			for _, m := range d.Movements {
				if m.SKU == sku {
					byMovements += m.Change
				}
			}

			byEvents := before.products[sku].Available
			for _, event := range d.Events {
				for _, change := range event.Changes {
					if change.SKU == sku {
						byEvents += change.Change
					}
				}
				if byEvents < 0 {
					t.Fatalf("%s: the events run down to %d", sku, byEvents)
				}
			}

			want := after.products[sku].Available
			if (byMovements != want && !d.isDeleted(sku)) || byEvents != want {
				t.Fatalf("%s has %d available; the movements give %d, and the events %d",
					sku, want, byMovements, byEvents)
			}
		}
	})
}

func TestTheShelfVersionRisesOnlyWithAChangeOfTheShelfOrACount(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, db, _ *fakeDB, batch []*Request, _ *Decision) {
		for _, r := range batch {
			before := maps.Clone(db.products)
			d := db.serve(r)
			adjusted := len(d.Events) == 1 && d.Events[0].Type == "stock.adjusted"
			for sku, p := range db.products {
				moved := p.OnHand() != before[sku].OnHand()
				rise := p.ShelfVersion - before[sku].ShelfVersion
				if (moved && rise != 1) || (!moved && !adjusted && rise != 0) {
					t.Fatalf("%s went from %+v to %+v", sku, before[sku].Counts, p.Counts)
				}
			}
		}
	})
}

// The engine relies on this. It decides a batch again after a refused write, and under SIMULATED_WORK it decides the
// same snapshot twice.
func TestDecidingChangesNeitherTheSnapshotNorTheRequests(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, before, _ *fakeDB, batch []*Request, d *Decision) {
		snapshot := before.snapshot(batch...)
		again := Decide(snapshot, policy, batch)
		if !reflect.DeepEqual(again.Results, d.Results) || !reflect.DeepEqual(snapshot, before.snapshot(batch...)) {
			t.Fatalf("first %v, and then %v", outcomes(d), outcomes(again))
		}
	})
}
