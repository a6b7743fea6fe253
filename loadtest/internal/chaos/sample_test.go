package chaos

import (
	"maps"
	"slices"
	"time"

	"shop/loadtest/internal/check"
)

// A sample is a small history whose calls and events have names, so that a test can corrupt one of them.
type sample struct {
	History
	calls  map[string]*Call
	events map[string]*Event
}

// at returns the time that is ms milliseconds after the start of the run.
func at(ms int) time.Time {
	return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(ms) * time.Millisecond)
}

// call adds a call to instance A that starts at ms and takes 10 ms.
func (s *sample) call(name string, ms int, r Request, status int, a Answer) *Call {
	s.calls[name] = &Call{Request: r, Instance: "A", Start: at(ms), End: at(ms + 10), Status: status, Answer: a}
	return s.calls[name]
}

// event adds an event that is written in the middle of a call that starts at ms. The feed's reader sees the event much
// later.
func (s *sample) event(name string, ms int, kind, order, idempotencyKey string, changes ...Change) {
	s.events[name] = &Event{
		Type:      kind,
		OrderID:   order,
		Reference: idempotencyKey,
		Reason:    idempotencyKey,
		Changes:   changes,
		At:        at(ms + 5),
		Seen:      at(ms + 900),
	}
}

func oneLine(sku string, n int64) []Line { return []Line{{SKU: sku, Quantity: n}} }

// changeBy returns a change of the available units by n.
func changeBy(sku string, n int64) Change { return Change{SKU: sku, Change: n, Quantity: max(n, -n)} }

// noChange returns a change that involves n units, but leaves the available units as they are.
func noChange(sku string, n int64) Change { return Change{SKU: sku, Quantity: n} }

func refusal(code string) Answer { return Answer{Code: code} }

func orderAnswer(id string, status Status, expires int, lines []Line) Answer {
	return Answer{ID: id, OrderStatus: status, ExpiresAt: at(expires), Items: lines}
}

// place adds an order that is reserved for one second. id is also its idempotency key, and names its call and its
// event.
func (s *sample) place(id string, ms int, customer, sku string, n int64) *Call {
	s.event(id, ms, "order.reserved", id, id, changeBy(sku, -n))
	r := Request{Op: Place, IdempotencyKey: id, Customer: customer, Lines: oneLine(sku, n), TTLSeconds: 1}
	return s.call(id, ms, r, 201, orderAnswer(id, Reserved, ms+1005, oneLine(sku, n)))
}

// sell adds an order for the ample product, and its expiry.
func (s *sample) sell(id, instance string, ms int) {
	s.place(id, ms, "zoe", ampleSKU, 1).Instance = instance
	s.event(id+" expires", ms+1100, "order.expired", id, "", changeBy(ampleSKU, 1))
	s.Ledgers[ampleSKU].Orders = append(s.Ledgers[ampleSKU].Orders, check.OrderLine{ID: id, Customer: "zoe", Units: 1})
}

// validSample returns a correct history with every kind of call, answer and event. Instance B is frozen from
// 1 s to 20 s, and A sells meanwhile.
func validSample() *sample {
	s := &sample{calls: map[string]*Call{}, events: map[string]*Event{}, History: History{
		Plan: Plan{
			Instances: []Instance{{Name: "A"}, {Name: "B"}},
			Products: []Product{
				{SKU: ampleSKU, Stock: 100},
				{SKU: "rare", Stock: 2},
				{SKU: "small", Stock: 5, Limit: 2, Group: "sizes"},
				{SKU: "large", Stock: 5, Limit: 2, Group: "sizes"},
			},
		},
		Bounds: check.Bounds{Resume: 20 * time.Second, Outage: 8 * time.Second}, Began: at(0), Ended: at(21_000),
		Injected: []InjectedFault{{Fault: Fault{Kind: FreezeInstance, Target: "B"}, Start: at(1000), End: at(20_000)}},
		Ledgers: check.Ledgers{
			ampleSKU: {Stocked: 100, Available: 100, MovementSum: 100, ShelfVersion: 1},
			"rare": {
				Stocked: 4, Available: 2, MovementSum: 2, Decremented: 1, ShelfVersion: 4,
				Orders: []check.OrderLine{
					{ID: "paid", Customer: "ann", Units: 1, Returned: 1, Live: true},
				},
			},
			"small": {Stocked: 7, Available: 5, MovementSum: 5, ShelfVersion: 3, Orders: []check.OrderLine{
				{ID: "late", Customer: "bob", Units: 2, Live: true},
			}},
			"large": {Stocked: 7, Available: 7, MovementSum: 7, ShelfVersion: 3, Orders: []check.OrderLine{
				{ID: "dropped", Customer: "cy", Units: 1}, {ID: "forgotten", Customer: "di", Units: 1},
			}},
		},
	}}
	for i, p := range s.Plan.Products {
		s.event("create "+p.SKU, i-100, "product.created", "", "", changeBy(p.SKU, p.Stock))
	}
	s.addRareProduct()
	s.addLimitGroup()
	s.addWarehouseOperations()
	s.addParcels()
	s.addShortage()
	s.sell("sale 1", "A", 6000)
	s.sell("sale 2", "A", 12_000)
	s.sell("sale 3", "A", 18_000)
	// After the fault, each instance is probed. levels starts with the stock levels that the calls above have left.
	levels := map[string]StockLevel{
		"rare":  {OnHand: 1, Version: 2},
		"small": {Available: 3, OnHand: 5, Version: 1},
		"large": {Available: 5, OnHand: 5, Version: 1},
	}
	for i, instance := range []string{"A", "B"} {
		s.sell("probe "+instance, instance, 20_100+i*200)
		for j, p := range s.Plan.Products[1:] {
			name, ms := "probe "+instance+" "+p.SKU, 20_120+i*200+j*20
			was := levels[p.SKU]
			levels[p.SKU] = StockLevel{Available: was.Available + 1, OnHand: was.OnHand + 1, Version: was.Version + 1}
			restock := Request{Op: Restock, IdempotencyKey: name, Lines: oneLine(p.SKU, 1)}
			s.call(name, ms, restock, 200, Answer{StockLevel: levels[p.SKU]}).Instance = instance
			s.event(name, ms, "stock.restocked", "", name, changeBy(p.SKU, 1))
		}
	}
	return s
}

