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

func TestTrueHistoryHoldsAlsoAfterItWasSaved(t *testing.T) {
	text, err := json.Marshal(trueStory().history())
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

// lies are ways to falsify the true story, by the invariant that each breaks. Each is named by words of its finding.
var lies = map[check.Invariant]map[string]func(*story){
	check.NoOversell: {
		"leaves -1 of rare":            func(s *story) { s.place("extra", 50, "eve", "rare", 1) },
		"5 units were sold of the 4":   func(s *story) { s.Ledgers["rare"].Decremented = 4 },
		"(order.reserved) gives bob 3": func(s *story) { s.place("other size", 340, "bob", "large", 1) },
		"(order.revived) gives bob 3":  func(s *story) { s.place("meanwhile", 1450, "bob", "large", 1) },
	},
	check.LedgerAddsUp: {
		"do not make the 4 stocked":           func(s *story) { s.Ledgers["rare"].Available++ },
		"the movements add up to 3":           func(s *story) { s.Ledgers["rare"].Movement++ },
		"were stocked, but the ledger says 7": func(s *story) { delete(s.events, "probe A small") },
		"the feed adds up to 3":               func(s *story) { delete(s.events, "unanswered") },
		"event 99 (order.confirmed) where":    func(s *story) { s.events["confirm"].ID = 99 },
		"(order.expired) changes the stock":   func(s *story) { s.events["late expires"].Changes[0].Change = 1 },
		"(order.returned) changes the stock":  func(s *story) { s.calls["return"].Damaged = true },
	},
	check.TrueAnswers: {
		"1 lines in the feed, and 0 in the ledger": func(s *story) {
			s.Ledgers["large"].Orders = s.Ledgers["large"].Orders[1:]
		},
		"order ghost's line":   func(s *story) { s.Ledgers["large"].Orders[0].ID = "ghost" },
		"order paid's line":    func(s *story) { s.Ledgers["rare"].Orders[0].Returned = 0 },
		"order dropped's line": func(s *story) { s.Ledgers["large"].Orders[0].Live = true },
		"key back took effect twice": func(s *story) {
			s.event("twice", 141, "order.returned", "paid", "back", by("rare", 1))
		},
		`has the key "slow", but no call`:              func(s *story) { s.calls["unanswered"].Status = 503 },
		`has the key "back", but no call`:              func(s *story) { s.move("return", 125) },
		"(order.confirmed) changed order paid, but no": func(s *story) { s.calls["confirm"].Status = 503 },
		"(order.revived) changed order late, but no":   func(s *story) { s.calls["revive"].Revive = false },
		"(order.cancelled) changed order paid, but no": func(s *story) { s.cancelsPayment() },
		"(order.expired) came when order paid was conf": func(s *story) {
			s.event("both", 2100, "order.expired", "paid", "", by("rare", 1))
		},
		"(order.cancelled) is of no order":            func(s *story) { s.events["cancel"].OrderID = "ghost" },
		"returns units that order paid does not have": func(s *story) { s.calls["return"].Lines[0].Quantity = 3 },
		"its key had not taken effect":                func(s *story) { s.calls["in doubt"].Status = 200 },
		"given another's order":                       func(s *story) { s.calls["paid again"].Answer.ID = "late" },
		"not what it asked for":                       func(s *story) { s.calls["revive"].Answer.State = Expired },
		"the order was at no moment of the call as":   func(s *story) { s.move("paid again", 120) },
		"less time than was asked for": func(s *story) {
			s.calls["extend"].Answer.ExpiresAt = at(1005)
		},
		"expired before the time that it was shown":     func(s *story) { s.events["late expires"].At = at(1200) },
		"(order.revived) came when order late was canc": func(s *story) { s.cancelsBeforeRevival() },
		"which it called unused, took effect":           func(s *story) { s.calls["close used"].Answer.Used = false },
		"which it called used, had not taken effect":    func(s *story) { s.move("close used", 600) },
		"named another order": func(s *story) {
			s.calls["close used"].Answer.UsedFor = "paid"
		},
		"its key had taken effect": func(s *story) { s.calls["sold out"].Key = "paid" },
		"its key had been closed": func(s *story) {
			s.calls["after closing"].Answer.Code = "sold_out"
		},
		"idempotency_key_reused, but that was true at no": func(s *story) { delete(s.calls, "close unused") },
		"limit_exceeded, but that was true at no":         func(s *story) { s.move("over limit", 280) },
		"wrong_status, but that was true at no":           func(s *story) { s.move("wrong status", 80) },
		"too_many, but that was true at no":               func(s *story) { s.move("too many", 120) },
		"12:00:01.000, was told 409 order_closed":         func(s *story) { s.move("closed", 1000) },
		"12:00:01.900, was told 409 order_closed": func(s *story) {
			delete(s.calls, "late cancel")
			delete(s.events, "late cancel")
		},
		"no request of this run deserves that": func(s *story) { s.calls["closed"].Answer.Code = "no" },
		"to a cart that no call was granted": func(s *story) {
			s.calls["amend"].Lines = units("boxed", 1)
		},
		"(order.shipped) came when order parcel was res": func(s *story) { s.events["ship"].At = at(4190) },
		"(order.cancelled) changed order parcel, but no": func(s *story) { s.cancelsShipment() },
		"applies a stale count":                          func(s *story) { *s.calls["count"].Expected = 3 },
		"stale, but that was true at no":                 func(s *story) { s.calls["stale"].ShelfVersion = 3 },
		"deletes typo, which order parcel names": func(s *story) {
			s.move("delete", 4070)
			s.events["delete"].At = at(4075)
		},
		"names typo, which": func(s *story) {
			s.place("afterwards", 4150, "gus", "typo", 1)
		},
		"in_use, but that was true at no":           func(s *story) { s.move("in use", 4025) },
		"not_found, but that was true at no":        func(s *story) { s.move("gone", 4050) },
		"(product.deleted) is of typo, but no call": func(s *story) { s.calls["delete"].Status = 503 },
		"the feed has no such order":                func(s *story) { s.calls["closed"].OrderID = "ghost" },
	},
	check.NoUndersell: {
		"11:59:59.980, was told that rare is sold out": func(s *story) { s.move("sold out", -20) },
		"12:00:00.155, was told that rare is sold out": func(s *story) { s.move("sold out", 155) },
		"was told that ample is sold out": func(s *story) {
			s.calls["sold out"].Answer.Items = units(ample, 1)
		},
		"was told that boxed is sold out": func(s *story) {
			s.calls["too large a cart"].Lines = units("boxed", 5)
		},
		"but not of what": func(s *story) { s.calls["sold out"].Answer.Items = nil },
	},
	check.Recovers: {
		"B granted nothing of ample": func(s *story) { s.calls["probe B"].Status = 504 },
		"A granted nothing of small": func(s *story) { s.calls["probe A small"].End = at(41_000) },
		"order forgotten never expir": func(s *story) {
			delete(s.events, "forgotten expires")
			delete(s.events, "late cancel")
		},
		"instance A exited": func(s *story) { s.Exits = []string{"instance A exited with 2"} },
	},
	check.KeepsSelling: {
		"A sold nothing from 12:00:09.030": func(s *story) { s.calls["sale 2"].Status = 504 },
		"B sold nothing from 12:00:00.000": func(s *story) {
			s.Injected[0].Fault = Fault{Kind: LockRow, Target: "rare"}
		},
	},
}

// cancelsPayment has a plain cancel undo a confirmed one.
func (s *story) cancelsPayment() {
	s.calls["wrong status"].Status = 0
	s.event("undone", 3000, "order.cancelled", "paid", "", by("rare", 1))
}

func (s *story) cancelsShipment() {
	s.calls["too late to cancel"].Status = 0
	s.event("unshipped", 5300, "order.cancelled", "parcel", "", by("boxed", 2))
}

func (s *story) cancelsBeforeRevival() {
	s.call("too soon", 1550, Request{Op: Cancel, OrderID: "late"}, 200,
		shown("late", Cancelled, 1305, units("small", 2)))
	s.event("too soon", 1550, "order.cancelled", "late", "", about("small", 2))
}

func TestJudgeFindsEachLie(t *testing.T) { findEach(t, lies) }

func findEach(t *testing.T, lies map[check.Invariant]map[string]func(*story)) {
	t.Helper()
	for invariant, ways := range lies {
		for finding, falsify := range ways {
			t.Run(finding, func(t *testing.T) {
				s := trueStory()
				falsify(s)
				f := Judge(s.history())
				found := slices.ContainsFunc(f.Violations, func(v check.Violation) bool {
					return v.Invariant == invariant && strings.Contains(v.Detail, finding)
				})
				if !found || f.Verdict != check.Failed || !slices.Contains(f.Broken, invariant.Number()) {
					t.Errorf("%q should be broken, but the verdict is %s: %q", invariant, f.Verdict, f.Violations)
				}
			})
		}
	}
}

func TestLostAcknowledgedOrderIsCounted(t *testing.T) {
	s := trueStory()
	delete(s.events, "dropped")
	delete(s.events, "cancel")
	s.Ledgers["large"].Orders = s.Ledgers["large"].Orders[1:]
	if f := Judge(s.history()); f.LostOrders != 1 || !slices.Equal(f.Broken, []int{3}) {
		t.Errorf("%+v", f)
	}
}

func TestJudgeAllowsWhatConcurrencyAllows(t *testing.T) {
	for name, change := range map[string]func(*story){
		"sold out while a return is being committed": func(s *story) { s.move("sold out", 148) },
		"a retry is refused while the first attempt still waits": func(s *story) {
			s.call("retry", 1, s.calls["paid"].Request, 503, refusal("busy"))
		},
		"an instance sells nothing while PostgreSQL is down": func(s *story) {
			s.calls["sale 2"].Status = 504
			outage := InjectedFault{Fault: Fault{Kind: KillDatabase}, Start: at(8000), End: at(11_000)}
			s.Injected = append(s.Injected, outage)
		},
	} {
		s := trueStory()
		change(s)
		if f := Judge(s.history()); f.Verdict != check.Passed {
			t.Errorf("%s: %q", name, f.Violations)
		}
	}
}

func TestShopIsNotBlamedForTheTimeThatTheLabWasStopped(t *testing.T) {
	s := trueStory()
	s.calls["sale 2"].Status = 504
	h := s.history()
	h.LabPaused = 15 * time.Second
	f := Judge(h)
	if f.Verdict != check.Inconclusive || !slices.Equal(f.Unchecked, []int{5, 6}) {
		t.Errorf("the finding is %+v", f)
	}
}

func TestVerdictSaysWhatWasNotChecked(t *testing.T) {
	s := trueStory()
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

func TestSeedsDrawTheSamePlanAgainAndEveryFaultOverlapping(t *testing.T) {
	const length, seeds = 22 * time.Second, 50
	candidates := []Instance{{Strategy: "pg-row"}, {Strategy: "etcd", Server: "etcd"}}
	kinds, overlapping := map[Kind]bool{}, 0
	for seed := range uint64(seeds) {
		plan := RandomPlan(seed, length, candidates)
		if !reflect.DeepEqual(plan, RandomPlan(seed, length, candidates)) {
			t.Fatalf("seed %d drew two plans", seed)
		}
		if mixed := plan.Instances[0].Strategy != plan.Instances[1].Strategy; mixed != (seed%3 != 0) {
			t.Errorf("seed %d has the instances %v", seed, plan.Instances)
		}
		for i, f := range plan.Faults {
			kinds[f.Kind] = true
			if i > 0 && f.After < plan.Faults[i-1].After+plan.Faults[i-1].For {
				overlapping++
			}
			if f.After+f.For > length || slices.ContainsFunc(plan.Faults[:i], f.clashes) {
				t.Errorf("seed %d: %s outlasts the run, or meets another fault of its part", seed, f)
			}
		}
	}
	if len(kinds) != 11 || overlapping < 5*seeds {
		t.Errorf("%d kinds of fault, and %d that overlap the one before", len(kinds), overlapping)
	}
}
