package chaos

import (
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// A story is a small history whose calls and events have names, so that a test can falsify one of them.
type story struct {
	History
	calls  map[string]*Call
	events map[string]*Event
}

func at(ms int) time.Time {
	return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(ms) * time.Millisecond)
}

// call takes 10 ms, at instance A.
func (s *story) call(name string, ms int, r Request, status int, a Answer) *Call {
	s.calls[name] = &Call{Request: r, Instance: "A", Start: at(ms), End: at(ms + 10), Status: status, Answer: a}
	return s.calls[name]
}

// event is written in the middle of the call that begins at ms, and is read much later.
func (s *story) event(name string, ms int, kind, order, key string, changes ...Change) {
	s.events[name] = &Event{
		Type:      kind,
		OrderID:   order,
		Reference: key,
		Reason:    key,
		Changes:   changes,
		At:        at(ms + 5),
		Seen:      at(ms + 900),
	}
}

func units(sku string, n int64) []Line { return []Line{{SKU: sku, Quantity: n}} }

func by(sku string, n int64) Change { return Change{SKU: sku, Change: n, Quantity: max(n, -n)} }

// about concerns n units, and changes nothing that is available.
func about(sku string, n int64) Change { return Change{SKU: sku, Quantity: n} }

func refusal(code string) Answer { return Answer{Code: code} }

func shown(id string, status Status, expires int, lines []Line) Answer {
	return Answer{ID: id, State: status, ExpiresAt: at(expires), Items: lines}
}

// place reserves for a second. The order's id, its key and the names are all the same.
func (s *story) place(id string, ms int, customer, sku string, n int64) *Call {
	s.event(id, ms, "order.reserved", id, id, by(sku, -n))
	r := Request{Op: Place, Key: id, Customer: customer, Lines: units(sku, n), Seconds: 1}
	return s.call(id, ms, r, 201, shown(id, Reserved, ms+1005, units(sku, n)))
}

// sell is an order for the ample product that is left to expire.
func (s *story) sell(id, instance string, ms int) {
	s.place(id, ms, "zoe", ample, 1).Instance = instance
	s.event(id+" expires", ms+1100, "order.expired", id, "", by(ample, 1))
	s.Ledgers[ample].Orders = append(s.Ledgers[ample].Orders, check.Order{ID: id, Customer: "zoe", Units: 1})
}

// trueStory has every kind of call, answer and event. B is frozen from 1 s to 20 s, and A sells meanwhile.
func trueStory() *story {
	s := &story{calls: map[string]*Call{}, events: map[string]*Event{}, History: History{
		Plan: Plan{
			Instances: []Instance{{Name: "A"}, {Name: "B"}},
			Products: []Product{
				{SKU: ample, Stock: 100},
				{SKU: "rare", Stock: 2},
				{SKU: "small", Stock: 5, Limit: 2, Group: "sizes"},
				{SKU: "large", Stock: 5, Limit: 2, Group: "sizes"},
			},
		},
		Bounds: check.Bounds{Resume: 20 * time.Second, Outage: 8 * time.Second}, Began: at(0), Ended: at(21_000),
		Injected: []InjectedFault{{Fault: Fault{Kind: FreezeInstance, Target: "B"}, Start: at(1000), End: at(20_000)}},
		Ledgers: check.Ledgers{
			ample: {Stocked: 100, Available: 100, Movement: 100, ShelfVersion: 1},
			"rare": {Stocked: 4, Available: 2, Movement: 2, Decremented: 1, ShelfVersion: 4, Orders: []check.Order{
				{ID: "paid", Customer: "ann", Units: 1, Returned: 1, Live: true},
			}},
			"small": {Stocked: 7, Available: 5, Movement: 5, ShelfVersion: 3, Orders: []check.Order{
				{ID: "late", Customer: "bob", Units: 2, Live: true},
			}},
			"large": {Stocked: 7, Available: 7, Movement: 7, ShelfVersion: 3, Orders: []check.Order{
				{ID: "dropped", Customer: "cy", Units: 1}, {ID: "forgotten", Customer: "di", Units: 1},
			}},
		},
	}}
	for i, p := range s.Plan.Products {
		s.event("create "+p.SKU, i-100, "product.created", "", "", by(p.SKU, p.Stock))
	}
	s.addTheRareProduct()
	s.addTheSizes()
	s.addTheWarehouse()
	s.addParcels()
	s.addAShortage()
	s.sell("sale 1", "A", 6000)
	s.sell("sale 2", "A", 12_000)
	s.sell("sale 3", "A", 18_000)
	shelves := map[string]Shelf{
		"rare":  {OnHand: 1, Version: 2},
		"small": {Available: 3, OnHand: 5, Version: 1},
		"large": {Available: 5, OnHand: 5, Version: 1},
	}
	for i, instance := range []string{"A", "B"} {
		s.sell("probe "+instance, instance, 20_100+i*200)
		for j, p := range s.Plan.Products[1:] {
			name, ms := "probe "+instance+" "+p.SKU, 20_120+i*200+j*20
			was := shelves[p.SKU]
			shelves[p.SKU] = Shelf{Available: was.Available + 1, OnHand: was.OnHand + 1, Version: was.Version + 1}
			restock := Request{Op: Restock, Key: name, Lines: units(p.SKU, 1)}
			s.call(name, ms, restock, 200, Answer{Shelf: shelves[p.SKU]}).Instance = instance
			s.event(name, ms, "stock.restocked", "", name, by(p.SKU, 1))
		}
	}
	return s
}

