package chaos

import (
	"testing"
	"time"

	"shop/loadtest/internal/check"
)

func (s *sample) create(sku string, ms int, stock int64) {
	s.call("create "+sku, ms, Request{Op: Create, Lines: oneLine(sku, stock)}, 201, Answer{})
	s.event("create "+sku, ms, "product.created", "", "", changeBy(sku, stock))
}

// addParcels adds an order of four mugs. Two are shipped, and one of those is returned. The two unshipped mugs are then
// returned too.
func (s *sample) addParcels() {
	mugs := func(quantity, shipped, returned int64) Answer {
		line := Line{SKU: "mug", Quantity: quantity, Shipped: shipped, Returned: returned}
		return orderAnswer("mugs", Confirmed, 8025, []Line{line})
	}
	request := func(op Op, idempotencyKey string, n int64) Request {
		return Request{Op: op, IdempotencyKey: idempotencyKey, OrderID: "mugs", Lines: oneLine("mug", n)}
	}
	returnOf := func(idempotencyKey string, n int64, shipped bool) Request {
		r := request(Return, idempotencyKey, n)
		r.Shipped = &shipped
		return r
	}
	s.create("mug", 7000, 5)
	s.place("mugs", 7020, "hal", "mug", 4)
	s.call("underpaid", 7040, request(Confirm, "", 1), 409, refusal("stale"))
	s.call("pay mugs", 7060, request(Confirm, "", 4), 200, mugs(4, 0, 0))
	s.event("pay mugs", 7060, "order.confirmed", "mugs", "", noChange("mug", 4))
	s.call("first", 7080, request(Ship, "first", 1), 200, mugs(4, 1, 0))
	s.event("first", 7080, "order.shipped", "mugs", "", noChange("mug", 1))
	s.call("first again", 7100, request(Ship, "first", 1), 200, mugs(4, 1, 0))
	s.call("partly gone", 7120, Request{Op: Cancel, OrderID: "mugs", IfStatus: Confirmed}, 409, refusal("wrong_status"))

	// Two identical parcels have unknown outcomes. Only the closing of their idempotency keys shows which was shipped.
	s.call("lost", 7140, request(Ship, "lost", 1), 0, Answer{})
	s.call("second", 7142, request(Ship, "second", 1), 0, Answer{})
	s.event("second", 7142, "order.shipped", "mugs", "", noChange("mug", 1))
	s.call("close lost", 7160, Request{Op: CloseIdempotencyKey, IdempotencyKey: "lost"}, 200, Answer{})
	s.call("close second", 7180, Request{Op: CloseIdempotencyKey, IdempotencyKey: "second"}, 200,
		Answer{Used: true, UsedFor: "mugs"})

	s.call("too large a parcel", 7200, request(Ship, "large parcel", 3), 409, refusal("too_many"))
	s.call("which mug", 7220, request(Return, "which", 1), 400, refusal("invalid_request"))
	s.call("too few shipped", 7240, returnOf("three back", 3, true), 409, refusal("too_many"))
	s.call("comes back", 7260, returnOf("comes back", 1, true), 200, mugs(3, 1, 1))
	s.event("comes back", 7260, "order.returned", "mugs", "comes back", changeBy("mug", 1))
	broken := returnOf("broken", 2, false)
	broken.Damaged = true
	s.call("broken", 7280, broken, 200, mugs(1, 1, 3)).Answer.ShippedAt = at(7285)
	s.event("broken", 7280, "order.returned", "mugs", "broken", noChange("mug", 2))
	s.call("ship the rest", 7300, Request{Op: Ship, OrderID: "mugs"}, 200, mugs(1, 1, 3)).Answer.ShippedAt = at(7285)
	s.Ledgers["mug"] = &check.Ledger{
		Stocked: 5, Available: 2, MovementSum: 2, Decremented: 2, Shipped: 1, ShelfVersion: 5,
		Orders: []check.OrderLine{
			{ID: "mugs", Customer: "hal", Units: 1, Returned: 3, Shipped: 1, HasShippedAt: true, Live: true},
		},
	}
}

