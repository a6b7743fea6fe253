package order

import (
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

func expectAvailable(t *testing.T, db *fakeDB, want int64) {
	t.Helper()
	if got := db.products["a"].Available; got != want {
		t.Fatalf("a has %d available, want %d", got, want)
	}
}

func TestTheEarlierRequestGetsTheLastUnits(t *testing.T) {
	db := newFakeDB(product("a", 3))
	d := db.serve(
		buy("", "ann", line("a", 2)),
		buy("", "bob", line("a", 2)),
		buy("", "cat", line("a", 1)),
	)
	expect(t, d, "ok", "sold_out", "ok")
	expectAvailable(t, db, 0)
}

func TestACartIsWholeOrNothingAndNamesEverySoldOutLine(t *testing.T) {
	db := newFakeDB(product("a", 1), product("b", 5), product("c", 0))
	d := db.serve(buy("", "ann", line("c", 1), line("a", 1), line("b", 1), line("a", 1)))
	refusal, _ := errors.AsType[*Error](d.Results[0].Err)
	want := []Shortage{{SKU: "a", Quantity: 2, Available: 1}, {SKU: "c", Quantity: 1}}
	if got := refusal.Shortages; !slices.Equal(got, want) || d.HasWrites() {
		t.Fatalf("short of %v, want %v; writes: %t", got, want, d.HasWrites())
	}
}

func TestAnInvalidRequestDoesNotAffectTheRestOfItsBatch(t *testing.T) {
	db := newFakeDB(product("a", 9))
	db.serve(buy("used", "ann", line("a", 1)))
	db.idempotencyKeys["closed"] = IdempotencyRecord{}
	d := db.serve(
		buy("used", "bob", line("a", 1)),
		buy("closed", "bob", line("a", 1)),
		buy("", "bob", line("a", 1), line("gone", 1)),
		buy("new", "bob", line("a", 1)),
	)
	expect(t, d, "idempotency_key_reused", "idempotency_key_reused", "not_found", "ok")
	expectAvailable(t, db, 7)
}

func TestARepeatInTheSameBatchNeedsTheCommit(t *testing.T) {
	db := newFakeDB(product("a", 1))
	d := db.serve(buy("k", "ann", line("a", 1)), buy("k", "ann", line("a", 1)))
	expect(t, d, "ok", "replayed")
	first, repeat := d.Results[0], d.Results[1]
	if !first.NeedsCommit || !repeat.NeedsCommit || first.Order.ID != repeat.Order.ID {
		t.Fatalf("the first result is %+v, and the repeat's is %+v", first, repeat)
	}

	later := db.serve(buy("k", "ann", line("a", 1)))
	expect(t, later, "replayed")
	if later.HasWrites() || later.Results[0].NeedsCommit {
		t.Fatal("the repeat of a stored idempotency key needs a write")
	}
}

func TestARefusalDoesNotUseItsIdempotencyKey(t *testing.T) {
	db := newFakeDB(product("a", 0))
	d := db.serve(
		buy("k", "ann", line("a", 1)),
		Restock(line("a", 1), Note{}),
		buy("k", "ann", line("a", 1)),
	)
	expect(t, d, "sold_out", "ok", "ok")
}

func TestALimitCountsTheWholeGroupAndTheBatchSoFar(t *testing.T) {
	db := newFakeDB(shoeSize("41", 9), shoeSize("42", 9), shoeSize("43", 9))
	first := db.reserve(line("41", 1))
	d := db.serve(
		buy("", "ann", line("42", 1), line("43", 1)),
		buy("", "ann", line("42", 1)),
		buy("", "ann", line("43", 1)),
		Return(first.ID, first.Items, ReturnOptions{Restock: false}),
		buy("", "ann", line("43", 1)),
	)
	expect(t, d, "limit_exceeded", "ok", "limit_exceeded", "ok", "ok")
}

func TestARequestWaitsForABatchThatHasAllItsLockKeys(t *testing.T) {
	db := newFakeDB(shoeSize("41", 9), product("cap", 9))
	o := db.reserve(line("cap", 1))
	for lockKey, r := range map[stock.LockKey]*Request{
		stock.GroupLockKey("shoe"):  buy("", "ann", line("41", 1)),
		stock.ProductLockKey("cap"): Confirm(o.ID, false, nil),
	} {
		snapshot := db.snapshot(r)
		delete(snapshot.LockedRows, lockKey)
		d := Decide(snapshot, policy, []*Request{r})
		missing, _ := d.Results[0].NeedsRetry()
		if !slices.Equal(missing, []stock.LockKey{lockKey}) || d.HasWrites() {
			t.Errorf("without %s it asks for %v, and writes: %t", lockKey, missing, d.HasWrites())
		}
	}
}

func TestAMissingLimitGroupFailsInsteadOfRetryingForEver(t *testing.T) {
	snapshot := newFakeDB(shoeSize("41", 9)).snapshot()
	snapshot.LockedRows[stock.GroupLockKey("shoe")] = false
	expect(t, Decide(snapshot, policy, []*Request{buy("", "ann", line("41", 1))}), "unavailable")
}

func TestWhatEachRequestDoesToAnOrderOfEachStatus(t *testing.T) {
	type onOrder func(Order) *Request
	cancelIf := func(status Status) onOrder { return func(o Order) *Request { return Cancel(o.ID, status) } }
	for name, c := range map[string]struct {
		request onOrder
		// want has four entries, for an order of 1 unit out of 5 that is reserved, confirmed, expired and cancelled.
		// Each entry is the order's new status or the refusal's code, and then the available units.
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
			db := newFakeDB(product("a", 5))
			o := db.reserve(line("a", 1))
			switch status {
			case Confirmed:
				db.serve(Confirm(o.ID, false, nil))
			case Expired:
				db.now = o.ExpiresAt
			case Cancelled:
				db.serve(Cancel(o.ID, ""))
			case Reserved:
			}

			result := db.serve(c.request(o)).Results[0]
			answer := string(result.Order.Status)
			if answer == "" {
				answer = outcome(result)
			}
			got = append(got, fmt.Sprint(answer, " ", db.products["a"].Available))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestASuccessThatChangesNothingStillUsesItsIdempotencyKey(t *testing.T) {
	db := newFakeDB(product("a", 9))
	d := db.serve(withIdempotencyKey("k", setOnSale("a", true)))
	if !d.HasWrites() || !d.Results[0].NeedsCommit {
		t.Fatal("the idempotency key is not written")
	}

	d = db.serve(
		setOnSale("a", false),
		withIdempotencyKey("k", setOnSale("a", true)),
		buy("", "ann", line("a", 1)),
	)
	expect(t, d, "ok", "replayed", "not_on_sale")
}

func TestAProductSellsAtOpensAtButNotAtClosesAt(t *testing.T) {
	db := newFakeDB()
	p := product("a", 9)
	p.OpensAt = new(db.now.Add(time.Minute))
	p.ClosesAt = new(db.now.Add(2 * time.Minute))
	db.products["a"] = p
	for _, want := range []string{"not_on_sale", "ok", "not_on_sale"} {
		d := db.serve(
			buy("", "ann", line("a", 1)),
			Decrement(line("a", 1), Note{}),
			Restock(line("a", 1), Note{}),
		)
		expect(t, d, want, want, "ok")
		db.now = db.now.Add(time.Minute)
	}
}

func TestTakingAProductOffSaleAppliesToTheRestOfItsBatch(t *testing.T) {
	db := newFakeDB(product("a", 9))
	withdraw := setOnSale("a", false)
	expect(t, db.serve(buy("", "ann", line("a", 1)), withdraw, buy("", "bob", line("a", 1))), "ok", "ok", "not_on_sale")
}

func TestAnOverdueOrderIsExpiredBeforeAnythingElseIsDoneToIt(t *testing.T) {
	db := newFakeDB(product("a", 1))
	o := db.reserve(line("a", 1))
	db.now = o.ExpiresAt
	expect(t, db.serve(Extend(o.ID, time.Minute), Confirm(o.ID, false, nil)), "order_closed", "order_closed")
	expectAvailable(t, db, 1)
}

func TestALatePaymentTakesItsUnitsOnce(t *testing.T) {
	db := newFakeDB(product("a", 2))
	o := db.reserve(line("a", 1))
	db.now = o.ExpiresAt
	d := db.serve(Confirm(o.ID, true, nil), Confirm(o.ID, true, nil), Cancel(o.ID, ""))
	expect(t, d, "ok", "ok", "wrong_status")
	expectAvailable(t, db, 1)
}

func TestALatePaymentLosesToAnEarlierBuyerAndToACancel(t *testing.T) {
	db := newFakeDB(product("a", 1))
	o := db.reserve(line("a", 1))
	db.now = o.ExpiresAt
	expect(t, db.clone().serve(Expire(o.ID), buy("", "bob", line("a", 1)), Confirm(o.ID, true, nil)),
		"ok", "ok", "sold_out")
	expect(t, db.serve(Cancel(o.ID, ""), Confirm(o.ID, true, nil)), "ok", "order_closed")
}

func TestAnExtensionNeverShortensAndStopsAtMaxTTL(t *testing.T) {
	db := newFakeDB(product("a", 1))
	o := db.reserve(line("a", 1))
	d := db.serve(Extend(o.ID, time.Second), Extend(o.ID, 2*policy.MaxTTL))
	short, long := d.Results[0].Order.ExpiresAt, d.Results[1].Order.ExpiresAt
	if !short.Equal(o.ExpiresAt) || !long.Equal(o.CreatedAt.Add(policy.MaxTTL)) {
		t.Fatalf("it lasts until %s, and then until %s", short, long)
	}
}

func TestACancelGivesBackOnlyWhatWasNotReturned(t *testing.T) {
	db := newFakeDB(product("a", 5))
	o := db.reserve(line("a", 3))
	returnOf := func(units int64, options ReturnOptions) *Request {
		return Return(o.ID, []Item{line("a", units)}, options)
	}
	d := db.serve(
		returnOf(1, ReturnOptions{Restock: true}),
		returnOf(1, ReturnOptions{Restock: false}),
		returnOf(2, ReturnOptions{Restock: true}),
		Cancel(o.ID, ""),
		returnOf(1, ReturnOptions{Restock: true}),
	)
	expect(t, d, "ok", "ok", "too_many", "ok", "order_closed")
	expectAvailable(t, db, 4)
}

func TestTheSecondOfTwoAdjustmentsWithTheSamePreconditionIsStale(t *testing.T) {
	db := newFakeDB(product("a", 5))
	correction := Adjustment{SKU: "a", Kind: SetAvailable, Units: 3, ExpectedAvailable: new(int64(5))}
	breakage := Adjustment{SKU: "a", Kind: ChangeBy, Units: -4}
	expect(t, db.serve(Adjust(correction), Adjust(correction), Adjust(breakage)), "ok", "stale", "sold_out")
	if p := db.products["a"]; p.Stocked != 3 || p.Available != 3 {
		t.Fatalf("the product is %+v", p)
	}
}

// The strategy "atomic" checks a row's version only if RowChange.NeedsVersionCheck is set.
func TestOnlyAPlainPurchaseSkipsTheVersionCheck(t *testing.T) {
	db := newFakeDB(product("plain", 5), product("refused", 1), product("paid", 5), shoeSize("41", 5))
	o := db.reserve(line("paid", 1))
	d := db.serve(
		buy("", "bob", line("plain", 1)),
		buy("", "bob", line("refused", 1)),
		buy("", "cat", line("refused", 1)),
		Confirm(o.ID, false, nil),
		buy("", "bob", line("41", 1)),
	)
	for lockKey, wantCheck := range map[stock.LockKey]bool{
		stock.ProductLockKey("plain"):   false,
		stock.ProductLockKey("refused"): true,
		stock.ProductLockKey("paid"):    true,
		stock.GroupLockKey("shoe"):      true,
	} {
		if row, written := d.Rows[lockKey]; !written || row.NeedsVersionCheck != wantCheck {
			t.Errorf("%q: written %t, version check %t; want %t", lockKey, written, row.NeedsVersionCheck, wantCheck)
		}
	}
}
