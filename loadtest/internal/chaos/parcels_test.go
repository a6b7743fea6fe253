package chaos

import (
	"testing"
	"time"

	"shop/loadtest/internal/check"
)

func (s *story) create(sku string, ms int, stock int64) {
	s.call("create "+sku, ms, Request{Op: Create, Lines: units(sku, stock)}, 201, Answer{})
	s.event("create "+sku, ms, "product.created", "", "", by(sku, stock))
}

// addParcels has an order of four mugs. Two leave, one of those comes back, and the other two never leave.
func (s *story) addParcels() {
	mugs := func(quantity, shipped, returned int64) Answer {
		line := Line{SKU: "mug", Quantity: quantity, Shipped: shipped, Returned: returned}
		return shown("mugs", Confirmed, 8025, []Line{line})
	}
	ask := func(op Op, key string, n int64) Request {
		return Request{Op: op, Key: key, OrderID: "mugs", Lines: units("mug", n)}
	}
	back := func(key string, n int64, shipped bool) Request {
		r := ask(Return, key, n)
		r.Shipped = &shipped
		return r
	}
	s.create("mug", 7000, 5)
	s.place("mugs", 7020, "hal", "mug", 4)
	s.call("underpaid", 7040, ask(Confirm, "", 1), 409, refusal("stale"))
	s.call("pay mugs", 7060, ask(Confirm, "", 4), 200, mugs(4, 0, 0))
	s.event("pay mugs", 7060, "order.confirmed", "mugs", "", about("mug", 4))
	s.call("first", 7080, ask(Ship, "first", 1), 200, mugs(4, 1, 0))
	s.event("first", 7080, "order.shipped", "mugs", "", about("mug", 1))
	s.call("first again", 7100, ask(Ship, "first", 1), 200, mugs(4, 1, 0))
	s.call("partly gone", 7120, Request{Op: Cancel, OrderID: "mugs", IfStatus: Confirmed}, 409, refusal("wrong_status"))

	// Two like parcels are in doubt, and only closing their keys tells which of them left.
	s.call("lost", 7140, ask(Ship, "lost", 1), 0, Answer{})
	s.call("second", 7142, ask(Ship, "second", 1), 0, Answer{})
	s.event("second", 7142, "order.shipped", "mugs", "", about("mug", 1))
	s.call("close lost", 7160, Request{Op: CloseKey, Key: "lost"}, 200, Answer{})
	s.call("close second", 7180, Request{Op: CloseKey, Key: "second"}, 200, Answer{Used: true, UsedFor: "mugs"})

	s.call("too large a parcel", 7200, ask(Ship, "large parcel", 3), 409, refusal("too_many"))
	s.call("which mug", 7220, ask(Return, "which", 1), 400, refusal("invalid_request"))
	s.call("not so many left", 7240, back("three back", 3, true), 409, refusal("too_many"))
	s.call("comes back", 7260, back("comes back", 1, true), 200, mugs(3, 1, 1))
	s.event("comes back", 7260, "order.returned", "mugs", "comes back", by("mug", 1))
	broken := back("never left", 2, false)
	broken.Damaged = true
	s.call("never left", 7280, broken, 200, mugs(1, 1, 3)).Answer.ShippedAt = at(7285)
	s.event("never left", 7280, "order.returned", "mugs", "never left", about("mug", 2))
	s.call("ship the rest", 7300, Request{Op: Ship, OrderID: "mugs"}, 200, mugs(1, 1, 3)).Answer.ShippedAt = at(7285)
	s.Ledgers["mug"] = &check.Ledger{
		Stocked: 5, Available: 2, Movement: 2, Decremented: 2, Shipped: 1, ShelfVersion: 5,
		Orders: []check.Order{
			{ID: "mugs", Customer: "hal", Units: 1, Returned: 3, Shipped: 1, HasShippedAt: true, Live: true},
		},
	}
}