// addShortage adds an order for three of five lamps, and then a count that finds only one lamp. The order is cancelled,
// and a second count puts the lamps on sale again.
func (s *sample) addShortage() {
	count := func(idempotencyKey string, found, version int64) Request {
		return Request{
			Op:             CountStock,
			IdempotencyKey: idempotencyKey,
			Lines:          oneLine("lamp", found),
			ShelfVersion:   version,
		}
	}
	s.create("lamp", 9000, 5)
	s.place("lamps", 9020, "ida", "lamp", 3)
	s.call("low count", 9040, count("low count", 1, 1), 200,
		Answer{StockLevel: StockLevel{OnHand: 3, Short: 2, Version: 2}})
	s.event("low count", 9040, "stock.adjusted", "", "low count", changeBy("lamp", -2))
	s.call("while short", 9060, Request{Op: Decrement, IdempotencyKey: "short", Lines: oneLine("lamp", 1)}, 409,
		refusal("not_on_sale"))
	s.call("cancel lamps", 9080, Request{Op: Cancel, OrderID: "lamps"}, 200,
		orderAnswer("lamps", Cancelled, 10_025, oneLine("lamp", 3)))
	s.event("cancel lamps", 9080, "order.cancelled", "lamps", "", changeBy("lamp", 3))
	s.call("still short", 9100, Request{Op: Place, IdempotencyKey: "lamp", Lines: oneLine("lamp", 1)}, 409,
		refusal("not_on_sale"))
	s.call("recount", 9140, count("recount", 3, 2), 200,
		Answer{StockLevel: StockLevel{Available: 3, OnHand: 3, Version: 3}})
	s.event("recount", 9140, "stock.adjusted", "", "recount", changeBy("lamp", 0))
	s.call("outdated", 9160, count("outdated", 3, 2), 409, refusal("stale"))
	s.Ledgers["lamp"] = &check.Ledger{
		Stocked: 3, Available: 3, MovementSum: 3, ShelfVersion: 3,
		Orders: []check.OrderLine{{ID: "lamps", Customer: "ida", Units: 3}},
	}
}

