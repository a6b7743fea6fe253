package order

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// pay places and confirms an order of ann's.
func (w *world) pay(lines ...Item) Order {
	return w.serve(Confirm(w.reserve(lines...).ID, false, nil)).Results[0].Order
}

// count returns a count of the product "a", with the shelf version that the product has now.
func (w *world) count(found int64) *Request {
	return Adjust(Adjustment{SKU: "a", Kind: Count, Units: found, ShelfVersion: new(w.products["a"].ShelfVersion)})
}

func parcel(o Order, units int64) *Request { return Ship(o.ID, []Item{line("a", units)}) }

func giveBack(o Order, units int64, shipped *bool) *Request {
	return Return(o.ID, []Item{line("a", units)}, ReturnOptions{Restock: true, Shipped: shipped})
}

func expectShelf(t *testing.T, w *world, want string) {
	t.Helper()
	p := w.products["a"]
	got := fmt.Sprintf("%d on hand, %d available, %d short", p.OnHand(), p.Available, p.Short)
	if got != want {
		t.Fatalf("a has %s, want %s", got, want)
	}
}

func TestATrueCountBetweenTwoParcelsChangesNothing(t *testing.T) {
	w := newWorld(product("a", 2))
	o := w.pay(line("a", 2))
	expect(t, w.serve(parcel(o, 1)), "ok")
	expect(t, w.serve(w.count(1), buy("", "bob", line("a", 1)), Cancel(o.ID, Confirmed)),
		"ok", "sold_out", "wrong_status")
	if w.orders[o.ID].ShippedAt != nil {
		t.Fatal("the order is shipped with a unit waiting")
	}
	expect(t, w.serve(parcel(o, 2), Ship(o.ID, []Item{line("b", 1)}), Ship(o.ID, nil), parcel(o, 1)),
		"too_many", "too_many", "ok", "too_many")
	expectShelf(t, w, "0 on hand, 0 available, 0 short")
	if w.orders[o.ID].ShippedAt == nil {
		t.Fatal("the order is not shipped")
	}
}

func TestEachParcelsEventHasItsUnits(t *testing.T) {
	w := newWorld(product("a", 9), product("b", 9))
	o := w.pay(line("a", 3), line("b", 1))
	d := w.serve(Ship(o.ID, []Item{line("a", 1), line("b", 1)}), Ship(o.ID, nil), Ship(o.ID, nil))
	var got []string
	for _, event := range d.Events {
		got = append(got, fmt.Sprint(event.Type, event.Changes))
	}
	if want := []string{"order.shipped[{a 0 1} {b 0 1}]", "order.shipped[{a 0 2}]"}; !slices.Equal(got, want) {
		t.Fatalf("the events are %v, want %v", got, want)
	}
}

func TestAReturnOfALineWithBothKindsMustSayWhich(t *testing.T) {
	w := newWorld(product("a", 5))
	o := w.pay(line("a", 3))
	w.serve(parcel(o, 1))
	expect(t, w.serve(giveBack(o, 1, nil), giveBack(o, 2, new(true)), giveBack(o, 3, new(false))),
		"invalid_request", "too_many", "too_many")

	expect(t, w.serve(giveBack(o, 1, new(false))), "ok")
	expectShelf(t, w, "4 on hand, 3 available, 0 short")
	expect(t, w.serve(giveBack(o, 1, new(true)), Cancel(o.ID, Confirmed)), "ok", "wrong_status")
	expectShelf(t, w, "5 on hand, 4 available, 0 short")

	expect(t, w.serve(giveBack(o, 1, nil)), "ok")
	if w.orders[o.ID].ShippedAt == nil {
		t.Fatal("a unit has left and none is waiting, but the order is not shipped")
	}
}

func TestACountIsStaleThoughAsManyHaveLeftAsArrived(t *testing.T) {
	w := newWorld(product("a", 10))
	o := w.pay(line("a", 2))
	count := w.count(12)
	expect(t, w.serve(Restock(line("a", 2), Note{}), Ship(o.ID, nil), count), "ok", "ok", "stale")
}

