package order

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"shop/internal/stock"
)

func expect(t *testing.T, d *Decision, want ...string) {
	t.Helper()
	if got := outcomes(d); !slices.Equal(got, want) {
		t.Fatalf("the outcomes are %v, want %v", got, want)
	}
}

func expectAvailable(t *testing.T, w *world, want int64) {
	t.Helper()
	if got := w.products["a"].Available; got != want {
		t.Fatalf("a has %d available, want %d", got, want)
	}
}

func TestTheEarlierRequestGetsTheLastUnits(t *testing.T) {
	w := newWorld(product("a", 3))
	expect(t, w.serve(buy("", "ann", line("a", 2)), buy("", "bob", line("a", 2)), buy("", "cat", line("a", 1))), "ok", "sold_out", "ok")
	expectAvailable(t, w, 0)
}

func TestACartIsWholeOrNothingAndNamesEveryShortLine(t *testing.T) {
	w := newWorld(product("a", 1), product("b", 5), product("c", 0))
	d := w.serve(buy("", "ann", line("c", 1), line("a", 1), line("b", 1), line("a", 1)))
	refusal, _ := errors.AsType[*Error](d.Results[0].Err)
	want := []Shortage{{SKU: "a", Quantity: 2, Available: 1}, {SKU: "c", Quantity: 1}}
	if got := refusal.Short; !slices.Equal(got, want) || d.Writes() {
		t.Fatalf("short of %v, want %v; writes: %t", got, want, d.Writes())
	}
}

func TestOneRequestsMistakeLeavesItsNeighboursAlone(t *testing.T) {
	w := newWorld(product("a", 9))
	w.serve(buy("used", "ann", line("a", 1)))
	w.keys["closed"] = IdempotencyRecord{}
	expect(t, w.serve(
		buy("used", "bob", line("a", 1)), buy("closed", "bob", line("a", 1)), buy("", "bob", line("a", 1), line("gone", 1)), buy("new", "bob", line("a", 1)),
	), "idempotency_key_reused", "idempotency_key_reused", "not_found", "ok")
	expectAvailable(t, w, 7)
}

func TestATwinByKeyStandsOrFallsWithTheWrite(t *testing.T) {
	w := newWorld(product("a", 1))
	d := w.serve(buy("k", "ann", line("a", 1)), buy("k", "ann", line("a", 1)))
	expect(t, d, "ok", "replayed")
	if first, twin := d.Results[0], d.Results[1]; !first.NeedsCommit || !twin.NeedsCommit || first.Order.ID != twin.Order.ID {
		t.Fatalf("the twins are %+v and %+v", first, twin)
	}
	later := w.serve(buy("k", "ann", line("a", 1)))
	if expect(t, later, "replayed"); later.Writes() || later.Results[0].NeedsCommit {
		t.Fatal("the repeat of a stored key needs a write")
	}
}

func TestARefusalDoesNotUseItsKey(t *testing.T) {
	w := newWorld(product("a", 0))
	expect(t, w.serve(buy("k", "ann", line("a", 1)), Restock(line("a", 1), Note{}), buy("k", "ann", line("a", 1))), "sold_out", "ok", "ok")
}

func TestALimitCountsTheWholeGroupAndTheBatchSoFar(t *testing.T) {
	w := newWorld(size("41", 9), size("42", 9), size("43", 9))
	first := w.reserve(line("41", 1))
	expect(t, w.serve(
		buy("", "ann", line("42", 1), line("43", 1)), buy("", "ann", line("42", 1)), buy("", "ann", line("43", 1)),
		Return(first.ID, first.Items, ReturnOptions{Restock: false}), buy("", "ann", line("43", 1)),
	), "limit_exceeded", "ok", "limit_exceeded", "ok", "ok")
}

func TestARequestWaitsForABatchThatHasAllItsKeys(t *testing.T) {
	w := newWorld(size("41", 9), product("cap", 9))
	o := w.reserve(line("cap", 1))
	for key, r := range map[stock.LockKey]*Request{
		stock.GroupLockKey("shoe"):  buy("", "ann", line("41", 1)),
		stock.ProductLockKey("cap"): Confirm(o.ID, false, nil),
	} {
		snapshot := w.snapshot(r)
		delete(snapshot.Locked, key)
		d := Decide(snapshot, policy, []*Request{r})
		if missing, _ := d.Results[0].Missing(); !slices.Equal(missing, []stock.LockKey{key}) || d.Writes() {
			t.Errorf("without %s it asks for %v, and writes: %t", key, missing, d.Writes())
		}
	}
}

