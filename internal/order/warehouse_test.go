package order

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// pay places and confirms an order for the customer "ann".
func (db *fakeDB) pay(lines ...Item) Order {
	return db.serve(Confirm(db.reserve(lines...).ID, false, nil)).Results[0].Order
}

// stocktake returns a request that reports a stocktake of the product "a", with the product's current shelf version.
func (db *fakeDB) stocktake(found int64) *Request {
	return Adjust(Adjustment{SKU: "a", Kind: SetOnHand, Units: found, ShelfVersion: new(db.products["a"].ShelfVersion)})
}

func parcel(o Order, units int64) *Request { return Ship(o.ID, []Item{line("a", units)}) }

func returnOfA(o Order, units int64, shipped *bool) *Request {
	return Return(o.ID, []Item{line("a", units)}, ReturnOptions{Restock: true, Shipped: shipped})
}

func expectShelf(t *testing.T, db *fakeDB, want string) {
	t.Helper()
	p := db.products["a"]
	got := fmt.Sprintf("%d on hand, %d available, %d short", p.OnHand(), p.Available, p.Short)
	if got != want {
		t.Fatalf("a has %s, want %s", got, want)
	}
}

func TestAnAccurateCountBetweenTwoParcelsChangesNothing(t *testing.T) {
	db := newFakeDB(product("a", 2))
	o := db.pay(line("a", 2))
	expect(t, db.serve(parcel(o, 1)), "ok")
	expect(t, db.serve(db.stocktake(1), buy("", "bob", line("a", 1)), Cancel(o.ID, Confirmed)),
		"ok", "sold_out", "wrong_status")
	if db.orders[o.ID].ShippedAt != nil {
		t.Fatal("the order is shipped with a unit waiting")
	}
	expect(t, db.serve(parcel(o, 2), Ship(o.ID, []Item{line("b", 1)}), Ship(o.ID, nil), parcel(o, 1)),
		"too_many", "too_many", "ok", "too_many")
	expectShelf(t, db, "0 on hand, 0 available, 0 short")
	if db.orders[o.ID].ShippedAt == nil {
		t.Fatal("the order is not shipped")
	}
}

func TestEachParcelsEventHasItsUnits(t *testing.T) {
	db := newFakeDB(product("a", 9), product("b", 9))
	o := db.pay(line("a", 3), line("b", 1))
	d := db.serve(Ship(o.ID, []Item{line("a", 1), line("b", 1)}), Ship(o.ID, nil), Ship(o.ID, nil))
	var got []string
	for _, event := range d.Events {
		got = append(got, fmt.Sprint(event.Type, event.Changes))
	}
	if want := []string{"order.shipped[{a 0 1} {b 0 1}]", "order.shipped[{a 0 2}]"}; !slices.Equal(got, want) {
		t.Fatalf("the events are %v, want %v", got, want)
	}
}

func TestAReturnFromAPartlyShippedLineMustSayWhetherTheUnitsWereShipped(t *testing.T) {
	db := newFakeDB(product("a", 5))
	o := db.pay(line("a", 3))
	db.serve(parcel(o, 1))
	expect(t, db.serve(returnOfA(o, 1, nil), returnOfA(o, 2, new(true)), returnOfA(o, 3, new(false))),
		"invalid_request", "too_many", "too_many")

	expect(t, db.serve(returnOfA(o, 1, new(false))), "ok")
	expectShelf(t, db, "4 on hand, 3 available, 0 short")
	expect(t, db.serve(returnOfA(o, 1, new(true)), Cancel(o.ID, Confirmed)), "ok", "wrong_status")
	expectShelf(t, db, "5 on hand, 4 available, 0 short")

	expect(t, db.serve(returnOfA(o, 1, nil)), "ok")
	if db.orders[o.ID].ShippedAt == nil {
		t.Fatal("a unit has left and none is waiting, but the order is not shipped")
	}
}

func TestACountIsStaleEvenIfARestockAndAShipmentCancelOut(t *testing.T) {
	db := newFakeDB(product("a", 10))
	o := db.pay(line("a", 2))
	stocktake := db.stocktake(12)
	expect(t, db.serve(Restock(line("a", 2), Note{}), Ship(o.ID, nil), stocktake), "ok", "ok", "stale")
}