func TestReservingAndPayingDoNotSpoilACount(t *testing.T) {
	w := newWorld(product("a", 10))
	count := w.count(9)
	w.pay(line("a", 2))
	expect(t, w.serve(Cancel(w.reserve(line("a", 1)).ID, ""), count, count), "ok", "ok", "stale")
	expectShelf(t, w, "9 on hand, 7 available, 0 short")
}

func TestAShortCountStopsSalesUntilTheNextCount(t *testing.T) {
	w := newWorld(product("a", 10))
	w.pay(line("a", 3))
	refunded := w.pay(line("a", 3))
	expect(t, w.serve(w.count(4)), "ok")
	expectShelf(t, w, "6 on hand, 0 available, 2 short")

	expect(t, w.serve(Cancel(refunded.ID, Confirmed), buy("", "bob", line("a", 1)), Decrement(line("a", 1), Note{})),
		"ok", "not_on_sale", "not_on_sale")
	expect(t, w.serve(Adjust(Adjustment{SKU: "a", Kind: ChangeBy, Units: -2})), "ok")
	expectShelf(t, w, "4 on hand, 1 available, 2 short")

	expect(t, w.serve(w.count(4), buy("", "bob", line("a", 2)), buy("", "bob", line("a", 1))), "ok", "sold_out", "ok")
}

func TestAPaymentConfirmsOnlyTheLinesThatItWasFor(t *testing.T) {
	w := newWorld(product("a", 9))
	o := w.reserve(line("a", 1))
	forOne := Confirm(o.ID, true, o.Items)
	forFive := Confirm(o.ID, true, []Item{line("a", 2), line("a", 3)})
	expect(t, w.serve(Amend(o.ID, []Item{line("a", 5)}), forOne, forFive, forOne, forFive),
		"ok", "stale", "ok", "stale", "ok")
}

func TestAFinishedOrderIsDatedByTheLastThingThatHappenedToIt(t *testing.T) {
	w := newWorld(product("a", 9))
	o := w.pay(line("a", 3))
	for _, step := range []struct {
		name    string
		request *Request
		// dated says that the step sets FinishedAt to the current time.
		dated bool
	}{
		{"a first parcel", parcel(o, 1), false},
		{"the last parcel", Ship(o.ID, nil), true},
		{"a repeat", Ship(o.ID, nil), false},
		{"a refusal", keyed("j", giveBack(o, 4, nil)), false},
		{"a return", giveBack(o, 1, nil), true},
		{"a repeat that uses a new key", keyed("k", Ship(o.ID, nil)), true},
		{"its replay", keyed("k", Ship(o.ID, nil)), false},
	} {
		w.now = w.now.Add(time.Hour)
		w.serve(step.request)
		at := w.orders[o.ID].FinishedAt
		dated := at != nil && at.Equal(w.now)
		if dated != step.dated {
			t.Errorf("after %s at %s, the order is dated %v", step.name, w.now, at)
		}
	}
}

func TestARevivedOrderIsNoLongerFinished(t *testing.T) {
	w := newWorld(product("a", 1))
	o := w.reserve(line("a", 1))
	w.now = o.ExpiresAt
	d := w.serve(Expire(o.ID), Confirm(o.ID, true, nil), giveBack(o, 1, nil))
	for i, want := range []bool{true, false, true} {
		if finished := d.Results[i].Order.FinishedAt != nil; finished != want {
			t.Errorf("after request %d it is finished: %t", i, finished)
		}
	}
}

func TestAChangeOfCartKeepsTheDatesOfARedatedReservation(t *testing.T) {
	w := newWorld(product("a", 9))
	o := w.reserve(line("a", 1))
	w.now = w.now.Add(time.Minute)
	if w.serve(Redate(o.ID)).Writes() {
		t.Fatal("a reservation from the past is redated")
	}
	w.now = w.now.Add(-24 * time.Hour)
	d := w.serve(Redate(o.ID), Amend(o.ID, []Item{line("a", 2)}))
	if got := d.Updated[0]; !got.CreatedAt.Equal(w.now) || !got.ExpiresAt.Equal(w.now.Add(policy.TTL)) {
		t.Fatalf("it runs from %s to %s", got.CreatedAt, got.ExpiresAt)
	}
}