func (s *story) addTheRareProduct() {
	paid := s.place("paid", 0, "ann", "rare", 2).Request
	s.call("paid again", 20, paid, 201, shown("paid", Reserved, 1005, units("rare", 2)))
	s.call("sold out", 40, Request{Op: Place, Key: "too late", Customer: "bob", Lines: units("rare", 1)}, 409,
		Answer{Code: "sold_out", Items: units("rare", 1)})
	s.call("extend", 60, Request{Op: Extend, OrderID: "paid", Seconds: 2}, 200,
		shown("paid", Reserved, 2065, units("rare", 2)))
	s.event("extend", 60, "order.extended", "paid", "", about("rare", 2))
	s.call("confirm", 100, Request{Op: Confirm, OrderID: "paid"}, 200, shown("paid", Confirmed, 2065, units("rare", 2)))
	s.event("confirm", 100, "order.confirmed", "paid", "", about("rare", 2))
	s.call("wrong status", 120, Request{Op: Cancel, OrderID: "paid"}, 409, refusal("wrong_status"))
	s.call("return", 140, Request{Op: Return, Key: "back", OrderID: "paid", Lines: units("rare", 1)}, 200,
		shown("paid", Confirmed, 2065, []Line{{SKU: "rare", Quantity: 1, Returned: 1}}))
	s.event("return", 140, "order.returned", "paid", "back", by("rare", 1))
	s.call("too many", 160, Request{Op: Return, Key: "more", OrderID: "paid", Lines: units("rare", 2)}, 409,
		refusal("too_many"))

	// A call whose answer was lost takes effect long after it, and closing its key says so.
	s.call("unanswered", 200, Request{Op: Decrement, Key: "slow", Lines: units("rare", 1)}, 0, Answer{})
	s.event("unanswered", 700, "stock.decremented", "", "slow", by("rare", -1))
	s.call("close used", 800, Request{Op: CloseKey, Key: "slow"}, 200, Answer{Used: true})

	never := Request{Op: Restock, Key: "never", Lines: units("rare", 1)}
	s.call("in doubt", 820, never, 504, refusal("outcome_unknown"))
	s.call("close unused", 840, Request{Op: CloseKey, Key: "never"}, 200, Answer{})
	s.call("after closing", 860, never, 422, refusal("idempotency_key_reused"))
}

func (s *story) addTheSizes() {
	s.place("late", 300, "bob", "small", 2)
	s.call("over limit", 320, Request{Op: Place, Key: "third", Customer: "bob", Lines: units("large", 1)}, 409,
		refusal("limit_exceeded"))
	s.event("late expires", 1400, "order.expired", "late", "", by("small", 2))
	s.call("closed", 1500, Request{Op: Confirm, OrderID: "late"}, 409, refusal("order_closed"))
	s.call("revive", 1600, Request{Op: Confirm, OrderID: "late", Revive: true}, 200,
		shown("late", Confirmed, 1305, units("small", 2)))
	s.event("revive", 1600, "order.revived", "late", "", by("small", -2))

	s.place("dropped", 400, "cy", "large", 1)
	s.call("cancel", 420, Request{Op: Cancel, OrderID: "dropped"}, 200,
		shown("dropped", Cancelled, 1405, units("large", 1)))
	s.event("cancel", 420, "order.cancelled", "dropped", "", by("large", 1))

	s.place("forgotten", 500, "di", "large", 1)
	s.event("forgotten expires", 1700, "order.expired", "forgotten", "", by("large", 1))
	s.call("late cancel", 1800, Request{Op: Cancel, OrderID: "forgotten"}, 200,
		shown("forgotten", Cancelled, 1505, units("large", 1)))
	s.event("late cancel", 1800, "order.cancelled", "forgotten", "", about("large", 1))
	s.call("no revival", 1900, Request{Op: Confirm, OrderID: "forgotten", Revive: true}, 409, refusal("order_closed"))
}

