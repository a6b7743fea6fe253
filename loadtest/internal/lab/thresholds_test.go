package lab_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
)

// Each test here judges synthetic histories on both sides of a limit. Times count from the start of the sale.

const (
	arrivalGap     = 10 * time.Millisecond
	promptAnswer   = time.Millisecond
	faultBeginning = time.Second
	faultEnd       = 6 * time.Second
)

func saleTime(offset time.Duration) time.Time { return time.Unix(1000, 0).Add(offset) }

// A responder gives the latency of the buyer who arrives at the given time, and whether that buyer gets an order.
type responder func(arrival time.Duration) (latency time.Duration, granted bool)

// steadyBuyers returns the attempts of 100 buyers a second, for ten seconds.
func steadyBuyers(sku string, respond responder) []traffic.Attempt {
	var attempts []traffic.Attempt
	for arrival := time.Duration(0); arrival <= 10*time.Second; arrival += arrivalGap {
		latency, granted := respond(arrival)
		attempt := traffic.Attempt{
			IdempotencyKey: fmt.Sprint(sku, arrival),
			Cart:           []string{sku},
			Start:          saleTime(arrival),
			End:            saleTime(arrival + latency),
			Status:         503,
			Code:           "busy",
		}
		if granted {
			attempt.Status, attempt.Code, attempt.OrderID = 201, "", attempt.IdempotencyKey
		}
		attempts = append(attempts, attempt)
	}
	return attempts
}

// stalledFor returns a responder that sells at faultBeginning, and then not again until exactly stall later.
func stalledFor(stall time.Duration) responder {
	return func(arrival time.Duration) (time.Duration, bool) {
		resumed := faultBeginning + stall
		if arrival >= faultBeginning && arrival < resumed {
			return resumed - arrival, true
		}
		if arrival == faultBeginning-arrivalGap {
			return arrivalGap, true
		}
		return promptAnswer, true
	}
}

func historyWithAmpleStock(attempts []traffic.Attempt) lab.History {
	slices.SortStableFunc(attempts, func(a, b traffic.Attempt) int { return a.End.Compare(b.End) })
	return lab.History{SKUs: []string{"p"}, Stock: 10_000, Attempts: attempts}
}

func judgeWithoutFault(respond responder) lab.Result {
	history := historyWithAmpleStock(steadyBuyers("p", respond))
	return lab.Judge(history, lab.Expectation{Requirements: check.Requirements{Undisturbed: true}})
}

// judgeWithFault judges a sale with a fault on product p, from faultBeginning to faultEnd.
func judgeWithFault(bounds check.Bounds, attempts []traffic.Attempt) lab.Result {
	history := historyWithAmpleStock(attempts)
	history.Fault.Fault = check.Fault{TargetSKU: "p", Began: saleTime(faultBeginning), Ended: saleTime(faultEnd)}
	return lab.Judge(history, lab.Expectation{Requirements: check.Requirements{Bounds: bounds}})
}

func expectWithinLimit(t *testing.T, result lab.Result) {
	t.Helper()
	if result.Verdict != check.Passed {
		t.Errorf("within the limit: got %s (%q, %v), want a pass", result.Verdict, result.Note, result.Violations)
	}
}

func expectPastLimit(t *testing.T, result lab.Result, invariant check.Invariant, detail string) {
	t.Helper()
	brokeOnlyThat := result.Verdict == check.Failed && slices.Equal(result.BrokenInvariants, []int{invariant.Number()})
	if !brokeOnlyThat || !strings.Contains(result.Violations[0].Detail, detail) {
		t.Errorf("got %s (%v), want %q broken: %s", result.Verdict, result.Violations, invariant, detail)
	}
}

func TestStallFailsFromThreeAndAHalfSeconds(t *testing.T) {
	const limit = 3500 * time.Millisecond
	expectWithinLimit(t, judgeWithoutFault(stalledFor(limit-time.Millisecond)))
	expectPastLimit(t, judgeWithoutFault(stalledFor(limit)), check.KeepsSelling, "nothing was sold for 3.5s")
}

func TestThroughputFailsBelowAQuarterOfItsBest(t *testing.T) {
	// The run is judged in four periods of 2.5 s. Each of the first three sells to all of its 250 buyers, so the limit
	// for the last is 250/4 = 62.5 orders.
	sellingInLastQuarter := func(orders int) responder {
		return func(arrival time.Duration) (time.Duration, bool) {
			return promptAnswer, arrival < 7500*time.Millisecond+time.Duration(orders)*arrivalGap
		}
	}
	expectWithinLimit(t, judgeWithoutFault(sellingInLastQuarter(63)))
	expectPastLimit(t, judgeWithoutFault(sellingInLastQuarter(62)), check.KeepsSelling,
		"sales fell from 100 a second to 24.8, with units in stock")
}

func TestOutageFailsPastItsBound(t *testing.T) {
	bounds := check.Bounds{Outage: 3 * time.Second}
	within := judgeWithFault(bounds, steadyBuyers("p", stalledFor(bounds.Outage)))
	past := judgeWithFault(bounds, steadyBuyers("p", stalledFor(bounds.Outage+time.Millisecond)))

	expectWithinLimit(t, within)
	expectPastLimit(t, past, check.KeepsSelling, "no other instance sold for 3.001s")
}

func TestRecoveryFailsPastItsBound(t *testing.T) {
	bounds := check.Bounds{Resume: 2 * time.Second}
	longestStall := faultEnd - faultBeginning + bounds.Resume
	neverResumes := func(arrival time.Duration) (time.Duration, bool) { return promptAnswer, arrival < faultBeginning }
	within := judgeWithFault(bounds, steadyBuyers("p", stalledFor(longestStall)))
	past := judgeWithFault(bounds, steadyBuyers("p", stalledFor(longestStall+time.Millisecond)))
	never := judgeWithFault(bounds, steadyBuyers("p", neverResumes))

	expectWithinLimit(t, within)
	expectPastLimit(t, past, check.Recovers, "sales resumed 2.001s after the fault ended")
	expectPastLimit(t, never, check.Recovers, "nothing was sold after the fault")
}

func TestLatencyOfOtherProductsFailsPastItsBound(t *testing.T) {
	bounds := check.Bounds{OthersLatency: time.Second}
	judgeOthersWaiting := func(latency time.Duration) lab.Result {
		target := steadyBuyers("p", stalledFor(faultEnd-faultBeginning))
		others := steadyBuyers("q", func(time.Duration) (time.Duration, bool) { return latency, true })
		return judgeWithFault(bounds, slices.Concat(target, others))
	}
	expectWithinLimit(t, judgeOthersWaiting(bounds.OthersLatency))
	expectPastLimit(t, judgeOthersWaiting(bounds.OthersLatency+time.Millisecond), check.KeepsSelling,
		"buyers of q, which the fault did not touch")
}
