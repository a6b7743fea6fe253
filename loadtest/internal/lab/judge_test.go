package lab_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
)

var (
	began   = time.Unix(1000, 0)
	noFault = lab.Expectation{
		Case:         lab.Case{Fencing: true, Expected: check.Passed, MustExclude: true},
		Requirements: check.Requirements{Undisturbed: true},
	}
)

// saleHistory returns a history with ten buyers a second. The first buyers, up to the number served, are granted an
// order. The rest are told that the product is sold out.
func saleHistory(stock int64, buyers, served int) lab.History {
	ledger := &check.Ledger{Stocked: stock, Available: stock - int64(served), MovementSum: stock - int64(served)}
	h := lab.History{SKUs: []string{"p"}, Stock: stock}
	h.Ledgers, h.HasAllCounters = check.Ledgers{"p": ledger}, true
	for n := range buyers {
		arrival, buyer := began.Add(time.Duration(n)*100*time.Millisecond), fmt.Sprint(n)
		answered := arrival.Add(100 * time.Millisecond)
		a := traffic.Attempt{IdempotencyKey: buyer, Cart: h.SKUs, Start: arrival, End: answered}
		a.Status, a.Code = 409, "sold_out"
		if n < served {
			a.Status, a.Code, a.OrderID = 201, "", buyer
			ledger.Orders = append(ledger.Orders, check.OrderLine{ID: buyer, Customer: buyer, Units: 1, Live: true})
		}
		h.Attempts = append(h.Attempts, a)
	}
	return h
}

func expectVerdict(t *testing.T, r lab.Result, verdict check.Verdict, note string) {
	t.Helper()
	if r.Verdict != verdict || !strings.Contains(r.Note, note) {
		t.Errorf("got %s (%q, %v), want %s (%q)", r.Verdict, r.Note, r.Violations, verdict, note)
	}
}

func TestOnlyALostUpdateIsTheExpectedFailure(t *testing.T) {
	shouldFail := lab.Expectation{Case: lab.Case{Expected: check.Failed}}
	oversold := saleHistory(20, 30, 21)
	missed := saleHistory(20, 30, 21)
	stuckInstance := saleHistory(20, 30, 20)
	missed.Fault.WhyMissed = "the fault did not take effect"
	stuckInstance.StuckInstances = []string{"A still answers 503"}
	expectVerdict(t, lab.Judge(oversold, shouldFail), check.Failed, "")
	expectVerdict(t, lab.Judge(missed, shouldFail), check.Inconclusive, "did not take effect")
	expectVerdict(t, lab.Judge(stuckInstance, shouldFail), check.Inconclusive, "no update was lost")
}

func TestRunThatCouldNotBeMadeIsNeverPassed(t *testing.T) {
	expectVerdict(t, lab.Judge(lab.History{Err: errors.New("no port")}, noFault), check.Inconclusive, "no port")
	expectVerdict(t, lab.Judge(lab.History{Err: &lab.SkipError{Why: "no server"}}, noFault), check.Skipped, "no server")
}

func TestRunSaysWhenItCouldNotHaveOversold(t *testing.T) {
	for buyers, couldHave := range map[int]bool{20: false, 21: true} {
		r := lab.Judge(saleHistory(20, buyers, 20), noFault)
		saysItCouldHave := r.CouldNotOversell == ""
		checkedOversell := r.UncheckedInvariants[0] != check.NoOversell.Number()
		if saysItCouldHave != couldHave || checkedOversell != couldHave {
			t.Errorf("%d buyers of 20 units: %q, with %v unchecked", buyers, r.CouldNotOversell, r.UncheckedInvariants)
		}
	}
}

