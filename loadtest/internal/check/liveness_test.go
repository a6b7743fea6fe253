package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/traffic"
)

// stream returns the attempts of 50 buyers a second, for ten seconds. Given a buyer's time of arrival, serve returns
// the latency and whether the order is granted.
func stream(sku string, serve func(came time.Duration) (wait time.Duration, granted bool)) []traffic.Attempt {
	var attempts []traffic.Attempt
	for came := time.Duration(0); came < 10*time.Second; came += 20 * time.Millisecond {
		wait, granted := serve(came)
		a := traffic.Attempt{
			URL:            "b",
			IdempotencyKey: fmt.Sprint(sku, came),
			Cart:           []string{sku},
			Start:          at(0).Add(came),
			End:            at(0).Add(came + wait),
			Status:         503,
			Code:           "busy",
		}
		if granted {
			a.Status, a.Code, a.OrderID = 201, "", a.IdempotencyKey
		}
		attempts = append(attempts, a)
	}
	return attempts
}

var undisturbed = check.Requirements{Undisturbed: true}

func promptly(time.Duration) (time.Duration, bool) { return time.Millisecond, true }

// stalledUntil returns a serve function for a service that stalls from second 1 until the given time.
func stalledUntil(until time.Duration) func(time.Duration) (time.Duration, bool) {
	return func(came time.Duration) (time.Duration, bool) {
		if came >= time.Second && came < until {
			return until - came + time.Millisecond, true
		}
		return promptly(came)
	}
}

func TestSellingIsJudgedAgainstItsBounds(t *testing.T) {
	const second = time.Second
	noFault := check.Record{Requirements: undisturbed}
	fault := func(b check.Bounds) check.Record {
		return check.Record{Fault: check.Fault{Began: at(1), Ended: at(6)}, Requirements: check.Requirements{Bounds: b}}
	}
	stuck := fault(check.Bounds{OthersLatency: second})
	stuck.TargetSKU = "p"
	missed := fault(check.Bounds{Outage: 3 * second})
	missed.WhyInconclusive = "the fault did not take effect"
	onlyHolderSells := fault(check.Bounds{Outage: 3 * second})
	onlyHolderSells.Holder = "b"
	late := fault(check.Bounds{Resume: 2 * second})
	late.Holder = "a"
	heldOrder := attempt("held", 1, 201, "", "held")
	heldOrder.URL = "a"
	heldOrder.End = at(7)
	turnedAway := func(came time.Duration) (time.Duration, bool) {
		return time.Millisecond, came < second || came > 6*second
	}

	for _, c := range []struct {
		name              string
		record            check.Record
		attempts          []traffic.Attempt
		broken, unchecked string // lists of the invariants' numbers
	}{
		{"a steady rate", noFault, stream("p", promptly), "[]", "[1 2 3 5]"},
		{"half turned away throughout", noFault, stream("p", func(came time.Duration) (time.Duration, bool) {
			return time.Millisecond, came%(40*time.Millisecond) == 0
		}), "[]", "[1 2 3 5]"},
		{"a collapse to one a second", noFault, stream("p", func(came time.Duration) (time.Duration, bool) {
			return time.Millisecond, came < 3*second || came%second == 0
		}), "[6]", "[1 2 3 5]"},
		{"a standstill", noFault, stream("p",
			func(came time.Duration) (time.Duration, bool) { return time.Millisecond, came == 0 }), "[6]", "[1 2 3 5]"},
		{"a collapse too early to measure a rate", noFault, stream("p", func(came time.Duration) (time.Duration, bool) {
			return time.Millisecond, came < 300*time.Millisecond || came%(3*second) == 0
		}), "[6]", "[1 2 3 5]"},
		{"a stall of 4 s, and then a steady rate", noFault, stream("p", stalledUntil(5*second)), "[6]", "[1 2 3 5]"},
		{"a stall in which all are turned away", noFault, stream("p", turnedAway), "[6]", "[1 2 3 5]"},
		{
			"a stall for a lost lease",
			check.Record{Requirements: undisturbed, AllowedStall: 2 * second},
			stream("p", stalledUntil(5*second)), "[]", "[1 2 3 5 6]",
		},
		{
			"a stall far past a lost lease",
			check.Record{Requirements: undisturbed, AllowedStall: 2 * second},
			stream("p", stalledUntil(9*second)), "[6]", "[1 2 3 5]",
		},
		{"a hiccup", noFault, stream("p", stalledUntil(2*second)), "[]", "[1 2 3 5]"},
		{"too short to have a rate", noFault, stream("p", promptly)[:100], "[]", "[1 2 3 5 6]"},
		{
			"resumes in time", fault(check.Bounds{Resume: 2 * second}),
			stream("p", stalledUntil(7*second)), "[]", "[1 2 3 6]",
		},
		{
			"resumes late", fault(check.Bounds{Resume: 2 * second}),
			stream("p", stalledUntil(9*second)), "[5]", "[1 2 3 6]",
		},
		{
			"resumes late, although the order that waited at the holder ends in time", late,
			append(stream("p", stalledUntil(9*second)), heldOrder), "[5]",
			"[1 2 3 6]",
		},
		{
			"others soon sell", fault(check.Bounds{Outage: 3 * second}),
			stream("p", stalledUntil(3*second)), "[]", "[1 2 3]",
		},
		{
			"others wait for the fault's end", fault(check.Bounds{Outage: 3 * second}),
			stream("p", stalledUntil(6*second)),
			"[6]", "[1 2 3]",
		},
		{"others wait, though the fault missed", missed, stream("p", stalledUntil(6*second)), "[6]", "[1 2 3]"},
		{"only the holder sells", onlyHolderSells, stream("p", promptly), "[6]", "[1 2 3]"},
		{
			"buyers of other products are served", stuck,
			append(stream("p", stalledUntil(6*second)), stream("q", promptly)...), "[]", "[1 2 3]",
		},
		{
			"buyers of other products wait", stuck,
			append(stream("p", stalledUntil(6*second)), stream("q", stalledUntil(6*second))...), "[6]", "[1 2 3]",
		},
		{
			"buyers of other products are turned away at once", stuck,
			append(stream("p", stalledUntil(6*second)), stream("q", turnedAway)...), "[6]", "[1 2 3]",
		},
	} {
		c.record.Stocked, c.record.Attempts = 1000, c.attempts
		slices.SortStableFunc(c.attempts, func(a, b traffic.Attempt) int { return a.End.Compare(b.End) })
		f := check.Examine(c.record)
		if fmt.Sprint(f.Broken) != c.broken || fmt.Sprint(f.Unchecked) != c.unchecked {
			t.Errorf("%s: %+v", c.name, f)
		}
	}
}

