package chaos

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"shop/loadtest/internal/check"
)

func TestValidHistoryPassesAfterItIsSavedAndLoaded(t *testing.T) {
	text, err := json.Marshal(validSample().history())
	if err != nil {
		t.Fatal(err)
	}
	var saved History
	if err := json.Unmarshal(text, &saved); err != nil {
		t.Fatal(err)
	}
	f := Judge(saved)
	if f.Verdict != check.Passed || len(f.Unchecked) > 0 || f.Sold != 9 || f.Recovery != 110*time.Millisecond {
		t.Fatalf("%+v", f)
	}
}

// corruptions are ways to make the valid sample invalid, grouped by the invariant that they break. Each is keyed by a
// part of the violation that the judge must report.
var corruptions = map[check.Invariant]map[string]func(*sample){
	check.NoOversell: {
		"leaves -1 of rare":            func(s *sample) { s.place("extra", 50, "eve", "rare", 1) },
		"5 units of rare were sold":    func(s *sample) { s.Ledgers["rare"].Decremented = 4 },
		"(order.reserved) gives bob 3": func(s *sample) { s.place("other size", 340, "bob", "large", 1) },
		"(order.revived) gives bob 3":  func(s *sample) { s.place("meanwhile", 1450, "bob", "large", 1) },
	},
	check.LedgerAddsUp: {
		"do not add up to the 4 stocked":      func(s *sample) { s.Ledgers["rare"].Available++ },
		"the movements add up to 3":           func(s *sample) { s.Ledgers["rare"].MovementSum++ },
		"were stocked, but the ledger says 7": func(s *sample) { delete(s.events, "probe A small") },
		"the feed adds up to 3":               func(s *sample) { delete(s.events, "unanswered") },
		"event 99 (order.confirmed) where":    func(s *sample) { s.events["confirm"].ID = 99 },
		"(order.expired) changes the stock":   func(s *sample) { s.events["late expires"].Changes[0].Change = 1 },
		"(order.returned) changes the stock":  func(s *sample) { s.calls["return"].Damaged = true },
	},
	check.TrueAnswers: {
		"1 lines in the feed, and 0 in the ledger": func(s *sample) {
			s.Ledgers["large"].Orders = s.Ledgers["large"].Orders[1:]
		},
		"order ghost's line":   func(s *sample) { s.Ledgers["large"].Orders[0].ID = "ghost" },
		"order paid's line":    func(s *sample) { s.Ledgers["rare"].Orders[0].Returned = 0 },
		"order dropped's line": func(s *sample) { s.Ledgers["large"].Orders[0].Live = true },
		"key back took effect twice": func(s *sample) {
			s.event("twice", 141, "order.returned", "paid", "back", changeBy("rare", 1))
		},
		`key "slow", but no matching call`:             func(s *sample) { s.calls["unanswered"].Status = 503 },
		`key "back", but no matching call`:             func(s *sample) { s.moveCall("return", 125) },
		"(order.confirmed) changed order paid, but no": func(s *sample) { s.calls["confirm"].Status = 503 },
		"(order.revived) changed order late, but no":   func(s *sample) { s.calls["revive"].Revive = false },
		"(order.cancelled) changed order paid, but no": func(s *sample) { s.cancelConfirmedOrder() },
		"(order.expired) came when order paid was conf": func(s *sample) {
			s.event("both", 2100, "order.expired", "paid", "", changeBy("rare", 1))
		},
		"(order.cancelled) refers to an order":        func(s *sample) { s.events["cancel"].OrderID = "ghost" },
		"returns units that order paid does not have": func(s *sample) { s.calls["return"].Lines[0].Quantity = 3 },
		"idempotency key had not taken effect":        func(s *sample) { s.calls["in doubt"].Status = 200 },
		"given another buyer's order":                 func(s *sample) { s.calls["paid again"].Answer.ID = "late" },
		"not what it asked for": func(s *sample) {
			s.calls["revive"].Answer.OrderStatus = Expired
		},
		"the order was never in that state": func(s *sample) { s.moveCall("paid again", 120) },
		"less time than was asked for": func(s *sample) {
			s.calls["extend"].Answer.ExpiresAt = at(1005)
		},
		"expired before the answer's expires_at":        func(s *sample) { s.events["late expires"].At = at(1200) },
		"(order.revived) came when order late was canc": func(s *sample) { s.cancelBeforeRevival() },
		"reported as unused, and took effect":           func(s *sample) { s.calls["close used"].Answer.Used = false },
		"reported as used, and had no effect":           func(s *sample) { s.moveCall("close used", 600) },
		"names a different order": func(s *sample) {
			s.calls["close used"].Answer.UsedFor = "paid"
		},
		"idempotency key had taken effect": func(s *sample) { s.calls["sold out"].IdempotencyKey = "paid" },
		"idempotency key had been closed": func(s *sample) {
			s.calls["after closing"].Answer.Code = "sold_out"
		},
		"idempotency_key_reused, but that was never true": func(s *sample) { delete(s.calls, "close unused") },
		"limit_exceeded, but that was never true":         func(s *sample) { s.moveCall("over limit", 280) },
		"wrong_status, but that was never true":           func(s *sample) { s.moveCall("wrong status", 80) },
		"too_many, but that was never true":               func(s *sample) { s.moveCall("too many", 120) },
		"12:00:01.000, was told 409 order_closed":         func(s *sample) { s.moveCall("closed", 1000) },
		"12:00:01.900, was told 409 order_closed": func(s *sample) {
			delete(s.calls, "late cancel")
			delete(s.events, "late cancel")
		},
		"should get that error": func(s *sample) { s.calls["closed"].Answer.Code = "no" },
		"changed the cart of order parcel": func(s *sample) {
			s.calls["amend"].Lines = oneLine("boxed", 1)
		},
		"(order.shipped) came when order parcel was res": func(s *sample) { s.events["ship"].At = at(4190) },
		"(order.cancelled) changed order parcel, but no": func(s *sample) { s.cancelShippedOrder() },
		"applies a stale count":                          func(s *sample) { *s.calls["count"].ExpectedOnHand = 3 },
		"stale, but that was never true":                 func(s *sample) { s.calls["stale"].ShelfVersion = 3 },
		"deletes typo, which is still in order parcel": func(s *sample) {
			s.moveCall("delete", 4070)
			s.events["delete"].At = at(4075)
		},
		"names typo, which": func(s *sample) {
			s.place("afterwards", 4150, "gus", "typo", 1)
		},
		"in_use, but that was never true":         func(s *sample) { s.moveCall("in use", 4025) },
		"not_found, but that was never true":      func(s *sample) { s.moveCall("gone", 4050) },
		"(product.deleted) concerns typo, but no": func(s *sample) { s.calls["delete"].Status = 503 },
		"the feed has no such order":              func(s *sample) { s.calls["closed"].OrderID = "ghost" },
	},
	check.NoUndersell: {
		"11:59:59.980, was told that rare is sold out": func(s *sample) { s.moveCall("sold out", -20) },
		"12:00:00.155, was told that rare is sold out": func(s *sample) { s.moveCall("sold out", 155) },
		"was told that ample is sold out": func(s *sample) {
			s.calls["sold out"].Answer.Items = oneLine(ampleSKU, 1)
		},
		"was told that boxed is sold out": func(s *sample) {
			s.calls["too large a cart"].Lines = oneLine("boxed", 5)
		},
		"the answer names no product": func(s *sample) { s.calls["sold out"].Answer.Items = nil },
	},
	check.Recovers: {
		"B granted no request for ample": func(s *sample) { s.calls["probe B"].Status = 504 },
		"A granted no request for small": func(s *sample) { s.calls["probe A small"].End = at(41_000) },
		"order forgotten never expir": func(s *sample) {
			delete(s.events, "forgotten expires")
			delete(s.events, "late cancel")
		},
		"instance A exited": func(s *sample) { s.Exits = []string{"instance A exited with 2"} },
	},
	check.KeepsSelling: {
		"A sold nothing from 12:00:09.030": func(s *sample) { s.calls["sale 2"].Status = 504 },
		"B sold nothing from 12:00:00.000": func(s *sample) {
			s.Injected[0].Fault = Fault{Kind: LockRow, Target: "rare"}
		},
	},
}

