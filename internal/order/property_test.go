package order

import (
	"flag"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"shop/internal/stock"
)

var skus = []string{"41", "42", "cap"}

// drawRequest draws any operation. The few keys and customers make them collide.
func drawRequest(t *rapid.T, orders []Order) *Request {
	lines := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Item {
		return line(rapid.SampledFrom(skus).Draw(t, "sku"), rapid.Int64Range(1, 2).Draw(t, "units"))
	}), 1, 3).Draw(t, "lines")
	key, flag := rapid.SampledFrom([]string{"", "", "", "j", "k"}).Draw(t, "key"), rapid.Bool().Draw(t, "flag")
	choices := []*Request{
		buy(key, "ann", lines...), buy(key, "bob", lines...), buy("", "cat", lines[0]),
		keyed(key, Decrement(lines[0], Note{})), keyed(key, Restock(lines[0], Note{})),
		keyed(key, Adjust(Adjustment{SKU: lines[0].SKU, Kind: ChangeBy, Units: lines[0].Quantity})),
		keyed(key, Adjust(Adjustment{SKU: lines[0].SKU, Kind: SetAvailable, Units: lines[0].Quantity})),
		keyed(key, Adjust(Adjustment{SKU: lines[0].SKU, Kind: Count, Units: 3*lines[0].Quantity - 2})),
		keyed(key, Delete("cap")),
		keyed(key, setOnSale(lines[0].SKU, flag)),
	}
	if len(orders) > 0 {
		o := rapid.SampledFrom(orders).Draw(t, "order")
		one := []Item{line(o.Items[0].SKU, 1)}
		shipped := rapid.Ptr(rapid.Bool(), true).Draw(t, "shipped")
		choices = append(choices,
			keyed(key, Confirm(o.ID, flag, nil)), Confirm(o.ID, flag, o.Items),
			Cancel(o.ID, ""), Cancel(o.ID, Confirmed), Extend(o.ID, policy.TTL), Expire(o.ID),
			keyed(key, Amend(o.ID, lines)), Amend(o.ID, lines[:1]),
			Ship(o.ID, nil), keyed(key, Ship(o.ID, one)),
			keyed(key, Return(o.ID, one, ReturnOptions{Restock: flag, Shipped: shipped})))
	}
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, "operation")]
}

// forEachBatch draws a sale, and shows check each batch with the world before and after it.
func forEachBatch(t *testing.T, check func(t *rapid.T, before, after *world, batch []*Request, d *Decision)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(size("41", 4), size("42", 4), product("cap", 6))
		var orders []Order
		for range 12 {
			w.now = w.now.Add(time.Duration(rapid.IntRange(1, 6).Draw(t, "minutes")) * time.Minute)
			batch := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *Request { return drawRequest(t, orders) }), 1, 10).Draw(t, "batch")
			before := w.clone()
			d := w.serve(batch...)
			check(t, before, w, batch, d)
			orders = append(orders, d.Placed...)
		}
	})
}

func TestABatchIsAsIfServedOneAtATime(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, single, batched *world, batch []*Request, d *Decision) {
		for i, want := range outcomes(d) {
			if want == "retry" {
				// A revival that must wait has still expired its order.
				if id := batch[i].OrderID; id != uuid.Nil {
					single.serve(Expire(id))
				}
				continue
			}
			alone := single.serve(batch[i])
			if got := outcomes(alone)[0]; got != want || !reflect.DeepEqual(alone.Results[0].Product, d.Results[i].Product) {
				t.Fatalf("request %d is %s alone, with %+v, but %s in its batch, with %+v", i, got, alone.Results[0].Product, want, d.Results[i].Product)
			}
		}
		if !reflect.DeepEqual(single.products, batched.products) {
			t.Fatalf("one at a time leaves %+v, and the batch %+v", single.products, batched.products)
		}
	})
}