func TestAGroupWithoutARowIsNotAskedForAgainAndAgain(t *testing.T) {
	snapshot := newWorld(size("41", 9)).snapshot()
	snapshot.Locked[stock.GroupLockKey("shoe")] = false
	expect(t, Decide(snapshot, policy, []*Request{buy("", "ann", line("41", 1))}), "unavailable")
}

func TestWhatEachRequestDoesToAnOrderOfEachStatus(t *testing.T) {
	type onOrder func(Order) *Request
	cancelIf := func(status Status) onOrder { return func(o Order) *Request { return Cancel(o.ID, status) } }
	for name, c := range map[string]struct {
		request onOrder
		// Each has the outcome and the units then available, for an order of 1 of 5 that was reserved, confirmed, expired and cancelled.
		want string
	}{
		"extend": {
			func(o Order) *Request { return Extend(o.ID, time.Hour) },
			"reserved 4, confirmed 4, order_closed 5, order_closed 5",
		},
		"confirm": {
			func(o Order) *Request { return Confirm(o.ID, false, nil) },
			"confirmed 4, confirmed 4, order_closed 5, order_closed 5",
		},
		"revive": {
			func(o Order) *Request { return Confirm(o.ID, true, nil) },
			"confirmed 4, confirmed 4, confirmed 4, order_closed 5",
		},
		"return": {
			func(o Order) *Request { return Return(o.ID, o.Items, ReturnOptions{Restock: true}) },
			"reserved 5, confirmed 5, order_closed 5, order_closed 5",
		},
		"cancel":              {cancelIf(""), "cancelled 5, wrong_status 4, cancelled 5, cancelled 5"},
		"cancel if reserved":  {cancelIf(Reserved), "cancelled 5, wrong_status 4, wrong_status 5, cancelled 5"},
		"cancel if confirmed": {cancelIf(Confirmed), "wrong_status 4, cancelled 5, wrong_status 5, cancelled 5"},
		"cancel if expired":   {cancelIf(Expired), "wrong_status 4, wrong_status 4, cancelled 5, cancelled 5"},
	} {
		var got []string
		for _, status := range []Status{Reserved, Confirmed, Expired, Cancelled} {
			w := newWorld(product("a", 5))
			o := w.reserve(line("a", 1))
			if status == Expired {
				w.now = o.ExpiresAt
			} else if status != Reserved {
				w.serve(map[Status]*Request{Confirmed: Confirm(o.ID, false, nil), Cancelled: Cancel(o.ID, "")}[status])
			}
			d := w.serve(c.request(o))
			got = append(got, fmt.Sprint(cmp.Or(string(d.Results[0].Order.Status), outcomes(d)[0]), " ", w.products["a"].Available))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAYesThatChangesNothingStillUsesItsKey(t *testing.T) {
	w := newWorld(product("a", 9))
	if d := w.serve(keyed("k", setOnSale("a", true))); !d.Writes() || !d.Results[0].NeedsCommit {
		t.Fatal("the key is not written")
	}
	expect(t, w.serve(setOnSale("a", false), keyed("k", setOnSale("a", true)), buy("", "ann", line("a", 1))), "ok", "replayed", "not_on_sale")
}

func TestAWindowIncludesItsOpeningAndNotItsClose(t *testing.T) {
	w := newWorld()
	p := product("a", 9)
	p.OpensAt, p.ClosesAt = new(w.now.Add(time.Minute)), new(w.now.Add(2*time.Minute))
	w.products["a"] = p
	for _, want := range []string{"not_on_sale", "ok", "not_on_sale"} {
		expect(t, w.serve(buy("", "ann", line("a", 1)), Decrement(line("a", 1), Note{}), Restock(line("a", 1), Note{})), want, want, "ok")
		w.now = w.now.Add(time.Minute)
	}
}

func TestAWithdrawalBindsTheRestOfItsBatch(t *testing.T) {
	w := newWorld(product("a", 9))
	withdraw := setOnSale("a", false)
	expect(t, w.serve(buy("", "ann", line("a", 1)), withdraw, buy("", "bob", line("a", 1))), "ok", "ok", "not_on_sale")
}

func TestAnOverdueOrderIsExpiredBeforeAnythingElseIsDoneToIt(t *testing.T) {
	w := newWorld(product("a", 1))
	o := w.reserve(line("a", 1))
	w.now = o.ExpiresAt
	expect(t, w.serve(Extend(o.ID, time.Minute), Confirm(o.ID, false, nil)), "order_closed", "order_closed")
	expectAvailable(t, w, 1)
}

func TestALatePaymentTakesItsUnitsOnce(t *testing.T) {
	w := newWorld(product("a", 2))
	o := w.reserve(line("a", 1))
	w.now = o.ExpiresAt
	expect(t, w.serve(Confirm(o.ID, true, nil), Confirm(o.ID, true, nil), Cancel(o.ID, "")), "ok", "ok", "wrong_status")
	expectAvailable(t, w, 1)
}

func TestALatePaymentLosesToAnEarlierBuyerAndToACancel(t *testing.T) {
	w := newWorld(product("a", 1))
	o := w.reserve(line("a", 1))
	w.now = o.ExpiresAt
	expect(t, w.clone().serve(Expire(o.ID), buy("", "bob", line("a", 1)), Confirm(o.ID, true, nil)),
		"ok", "ok", "sold_out")
	expect(t, w.serve(Cancel(o.ID, ""), Confirm(o.ID, true, nil)), "ok", "order_closed")
}

func TestAnExtensionNeverShortensAndStopsAtTheLongest(t *testing.T) {
	w := newWorld(product("a", 1))
	o := w.reserve(line("a", 1))
	d := w.serve(Extend(o.ID, time.Second), Extend(o.ID, 2*policy.MaxTTL))
	if short, long := d.Results[0].Order.ExpiresAt, d.Results[1].Order.ExpiresAt; !short.Equal(o.ExpiresAt) || !long.Equal(o.CreatedAt.Add(policy.MaxTTL)) {
		t.Fatalf("it lasts until %s, and then until %s", short, long)
	}
}

func TestACancelGivesBackOnlyWhatWasNotReturned(t *testing.T) {
	w := newWorld(product("a", 5))
	o := w.reserve(line("a", 3))
	back := func(units int64, restock bool) *Request {
		return Return(o.ID, []Item{line("a", units)}, ReturnOptions{Restock: restock})
	}
	expect(t, w.serve(back(1, true), back(1, false), back(2, true), Cancel(o.ID, ""), back(1, true)), "ok", "ok", "too_many", "ok", "order_closed")
	expectAvailable(t, w, 4)
}

func TestOfTwoCountsWithOneExpectationOneIsStale(t *testing.T) {
	w := newWorld(product("a", 5))
	count := Adjustment{SKU: "a", Kind: SetAvailable, Units: 3, ExpectedAvailable: new(int64(5))}
	breakage := Adjustment{SKU: "a", Kind: ChangeBy, Units: -4}
	expect(t, w.serve(Adjust(count), Adjust(count), Adjust(breakage)), "ok", "stale", "sold_out")
	if p := w.products["a"]; p.Stocked != 3 || p.Available != 3 {
		t.Fatalf("the product is %+v", p)
	}
}

// The strategy atomic checks a row's version only where the effect is exact.
func TestOnlyAPlainSaleMayLandOnARowThatHasChanged(t *testing.T) {
	w := newWorld(product("plain", 5), product("refused", 1), product("paid", 5), size("41", 5))
	o := w.reserve(line("paid", 1))
	effects := w.serve(
		buy("", "bob", line("plain", 1)), buy("", "bob", line("refused", 1)), buy("", "cat", line("refused", 1)),
		Confirm(o.ID, false, nil), buy("", "bob", line("41", 1)),
	).Rows
	for name, want := range map[stock.LockKey]bool{
		stock.ProductLockKey("plain"): false, stock.ProductLockKey("refused"): true, stock.ProductLockKey("paid"): true, stock.GroupLockKey("shoe"): true,
	} {
		if effect, written := effects[name]; !written || effect.Exact != want {
			t.Errorf("%q: written %t, exact %t; want exact %t", name, written, effect.Exact, want)
		}
	}
}