// cancelConfirmedOrder lets a Cancel without if_status cancel a confirmed order.
func (s *sample) cancelConfirmedOrder() {
	s.calls["wrong status"].Status = 0
	s.event("undone", 3000, "order.cancelled", "paid", "", changeBy("rare", 1))
}

func (s *sample) cancelShippedOrder() {
	s.calls["too late to cancel"].Status = 0
	s.event("unshipped", 5300, "order.cancelled", "parcel", "", changeBy("boxed", 2))
}

func (s *sample) cancelBeforeRevival() {
	s.call("too soon", 1550, Request{Op: Cancel, OrderID: "late"}, 200,
		orderAnswer("late", Cancelled, 1305, oneLine("small", 2)))
	s.event("too soon", 1550, "order.cancelled", "late", "", noChange("small", 2))
}

func TestJudgeFindsEachCorruption(t *testing.T) { expectEachIsFound(t, corruptions) }

func expectEachIsFound(t *testing.T, table map[check.Invariant]map[string]func(*sample)) {
	t.Helper()
	for invariant, ways := range table {
		for wantDetail, corrupt := range ways {
			t.Run(wantDetail, func(t *testing.T) {
				s := validSample()
				corrupt(s)
				f := Judge(s.history())
				found := slices.ContainsFunc(f.Violations, func(v check.Violation) bool {
					return v.Invariant == invariant && strings.Contains(v.Detail, wantDetail)
				})
				if !found || f.Verdict != check.Failed || !slices.Contains(f.Broken, invariant.Number()) {
					t.Errorf("%q should be broken, but the verdict is %s: %q", invariant, f.Verdict, f.Violations)
				}
			})
		}
	}
}