func TestStallIsNotBlamedOnTheServiceIfTheLabWasStopped(t *testing.T) {
	h := saleHistory(1000, 40, 40)
	for n := range h.Attempts[20:] {
		a := &h.Attempts[20+n]
		a.End = a.End.Add(5 * time.Second)
	}
	expectVerdict(t, lab.Judge(h, noFault), check.Failed, "")
	h.LabPaused = 5 * time.Second
	expectVerdict(t, lab.Judge(h, noFault), check.Inconclusive, "the lab itself was stopped for 5.0 s")

	oversold := saleHistory(20, 30, 21)
	oversold.LabPaused = 5 * time.Second
	expectVerdict(t, lab.Judge(oversold, noFault), check.Failed, "")
}

func TestExpiredOrderIsNeitherAnOversellNorAPass(t *testing.T) {
	h := saleHistory(20, 30, 21)
	h.Ledgers["p"].Orders[0].Live = false
	h.Ledgers["p"].Available, h.Ledgers["p"].MovementSum = 0, 0
	expectVerdict(t, lab.Judge(h, noFault), check.Inconclusive, "orders expired")
}

func TestLostOrdersLeaveMoreAcknowledgedThanSold(t *testing.T) {
	h := saleHistory(20, 30, 22)
	h.Ledgers["p"] = &check.Ledger{Stocked: 20, Orders: h.Ledgers["p"].Orders[2:]}
	r := lab.Judge(h, noFault)
	if r.Acknowledged != 22 || r.Sold != 20 || r.LostOrders != 2 {
		t.Errorf("%d acknowledged, %d sold, %d lost", r.Acknowledged, r.Sold, r.LostOrders)
	}
}

func TestLockIsJudgedApartFromTheLedger(t *testing.T) {
	shared := noFault
	shared.SharedInstances = true
	for name, c := range map[string]struct {
		counters   traffic.Counters
		want       lab.Expectation
		lockFailed bool
	}{
		"nothing refused":                 {traffic.Counters{}, noFault, false},
		"a refusal":                       {traffic.Counters{Fenced: 1}, noFault, true},
		"the lab's instance lost a lease": {traffic.Counters{Fenced: 1, LostLeases: 1}, noFault, true},
		"a shared instance lost a lease":  {traffic.Counters{Fenced: 1, LostLeases: 1}, shared, false},
		"more refusals than lost leases":  {traffic.Counters{Fenced: 2, LostLeases: 1}, shared, true},
		"an old product's orders expired": {traffic.Counters{Fenced: 1, Expired: 1}, shared, false},
	} {
		h := saleHistory(20, 30, 20)
		h.Counters = c.counters
		r := lab.Judge(h, c.want)
		if r.Verdict != check.Passed || r.IsUnexpected() != c.lockFailed {
			t.Errorf("%s: %s, and unexpected: %t", name, r.Verdict, r.IsUnexpected())
		}
	}
}

func TestSoldOutResponsesCountTowardSustainingTheRate(t *testing.T) {
	h := saleHistory(1000, 100, 100)
	for n := 1; n < 99; n += 2 {
		h.Attempts[n].Status, h.Attempts[n].Code = 409, "sold_out"
	}
	h.OfferedPerS = 10
	r := lab.Judge(h, noFault)
	if r.OrdersPerS > 6 || !*r.SustainedRate {
		t.Errorf("%v orders a second, and sustained the rate: %t", r.OrdersPerS, *r.SustainedRate)
	}
}

func TestRateCoversAllTheTimeThatBuyersCameWithStockLeft(t *testing.T) {
	for stock, want := range map[int64]float64{1000: 2, 20: 10} {
		h := saleHistory(stock, 100, 20)
		for n := range h.Attempts[20:] {
			h.Attempts[20+n].Status, h.Attempts[20+n].Code = 503, "unavailable"
		}
		h.OfferedPerS = 10
		r := lab.Judge(h, noFault)
		if r.OrdersPerS != want || *r.SustainedRate != (want == 10) {
			t.Errorf("with %d units: %v orders a second, and sustained the rate: %t",
				stock, r.OrdersPerS, *r.SustainedRate)
		}
	}
}