func TestReservingAndPayingDoNotMakeACountStale(t *testing.T) {
	db := newFakeDB(product("a", 10))
	stocktake := db.stocktake(9)
	db.pay(line("a", 2))
	expect(t, db.serve(Cancel(db.reserve(line("a", 1)).ID, ""), stocktake, stocktake), "ok", "ok", "stale")
	expectShelf(t, db, "9 on hand, 7 available, 0 short")
}

func TestAShortCountStopsSalesUntilTheNextCount(t *testing.T) {
	db := newFakeDB(product("a", 10))
	db.pay(line("a", 3))
	refunded := db.pay(line("a", 3))
	expect(t, db.serve(db.stocktake(4)), "ok")
	expectShelf(t, db, "6 on hand, 0 available, 2 short")

	expect(t, db.serve(Cancel(refunded.ID, Confirmed), buy("", "bob", line("a", 1)), Decrement(line("a", 1), Note{})),
		"ok", "not_on_sale", "not_on_sale")
	expect(t, db.serve(Adjust(Adjustment{SKU: "a", Kind: ChangeBy, Units: -2})), "ok")
	expectShelf(t, db, "4 on hand, 1 available, 2 short")

	expect(t, db.serve(db.stocktake(4), buy("", "bob", line("a", 2)), buy("", "bob", line("a", 1))),
		"ok", "sold_out", "ok")
}

func TestAPaymentConfirmsOnlyTheLinesThatItWasFor(t *testing.T) {
	db := newFakeDB(product("a", 9))
	o := db.reserve(line("a", 1))
	forOne := Confirm(o.ID, true, o.Items)
	forFive := Confirm(o.ID, true, []Item{line("a", 2), line("a", 3)})
	expect(t, db.serve(Amend(o.ID, []Item{line("a", 5)}), forOne, forFive, forOne, forFive),
		"ok", "stale", "ok", "stale", "ok")
}

func TestFinishedAtIsTheTimeOfAFinishedOrdersLatestChange(t *testing.T) {
	db := newFakeDB(product("a", 9))
	o := db.pay(line("a", 3))
	for _, step := range []struct {
		name    string
		request *Request
		// setsFinishedAt says that the step sets FinishedAt to the current time.
		setsFinishedAt bool
	}{
		{"a first parcel", parcel(o, 1), false},
		{"the last parcel", Ship(o.ID, nil), true},
		{"a repeat", Ship(o.ID, nil), false},
		{"a refusal", withIdempotencyKey("j", returnOfA(o, 4, nil)), false},
		{"a return", returnOfA(o, 1, nil), true},
		{"a repeat that uses a new idempotency key", withIdempotencyKey("k", Ship(o.ID, nil)), true},
		{"its replay", withIdempotencyKey("k", Ship(o.ID, nil)), false},
	} {
		db.now = db.now.Add(time.Hour)
		db.serve(step.request)
		at := db.orders[o.ID].FinishedAt
		wasSet := at != nil && at.Equal(db.now)
		if wasSet != step.setsFinishedAt {
			t.Errorf("after %s at %s, FinishedAt is %v", step.name, db.now, at)
		}
	}
}

func TestARevivedOrderIsNoLongerFinished(t *testing.T) {
	db := newFakeDB(product("a", 1))
	o := db.reserve(line("a", 1))
	db.now = o.ExpiresAt
	d := db.serve(Expire(o.ID), Confirm(o.ID, true, nil), returnOfA(o, 1, nil))
	for i, want := range []bool{true, false, true} {
		if finished := d.Results[i].Order.FinishedAt != nil; finished != want {
			t.Errorf("after request %d it is finished: %t", i, finished)
		}
	}
}

func TestAnAmendmentKeepsTheDatesOfARedatedReservation(t *testing.T) {
	db := newFakeDB(product("a", 9))
	o := db.reserve(line("a", 1))
	db.now = db.now.Add(time.Minute)
	if db.serve(Redate(o.ID)).HasWrites() {
		t.Fatal("a reservation from the past is redated")
	}
	db.now = db.now.Add(-24 * time.Hour)
	d := db.serve(Redate(o.ID), Amend(o.ID, []Item{line("a", 2)}))
	if got := d.Updated[0]; !got.CreatedAt.Equal(db.now) || !got.ExpiresAt.Equal(db.now.Add(policy.TTL)) {
		t.Fatalf("it runs from %s to %s", got.CreatedAt, got.ExpiresAt)
	}
}