var parcelCorruptions = map[check.Invariant]map[string]func(*sample){
	check.NoOversell: {
		"sells lamp while it is 2 short": func(s *sample) { s.place("missing", 9120, "jo", "lamp", 1) },
	},
	check.LedgerAddsUp: {
		"(stock.adjusted) changes the stock": func(s *sample) {
			s.events["low count"].Changes[0] = changeBy("lamp", -1)
		},
		"the quantity -2 for a change of -2":   func(s *sample) { s.events["low count"].Changes[0].Quantity = -2 },
		"(order.confirmed) has the quantities": func(s *sample) { s.events["pay mugs"].Changes[0].Quantity = 0 },
		"(order.returned) has the quantities":  func(s *sample) { s.events["broken"].Changes[0].Quantity = 1 },
		"(order.shipped) changes the stock":    func(s *sample) { s.events["first"].Changes[0].Change = -1 },
		"lamp is stored as 2 short":            func(s *sample) { s.Ledgers["lamp"].Short = 2 },
		"0 short at shelf version 4":           func(s *sample) { s.Ledgers["mug"].ShelfVersion-- },
		"counts 2 of mug as shipped":           func(s *sample) { s.Ledgers["mug"].Shipped++ },
		"has shipped 2 of its 1":               func(s *sample) { s.Ledgers["mug"].Orders[0].Shipped++ },
		"order lamps is closed, though":        func(s *sample) { s.Ledgers["lamp"].Orders[0].Shipped++ },
		"order mugs has a shipped_at, though":  func(s *sample) { s.Ledgers["mug"].Orders[0].Shipped-- },
	},
	check.TrueAnswers: {
		"order mugs's line":                   func(s *sample) { s.Ledgers["mug"].Orders[0].HasShippedAt = false },
		"order parcel's line":                 func(s *sample) { s.Ledgers["boxed"].Orders[0].Shipped-- },
		"ships more units than order":         func(s *sample) { s.events["second"].Changes[0].Quantity = 4 },
		"ships nothing of order mugs":         func(s *sample) { s.events["first"].Changes[0].Quantity = 0 },
		"order mugs has a parcel for which":   (*sample).shipOneRequestTwice,
		"order parcel has a parcel for which": func(s *sample) { s.events["ship"].Changes[0].Quantity = 1 },
		"reported as used, and had no": func(s *sample) {
			s.calls["close lost"].Answer = Answer{Used: true, UsedFor: "mugs"}
		},
		"reported as unused, and took":         func(s *sample) { s.calls["close second"].Answer = Answer{} },
		"idempotency key had not taken effect": func(s *sample) { s.calls["first again"].IdempotencyKey = "third" },
		"(order.cancelled) changed order mugs": (*sample).cancelPartlyShippedOrder,
		"(order.confirmed) changed order mugs": func(s *sample) { s.calls["pay mugs"].Lines = oneLine("mug", 1) },
		"does not say whether its units":       func(s *sample) { s.calls["comes back"].Shipped = nil },
		"that order mugs does not have":        func(s *sample) { s.calls["broken"].Shipped = new(true) },
		"the order was never in that":          func(s *sample) { s.calls["comes back"].Answer.Items[0].Shipped = 2 },
		"07.080, was told 200 confirmed":       func(s *sample) { s.calls["first"].Answer.ShippedAt = at(7085) },
		"07.280, was told 200 confirmed": func(s *sample) {
			s.calls["broken"].Answer.ShippedAt = time.Time{}
		},
		"07.100, was told 200 confirmed, but that is not": func(s *sample) {
			s.calls["first again"].Request = Request{Op: Ship, OrderID: "mugs"}
		},
		"07.300, was told 200 confirmed, but that is not": func(s *sample) {
			s.calls["ship the rest"].Request = s.calls["pay mugs"].Request
		},
		"07.040, was told 409 stale": func(s *sample) { s.calls["underpaid"].Lines = oneLine("mug", 4) },
		"07.200, was told 409 too_many": func(s *sample) {
			s.calls["too large a parcel"].Lines = oneLine("mug", 2)
		},
		"07.240, was told 409 too_many":     func(s *sample) { s.calls["too few shipped"].Lines = oneLine("mug", 1) },
		"07.040, was told 400 invalid":      func(s *sample) { s.moveCall("which mug", 7040) },
		"07.220, was told 400 invalid":      func(s *sample) { s.calls["which mug"].Lines = oneLine("mug", 5) },
		"01.500, was told 409 order_closed": func(s *sample) { s.calls["closed"].Lines = oneLine("small", 1) },
		"it read version 1 of lamp":         func(s *sample) { s.calls["recount"].ShelfVersion = 1 },
		"09.160, was told 409 stale":        func(s *sample) { s.calls["outdated"].ShelfVersion = 3 },
		"09.180, was told 409 not_on_sale":  func(s *sample) { s.moveCall("still short", 9180) },
		"the product never had the":         func(s *sample) { s.calls["low count"].Answer.Short = 0 },
		"lamp was short during the whole": func(s *sample) {
			s.calls["while short"].Answer = Answer{Code: "sold_out", Items: oneLine("lamp", 1)}
		},
	},
	check.NoUndersell: {
		"count outdated": func(s *sample) {
			s.calls["outdated"].Answer = Answer{Code: "sold_out", Items: oneLine("lamp", 1)}
		},
	},
}

func (s *sample) shipOneRequestTwice() {
	delete(s.events, "second")
	s.event("first again", 7100, "order.shipped", "mugs", "", noChange("mug", 1))
}

func (s *sample) cancelPartlyShippedOrder() {
	s.calls["partly gone"].Status = 0
	s.event("partly gone", 7120, "order.cancelled", "mugs", "", changeBy("mug", 4))
}

func TestJudgeFindsEachCorruptionOfParcelsAndCounts(t *testing.T) {
	expectEachIsFound(t, parcelCorruptions)
}

func TestIdenticalParcelsOfUnknownOutcomeAreToldApartByIdempotencyKey(t *testing.T) {
	for _, ms := range []int{7140, 7144} {
		s := validSample()
		s.moveCall("lost", ms)
		if f := Judge(s.history()); f.Verdict != check.Passed {
			t.Errorf("with the lost parcel sent at %d ms: %q", ms, f.Violations)
		}
	}
}

func TestReturnWithTwoFaultyLinesMayBeRefusedForEither(t *testing.T) {
	for code, status := range map[string]int{"invalid_request": 400, "too_many": 409} {
		s := validSample()
		c := s.calls["which mug"]
		c.Lines = append(c.Lines, Line{SKU: "rare", Quantity: 1})
		c.Status, c.Answer = status, refusal(code)
		if f := Judge(s.history()); f.Verdict != check.Passed {
			t.Errorf("%s: %q", code, f.Violations)
		}
	}
}