// addTheWarehouse has a cart that changes and ships, counts, and a product that is deleted.
func (s *story) addTheWarehouse() {
	for i, sku := range []string{"boxed", "typo"} {
		s.call("create "+sku, 4000+i*20, Request{Op: Create, Lines: units(sku, 5)}, 201, Answer{})
		s.event("create "+sku, 4000+i*20, "product.created", "", "", by(sku, 5))
	}
	s.place("parcel", 4040, "fay", "typo", 1)
	s.call("in use", 4060, Request{Op: Delete, Lines: units("typo", 1)}, 409, refusal("in_use"))
	s.call("too large a cart", 4080, Request{Op: Amend, OrderID: "parcel", Lines: units("boxed", 6)}, 409,
		Answer{Code: "sold_out", Items: units("boxed", 6)})
	s.call("amend", 4100, Request{Op: Amend, OrderID: "parcel", Lines: units("boxed", 2)}, 200,
		shown("parcel", Reserved, 5045, units("boxed", 2)))
	s.event("amend", 4100, "order.changed", "parcel", "", by("boxed", -2), by("typo", 1))
	s.call("delete", 4120, Request{Op: Delete, Lines: units("typo", 1)}, 204, Answer{})
	s.event("delete", 4120, "product.deleted", "", "", by("typo", -5))
	s.call("gone", 4140, Request{Op: Place, Key: "gone", Customer: "gus", Lines: units("typo", 1)}, 404,
		refusal("not_found"))

	count := Request{Op: Count, Key: "count", Lines: units("boxed", 4), ShelfVersion: 1, Expected: new(int64(5))}
	s.call("count", 4160, count, 200, Answer{Shelf: Shelf{Available: 2, OnHand: 4, Version: 2}})
	s.event("count", 4160, "stock.adjusted", "", "count", by("boxed", -1))
	s.call("unpaid", 4180, Request{Op: Ship, OrderID: "parcel"}, 409, refusal("wrong_status"))
	s.call("pay", 4200, Request{Op: Confirm, OrderID: "parcel"}, 200,
		shown("parcel", Confirmed, 5045, units("boxed", 2)))
	s.event("pay", 4200, "order.confirmed", "parcel", "", about("boxed", 2))
	s.call("ship", 4220, Request{Op: Ship, OrderID: "parcel"}, 200,
		shown("parcel", Confirmed, 5045, []Line{{SKU: "boxed", Quantity: 2, Shipped: 2}})).Answer.ShippedAt = at(4225)
	s.event("ship", 4220, "order.shipped", "parcel", "", about("boxed", 2))
	s.call("stale", 5200, Request{Op: Count, Key: "stale", Lines: units("boxed", 3), ShelfVersion: 2}, 409,
		refusal("stale"))
	s.call("too late to cancel", 5220, Request{Op: Cancel, OrderID: "parcel", IfStatus: Confirmed}, 409,
		refusal("wrong_status"))
	s.Ledgers["boxed"] = &check.Ledger{
		Stocked: 4, Available: 2, Movement: 2, Shipped: 2, ShelfVersion: 3,
		Orders: []check.Order{{ID: "parcel", Customer: "fay", Units: 2, Shipped: 2, HasShippedAt: true, Live: true}},
	}
}

// move shifts a call to begin at another time.
func (s *story) move(name string, ms int) { s.calls[name].Start, s.calls[name].End = at(ms), at(ms+10) }

// history puts the calls and events in order of time, and numbers the events that have no number.
func (s *story) history() History {
	h := s.History
	byStart := func(a, b *Call) int { return a.Start.Compare(b.Start) }
	for _, c := range slices.SortedFunc(maps.Values(s.calls), byStart) {
		h.Calls = append(h.Calls, *c)
	}
	for i, e := range slices.SortedFunc(maps.Values(s.events), func(a, b *Event) int { return a.At.Compare(b.At) }) {
		h.Feed = append(h.Feed, *e)
		if e.ID == 0 {
			h.Feed[i].ID = int64(i + 1)
		}
	}
	return h
}