func TestEveryBatchKeepsTheLedgerAndTheLimits(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, _, w *world, _ []*Request, _ *Decision) {
		out, pairs, holdings := maps.Clone(w.decremented), map[string]int64{}, maps.Clone(w.holdings)
		reserved, shipped := map[string]int64{}, map[string]int64{}
		for _, o := range w.orders {
			for _, item := range o.Items {
				if _, exists := w.products[item.SKU]; !exists {
					t.Fatalf("an order names %s, which is deleted", item.SKU)
				}
				switch {
				case !o.live():
					continue
				case o.Status == Reserved:
					reserved[item.SKU] += item.Quantity
				}
				shipped[item.SKU] += item.Shipped
				if item.Shipped < 0 || item.Shipped > item.Quantity {
					t.Fatalf("a line is %+v", item)
				}
				holdings[Holding{o.CustomerID, stock.ProductLockKey(item.SKU)}] -= item.Quantity
				if out[item.SKU] += item.Quantity; item.SKU != "cap" {
					pairs[o.CustomerID] += item.Quantity
				}
			}
		}
		for holding, unexplained := range holdings {
			if unexplained != 0 {
				t.Fatalf("%v differs from the orders by %d", holding, unexplained)
			}
		}
		for sku, p := range w.products {
			if p.Available < 0 || p.Stocked != p.Available+out[sku] {
				t.Fatalf("%s: %d stocked, %d available, %d out", sku, p.Stocked, p.Available, out[sku])
			}
			if p.Reserved != reserved[sku] || p.Shipped != shipped[sku] || p.Decremented != w.decremented[sku] || p.Reserved+p.Confirmed+p.Decremented != out[sku] {
				t.Fatalf("%s has %+v, but its orders have %d reserved and %d shipped", sku, p.Counts, reserved[sku], shipped[sku])
			}
		}
		if slices.ContainsFunc(slices.Collect(maps.Values(pairs)), func(units int64) bool { return units > 2 }) {
			t.Fatalf("the customers hold %v, with a limit of 2", pairs)
		}
	})
}

func TestTheLedgerAndTheEventsFollowTheStock(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, before, after *world, _ []*Request, d *Decision) {
		for _, sku := range skus {
			byLedger, byEvents := before.products[sku].Available, before.products[sku].Available
			for _, m := range d.Movements {
				if m.SKU == sku {
					byLedger += m.Change
				}
			}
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
			if want := after.products[sku].Available; byLedger != want && !d.isDeleted(sku) || byEvents != want {
				t.Fatalf("%s has %d available; the ledger says %d, and the events %d", sku, want, byLedger, byEvents)
			}
		}
	})
}

func TestTheShelfVersionRisesOnlyWithAChangeOfTheShelfOrACount(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, w, _ *world, batch []*Request, _ *Decision) {
		for _, r := range batch {
			before := maps.Clone(w.products)
			d := w.serve(r)
			adjusted := len(d.Events) == 1 && d.Events[0].Type == "stock.adjusted"
			for sku, p := range w.products {
				moved, rise := p.OnHand() != before[sku].OnHand(), p.ShelfVersion-before[sku].ShelfVersion
				if moved && rise != 1 || !moved && !adjusted && rise != 0 {
					t.Fatalf("%s went from %+v to %+v", sku, before[sku].Counts, p.Counts)
				}
			}
		}
	})
}

// A batch is decided again after a refused write, and twice when work is simulated.
func TestDecidingChangesNeitherTheSnapshotNorTheRequests(t *testing.T) {
	forEachBatch(t, func(t *rapid.T, before, _ *world, batch []*Request, d *Decision) {
		snapshot := before.snapshot(batch...)
		again := Decide(snapshot, policy, batch)
		if !reflect.DeepEqual(again.Results, d.Results) || !reflect.DeepEqual(snapshot, before.snapshot(batch...)) {
			t.Fatalf("first %v, and then %v", outcomes(d), outcomes(again))
		}
	})
}