func (s *sample) addRareProduct() {
	paid := s.place("paid", 0, "ann", "rare", 2).Request
	s.call("paid again", 20, paid, 201, orderAnswer("paid", Reserved, 1005, oneLine("rare", 2)))
	s.call("sold out", 40,
		Request{Op: Place, IdempotencyKey: "too late", Customer: "bob", Lines: oneLine("rare", 1)}, 409,
		Answer{Code: "sold_out", Items: oneLine("rare", 1)})
	s.call("extend", 60, Request{Op: Extend, OrderID: "paid", TTLSeconds: 2}, 200,
		orderAnswer("paid", Reserved, 2065, oneLine("rare", 2)))
	s.event("extend", 60, "order.extended", "paid", "", noChange("rare", 2))
	s.call("confirm", 100, Request{Op: Confirm, OrderID: "paid"}, 200,
		orderAnswer("paid", Confirmed, 2065, oneLine("rare", 2)))
	s.event("confirm", 100, "order.confirmed", "paid", "", noChange("rare", 2))
	s.call("wrong status", 120, Request{Op: Cancel, OrderID: "paid"}, 409, refusal("wrong_status"))
	s.call("return", 140, Request{Op: Return, IdempotencyKey: "back", OrderID: "paid", Lines: oneLine("rare", 1)}, 200,
		orderAnswer("paid", Confirmed, 2065, []Line{{SKU: "rare", Quantity: 1, Returned: 1}}))
	s.event("return", 140, "order.returned", "paid", "back", changeBy("rare", 1))
	s.call("too many", 160,
		Request{Op: Return, IdempotencyKey: "more", OrderID: "paid", Lines: oneLine("rare", 2)}, 409,
		refusal("too_many"))

	// A call whose response was lost takes effect much later, as the closing of its idempotency key reports.
	s.call("unanswered", 200, Request{Op: Decrement, IdempotencyKey: "slow", Lines: oneLine("rare", 1)}, 0, Answer{})
	s.event("unanswered", 700, "stock.decremented", "", "slow", changeBy("rare", -1))
	s.call("close used", 800, Request{Op: CloseIdempotencyKey, IdempotencyKey: "slow"}, 200, Answer{Used: true})

	never := Request{Op: Restock, IdempotencyKey: "never", Lines: oneLine("rare", 1)}
	s.call("in doubt", 820, never, 504, refusal("outcome_unknown"))
	s.call("close unused", 840, Request{Op: CloseIdempotencyKey, IdempotencyKey: "never"}, 200, Answer{})
	s.call("after closing", 860, never, 422, refusal("idempotency_key_reused"))
}