// addAShortage has three of five lamps in an order when a count finds one. The order is cancelled,
// and a second count puts the lamps on sale again.
func (s *story) addAShortage() {
	count := func(key string, found, version int64) Request {
		return Request{Op: Count, Key: key, Lines: units("lamp", found), ShelfVersion: version}
	}
	s.create("lamp", 9000, 5)
	s.place("lamps", 9020, "ida", "lamp", 3)
	s.call("low count", 9040, count("low count", 1, 1), 200, Answer{Shelf: Shelf{OnHand: 3, Short: 2, Version: 2}})
	s.event("low count", 9040, "stock.adjusted", "", "low count", by("lamp", -2))
	s.call("while short", 9060, Request{Op: Decrement, Key: "short", Lines: units("lamp", 1)}, 409,
		refusal("not_on_sale"))
	s.call("settle", 9080, Request{Op: Cancel, OrderID: "lamps"}, 200,
		shown("lamps", Cancelled, 10_025, units("lamp", 3)))
	s.event("settle", 9080, "order.cancelled", "lamps", "", by("lamp", 3))
	s.call("still short", 9100, Request{Op: Place, Key: "lamp", Lines: units("lamp", 1)}, 409, refusal("not_on_sale"))
	s.call("recount", 9140, count("recount", 3, 2), 200, Answer{Shelf: Shelf{Available: 3, OnHand: 3, Version: 3}})
	s.event("recount", 9140, "stock.adjusted", "", "recount", by("lamp", 0))
	s.call("old sheet", 9160, count("old sheet", 3, 2), 409, refusal("stale"))
	s.Ledgers["lamp"] = &check.Ledger{
		Stocked: 3, Available: 3, Movement: 3, ShelfVersion: 3,
		Orders: []check.Order{{ID: "lamps", Customer: "ida", Units: 3}},
	}
}