func TestRunThatLeavesItsOwnInvariantUncheckedIsInconclusive(t *testing.T) {
	r := check.Record{
		Stocked: 1000, Requirements: check.Requirements{Undisturbed: true, TestedInvariant: check.KeepsSelling},
		Attempts: stream("p", promptly)[:100],
	}
	f := check.Examine(r)
	if f.Verdict != check.Inconclusive {
		t.Errorf("%+v", f)
	}
}

func TestRunThatHardlySellsIsInconclusive(t *testing.T) {
	trickle := stream("p", func(came time.Duration) (time.Duration, bool) {
		return time.Millisecond, came%time.Second == 0
	})
	oneSided := stream("p", func(came time.Duration) (time.Duration, bool) {
		return time.Millisecond, came%(40*time.Millisecond) == 0
	})
	for i := range oneSided {
		oneSided[i].URL = []string{"a", "b"}[i%2]
	}
	for why, attempts := range map[string][]traffic.Attempt{
		"only 10 buyers were served":       trickle,
		"b turned away all its 250 buyers": oneSided,
	} {
		f := check.Examine(check.Record{Stocked: 1000, Requirements: undisturbed, Attempts: attempts})
		if f.Verdict != check.Inconclusive || !strings.Contains(f.WhyInconclusive, why) {
			t.Errorf("want %q, got %+v", why, f)
		}
	}
	verdicts := map[time.Duration]check.Verdict{20 * time.Millisecond: check.Inconclusive, time.Second: check.Passed}
	for added, want := range verdicts {
		requirements := check.Requirements{Undisturbed: true, AddedBatchTime: added}
		f := check.Examine(check.Record{Stocked: 1000, Requirements: requirements, Attempts: trickle})
		if f.Verdict != want {
			t.Errorf("one sale a second, with %s added to a batch: %+v", added, f)
		}
	}
}