func (s *sample) addLimitGroup() {
	s.place("late", 300, "bob", "small", 2)
	s.call("over limit", 320,
		Request{Op: Place, IdempotencyKey: "third", Customer: "bob", Lines: oneLine("large", 1)}, 409,
		refusal("limit_exceeded"))
	s.event("late expires", 1400, "order.expired", "late", "", changeBy("small", 2))
	s.call("closed", 1500, Request{Op: Confirm, OrderID: "late"}, 409, refusal("order_closed"))
	s.call("revive", 1600, Request{Op: Confirm, OrderID: "late", Revive: true}, 200,
		orderAnswer("late", Confirmed, 1305, oneLine("small", 2)))
	s.event("revive", 1600, "order.revived", "late", "", changeBy("small", -2))

	s.place("dropped", 400, "cy", "large", 1)
	s.call("cancel", 420, Request{Op: Cancel, OrderID: "dropped"}, 200,
		orderAnswer("dropped", Cancelled, 1405, oneLine("large", 1)))
	s.event("cancel", 420, "order.cancelled", "dropped", "", changeBy("large", 1))

	s.place("forgotten", 500, "di", "large", 1)
	s.event("forgotten expires", 1700, "order.expired", "forgotten", "", changeBy("large", 1))
	s.call("late cancel", 1800, Request{Op: Cancel, OrderID: "forgotten"}, 200,
		orderAnswer("forgotten", Cancelled, 1505, oneLine("large", 1)))
	s.event("late cancel", 1800, "order.cancelled", "forgotten", "", noChange("large", 1))
	s.call("no revival", 1900, Request{Op: Confirm, OrderID: "forgotten", Revive: true}, 409, refusal("order_closed"))
}

// addWarehouseOperations adds an order that is changed and shipped, two counts, and a product that is deleted.
func (s *sample) addWarehouseOperations() {
	for i, sku := range []string{"boxed", "typo"} {
		s.call("create "+sku, 4000+i*20, Request{Op: Create, Lines: oneLine(sku, 5)}, 201, Answer{})
		s.event("create "+sku, 4000+i*20, "product.created", "", "", changeBy(sku, 5))
	}
	s.place("parcel", 4040, "fay", "typo", 1)
	s.call("in use", 4060, Request{Op: Delete, Lines: oneLine("typo", 1)}, 409, refusal("in_use"))
	s.call("too large a cart", 4080, Request{Op: ChangeCart, OrderID: "parcel", Lines: oneLine("boxed", 6)}, 409,
		Answer{Code: "sold_out", Items: oneLine("boxed", 6)})
	s.call("amend", 4100, Request{Op: ChangeCart, OrderID: "parcel", Lines: oneLine("boxed", 2)}, 200,
		orderAnswer("parcel", Reserved, 5045, oneLine("boxed", 2)))
	s.event("amend", 4100, "order.changed", "parcel", "", changeBy("boxed", -2), changeBy("typo", 1))
	s.call("delete", 4120, Request{Op: Delete, Lines: oneLine("typo", 1)}, 204, Answer{})
	s.event("delete", 4120, "product.deleted", "", "", changeBy("typo", -5))
	s.call("gone", 4140, Request{Op: Place, IdempotencyKey: "gone", Customer: "gus", Lines: oneLine("typo", 1)}, 404,
		refusal("not_found"))

	count := Request{
		Op:             CountStock,
		IdempotencyKey: "count",
		Lines:          oneLine("boxed", 4),
		ShelfVersion:   1,
		ExpectedOnHand: new(int64(5)),
	}
	s.call("count", 4160, count, 200, Answer{StockLevel: StockLevel{Available: 2, OnHand: 4, Version: 2}})
	s.event("count", 4160, "stock.adjusted", "", "count", changeBy("boxed", -1))
	s.call("unpaid", 4180, Request{Op: Ship, OrderID: "parcel"}, 409, refusal("wrong_status"))
	s.call("pay", 4200, Request{Op: Confirm, OrderID: "parcel"}, 200,
		orderAnswer("parcel", Confirmed, 5045, oneLine("boxed", 2)))
	s.event("pay", 4200, "order.confirmed", "parcel", "", noChange("boxed", 2))
	s.call("ship", 4220, Request{Op: Ship, OrderID: "parcel"}, 200,
		orderAnswer("parcel", Confirmed, 5045, []Line{{SKU: "boxed", Quantity: 2, Shipped: 2}}))
	s.calls["ship"].Answer.ShippedAt = at(4225)
	s.event("ship", 4220, "order.shipped", "parcel", "", noChange("boxed", 2))
	s.call("stale", 5200,
		Request{Op: CountStock, IdempotencyKey: "stale", Lines: oneLine("boxed", 3), ShelfVersion: 2}, 409,
		refusal("stale"))
	s.call("too late to cancel", 5220, Request{Op: Cancel, OrderID: "parcel", IfStatus: Confirmed}, 409,
		refusal("wrong_status"))
	s.Ledgers["boxed"] = &check.Ledger{
		Stocked: 4, Available: 2, MovementSum: 2, Shipped: 2, ShelfVersion: 3,
		Orders: []check.OrderLine{
			{ID: "parcel", Customer: "fay", Units: 2, Shipped: 2, HasShippedAt: true, Live: true},
		},
	}
}

// moveCall shifts a call so that it starts at ms.
func (s *sample) moveCall(name string, ms int) {
	s.calls[name].Start, s.calls[name].End = at(ms), at(ms+10)
}

// history puts the calls and events in order of time, and numbers the events that have no number.
func (s *sample) history() History {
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