var parcelLies = map[check.Invariant]map[string]func(*story){
	check.NoOversell: {
		"sells lamp while it is 2 short": func(s *story) { s.place("missing", 9120, "jo", "lamp", 1) },
	},
	check.LedgerAddsUp: {
		"(stock.adjusted) changes the stock":   func(s *story) { s.events["low count"].Changes[0] = by("lamp", -1) },
		"the quantity -2 for a change of -2":   func(s *story) { s.events["low count"].Changes[0].Quantity = -2 },
		"(order.confirmed) concerns the units": func(s *story) { s.events["pay mugs"].Changes[0].Quantity = 0 },
		"(order.returned) concerns the units":  func(s *story) { s.events["never left"].Changes[0].Quantity = 1 },
		"(order.shipped) changes the stock":    func(s *story) { s.events["first"].Changes[0].Change = -1 },
		"lamp is stored as 2 short":            func(s *story) { s.Ledgers["lamp"].Short = 2 },
		"0 short at shelf version 4":           func(s *story) { s.Ledgers["mug"].ShelfVersion-- },
		"2 of mug count as shipped":            func(s *story) { s.Ledgers["mug"].Shipped++ },
		"has shipped 2 of its 1":               func(s *story) { s.Ledgers["mug"].Orders[0].Shipped++ },
		"order lamps is closed, though":        func(s *story) { s.Ledgers["lamp"].Orders[0].Shipped++ },
		"order mugs has a shipped_at, though":  func(s *story) { s.Ledgers["mug"].Orders[0].Shipped-- },
	},
	check.TrueAnswers: {
		"order mugs's line":                 func(s *story) { s.Ledgers["mug"].Orders[0].HasShippedAt = false },
		"order parcel's line":               func(s *story) { s.Ledgers["boxed"].Orders[0].Shipped-- },
		"ships more than is waiting":        func(s *story) { s.events["second"].Changes[0].Quantity = 4 },
		"ships nothing of order mugs":       func(s *story) { s.events["first"].Changes[0].Quantity = 0 },
		"order mugs has a parcel that no":   (*story).shipsOneKeyTwice,
		"order parcel has a parcel that no": func(s *story) { s.events["ship"].Changes[0].Quantity = 1 },
		"which it called used, had not": func(s *story) {
			s.calls["close lost"].Answer = Answer{Used: true, UsedFor: "mugs"}
		},
		"which it called unused, took":         func(s *story) { s.calls["close second"].Answer = Answer{} },
		"its key had not taken effect":         func(s *story) { s.calls["first again"].Key = "third" },
		"(order.cancelled) changed order mugs": (*story).cancelsAfterAParcel,
		"(order.confirmed) changed order mugs": func(s *story) { s.calls["pay mugs"].Lines = units("mug", 1) },
		"guesses whether the units":            func(s *story) { s.calls["comes back"].Shipped = nil },
		"that order mugs does not have":        func(s *story) { s.calls["never left"].Shipped = new(true) },
		"the order was at no moment":           func(s *story) { s.calls["comes back"].Answer.Items[0].Shipped = 2 },
		"07.080, was told 200 confirmed":       func(s *story) { s.calls["first"].Answer.ShippedAt = at(7085) },
		"07.280, was told 200 confirmed":       func(s *story) { s.calls["never left"].Answer.ShippedAt = time.Time{} },
		"07.100, was told 200 confirmed, but that is not": func(s *story) {
			s.calls["first again"].Request = Request{Op: Ship, OrderID: "mugs"}
		},
		"07.300, was told 200 confirmed, but that is not": func(s *story) {
			s.calls["ship the rest"].Request = s.calls["pay mugs"].Request
		},
		"07.040, was told 409 stale":        func(s *story) { s.calls["underpaid"].Lines = units("mug", 4) },
		"07.200, was told 409 too_many":     func(s *story) { s.calls["too large a parcel"].Lines = units("mug", 2) },
		"07.240, was told 409 too_many":     func(s *story) { s.calls["not so many left"].Lines = units("mug", 1) },
		"07.040, was told 400 invalid":      func(s *story) { s.move("which mug", 7040) },
		"07.220, was told 400 invalid":      func(s *story) { s.calls["which mug"].Lines = units("mug", 5) },
		"01.500, was told 409 order_closed": func(s *story) { s.calls["closed"].Lines = units("small", 1) },
		"it read version 1 of lamp":         func(s *story) { s.calls["recount"].ShelfVersion = 1 },
		"09.160, was told 409 stale":        func(s *story) { s.calls["old sheet"].ShelfVersion = 3 },
		"09.180, was told 409 not_on_sale":  func(s *story) { s.move("still short", 9180) },
		"the product was at no moment":      func(s *story) { s.calls["low count"].Answer.Short = 0 },
		"lamp was short throughout": func(s *story) {
			s.calls["while short"].Answer = Answer{Code: "sold_out", Items: units("lamp", 1)}
		},
	},
	check.NoUndersell: {
		"count old sheet": func(s *story) {
			s.calls["old sheet"].Answer = Answer{Code: "sold_out", Items: units("lamp", 1)}
		},
	},
}

func (s *story) shipsOneKeyTwice() {
	delete(s.events, "second")
	s.event("first again", 7100, "order.shipped", "mugs", "", about("mug", 1))
}

func (s *story) cancelsAfterAParcel() {
	s.calls["partly gone"].Status = 0
	s.event("partly gone", 7120, "order.cancelled", "mugs", "", by("mug", 4))
}

func TestJudgeFindsEachLieOfParcelsAndCounts(t *testing.T) { findEach(t, parcelLies) }

func TestLikeParcelsInDoubtAreToldApartByTheirKeys(t *testing.T) {
	for _, ms := range []int{7140, 7144} {
		s := trueStory()
		s.move("lost", ms)
		if f := Judge(s.history()); f.Verdict != check.Passed {
			t.Errorf("with the lost parcel sent at %d ms: %q", ms, f.Violations)
		}
	}
}

func TestReturnWithTwoFaultyLinesMayBeRefusedForEither(t *testing.T) {
	for code, status := range map[string]int{"invalid_request": 400, "too_many": 409} {
		s := trueStory()
		c := s.calls["which mug"]
		c.Lines = append(c.Lines, Line{SKU: "rare", Quantity: 1})
		c.Status, c.Answer = status, refusal(code)
		if f := Judge(s.history()); f.Verdict != check.Passed {
			t.Errorf("%s: %q", code, f.Violations)
		}
	}
}