func TestLostAcknowledgedOrderIsCounted(t *testing.T) {
	s := validSample()
	delete(s.events, "dropped")
	delete(s.events, "cancel")
	s.Ledgers["large"].Orders = s.Ledgers["large"].Orders[1:]
	if f := Judge(s.history()); f.LostOrders != 1 || !slices.Equal(f.Broken, []int{3}) {
		t.Errorf("%+v", f)
	}
}

func TestJudgeAllowsWhatConcurrencyAllows(t *testing.T) {
	for name, change := range map[string]func(*sample){
		"sold out while a return is being committed": func(s *sample) { s.moveCall("sold out", 148) },
		"a retry is refused while the first attempt still waits": func(s *sample) {
			s.call("retry", 1, s.calls["paid"].Request, 503, refusal("busy"))
		},
		"an instance sells nothing while PostgreSQL is down": func(s *sample) {
			s.calls["sale 2"].Status = 504
			outage := InjectedFault{Fault: Fault{Kind: KillDatabase}, Start: at(8000), End: at(11_000)}
			s.Injected = append(s.Injected, outage)
		},
	} {
		s := validSample()
		change(s)
		if f := Judge(s.history()); f.Verdict != check.Passed {
			t.Errorf("%s: %q", name, f.Violations)
		}
	}
}

func TestShopIsNotBlamedForTheTimeThatTheLabWasStopped(t *testing.T) {
	s := validSample()
	s.calls["sale 2"].Status = 504
	h := s.history()
	h.LabPaused = 15 * time.Second
	f := Judge(h)
	if f.Verdict != check.Inconclusive || !slices.Equal(f.Unchecked, []int{5, 6}) {
		t.Errorf("the finding is %+v", f)
	}
}

func TestVerdictSaysWhatWasNotChecked(t *testing.T) {
	s := validSample()
	delete(s.calls, "sold out")
	delete(s.calls, "too large a cart")
	s.Injected[0].Kind = KillDatabase
	if f := Judge(s.history()); f.Verdict != check.Passed || !slices.Equal(f.Unchecked, []int{4, 6}) {
		t.Errorf("with nothing sold out and no instance spared: %+v", f)
	}
	s.Injected, s.Bounds.Outage = nil, time.Hour
	if f := Judge(s.history()); f.Verdict != check.Inconclusive {
		t.Errorf("with no fault: %+v", f)
	}
}

func TestPlansAreReproducibleAndHaveOverlappingFaultsOfEveryKind(t *testing.T) {
	const length, seeds = 22 * time.Second, 50
	candidates := []Instance{{Strategy: "pg-row"}, {Strategy: "etcd", Server: "etcd"}}
	kinds, overlapping := map[FaultKind]bool{}, 0
	for seed := range uint64(seeds) {
		plan := RandomPlan(seed, length, candidates)
		if !reflect.DeepEqual(plan, RandomPlan(seed, length, candidates)) {
			t.Fatalf("seed %d gave two different plans", seed)
		}
		if mixed := plan.Instances[0].Strategy != plan.Instances[1].Strategy; mixed != (seed%3 != 0) {
			t.Errorf("seed %d has the instances %v", seed, plan.Instances)
		}
		for i, f := range plan.Faults {
			kinds[f.Kind] = true
			if i > 0 && f.After < plan.Faults[i-1].After+plan.Faults[i-1].For {
				overlapping++
			}
			if f.After+f.For > length || slices.ContainsFunc(plan.Faults[:i], f.conflictsWith) {
				t.Errorf("seed %d: %s outlasts the run, or overlaps another fault on its component", seed, f)
			}
		}
	}
	if len(kinds) != 11 || overlapping < 5*seeds {
		t.Errorf("%d kinds of fault, and %d that overlap the one before", len(kinds), overlapping)
	}
}
