package lab

import (
	"cmp"
	"errors"
	"time"

	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/traffic"
)

// An Expectation is the outcome that a run should have. It is fixed before the run.
type Expectation struct {
	Case
	check.Requirements
	// LockTTL is the length of a lease in a run with a fault.
	LockTTL time.Duration
	// MayPass says that a pass is also acceptable from a set-up that can oversell, because the traffic may be too light
	// to cause a race.
	MayPass bool
	// SharedInstances says that somebody else runs the instances. The instances may then meet faults and traffic
	// that the lab did not cause.
	SharedInstances bool
	// WritesSubtract says that a write subtracts from the current stock, and does not store a value computed from an
	// earlier read. No write can then be stale.
	WritesSubtract bool
}

// A SkipError says why a run does not apply, or cannot be made on this machine.
type SkipError struct{ Why string }

func (e *SkipError) Error() string { return e.Why }

// DefaultLockTTL is the service's default LOCK_TTL.
const DefaultLockTTL = 5 * time.Second

// fewestOverlaps is how many concurrent sales a run needs before it is likely to expose a broken lock.
// traffic.OverlappingSales counts those sales.
const fewestOverlaps = 12

// Judge gives a run its verdict and its figures.
func Judge(h History, want Expectation) Result {
	if h.Err != nil {
		return unjudgedResult(h, want.Case)
	}

	var finding check.Finding
	var r Result
	switch {
	case h.Chaos != nil:
		finding = chaos.Judge(*h.Chaos)
		r = measureChaos(*h.Chaos, finding)
	case h.Count != nil:
		finding = check.ExamineBlackBox(h.BlackBoxRecord(want.Bounds.Resume))
		r = measure(h, finding)
		// A run of `shop check` without a measured window has only a few requests, which were delayed on purpose. Its
		// speed is meaningless.
		if h.Measured.To.IsZero() {
			r.setSpeed(traffic.Speed{})
		}
	default:
		finding = check.Examine(recordOf(h, want))
		r = measure(h, finding)
	}

	r.Case = want.Case
	r.Counters = h.Counters
	r.setFinding(finding)
	if finding.Verdict == check.Failed {
		r.OrderSteps = h.Fault.Story
	}
	if r.Fault != nil {
		r.Fault.LockTTL = Millis(want.LockTTL)
		if h.HasAllCounters {
			r.Fault.EndedSessions = new(h.Counters.EndedSessions)
		}
	}

	r.Verdict, r.Note = verdictOf(finding, want)
	if r.Note == "" && h.InstanceLost {
		r.Note = "an instance stopped answering, or was restarted, during the load"
	}
	// Fencing is false for every set-up that can oversell, including an unsafe strategy that has no lease.
	if want.MayPass && r.Verdict == check.Passed && !want.Fencing {
		r.Expected = check.Passed
		r.Note = cmp.Or(r.CouldNotOversell, "this set-up can oversell, but it did not under this load")
	}

	r.MustExclude = want.MustExclude && !hadUnplannedFault(h, want)
	r.LockWasExclusive = lockWasExclusive(h, want, finding)
	r.LockUntested = r.MustExclude && traffic.OverlappingSales(h.Attempts) < fewestOverlaps
	r.Overlap, r.Explanation = findStaleWrites(h.Trace, want, r.Verdict)
	return r
}

// setFinding copies what the finding counted. Judge sets the verdict, which also depends on the expectation.
func (r *Result) setFinding(f check.Finding) {
	r.Violations = f.Violations
	r.BrokenInvariants = f.Broken
	r.UncheckedInvariants = f.Unchecked
	r.Stocked = f.Stocked
	r.Sold = f.Sold
	r.Oversold = f.Oversold
	r.LostOrders = f.LostOrders
	r.CouldNotOversell = f.WhyCouldNotOversell
	r.Harm = f.Harm
}

// unjudgedResult returns the result of a run that was skipped, or that ended in an error before anything could be
// checked.
func unjudgedResult(h History, c Case) Result {
	r := Result{Case: c, Verdict: check.Inconclusive, Note: h.Err.Error(), BrokenInvariants: []int{}}
	_, skipped := errors.AsType[*SkipError](h.Err)
	if skipped {
		r.Verdict = check.Skipped
	}
	for _, invariant := range check.Invariants {
		r.UncheckedInvariants = append(r.UncheckedInvariants, invariant.Number())
	}
	return r
}

// BlackBoxRecord converts the history into the input of check.ExamineBlackBox. recoveryLimit is how long the system may
// take to sell again after the fault.
func (h History) BlackBoxRecord(recoveryLimit time.Duration) check.BlackBoxRecord {
	c := check.BlackBoxRecord{
		Stocked:         h.Stock,
		Attempts:        h.Attempts,
		FaultEnded:      h.Fault.Ended,
		RecoveryLimit:   recoveryLimit,
		WhyInconclusive: cmp.Or(h.Fault.WhyMissed, h.WhyIncomplete, check.WhyLabPauseIsInconclusive(h.LabPaused)),
	}
	if h.Count != nil {
		c.Stored = h.Count.Stored
	}
	return c
}

// recordOf converts the history into the input of check.Examine.
func recordOf(h History, want Expectation) check.Record {
	record := check.Record{
		Requirements:    want.Requirements,
		Fault:           h.Fault.Fault,
		Stocked:         h.Stock,
		Attempts:        h.Attempts,
		Ledgers:         h.Ledgers,
		StuckInstances:  h.StuckInstances,
		LabPaused:       h.LabPaused,
		WhyInconclusive: cmp.Or(h.Fault.WhyMissed, h.WhyIncomplete),
	}
	record.Undisturbed = want.Undisturbed && !h.Disturbed
	// A lost lease shows a fault that the lab did not cause. Such a fault can stop sales until the lease expires.
	if want.SharedInstances && h.Counters.LostLeases > 0 {
		record.AllowedStall = DefaultLockTTL
	}
	// A run that sold nothing in its measured window must not pass with KeepsSelling unchecked. Setting
	// TestedInvariant makes such a run inconclusive.
	measuredNoSales := !h.Measured.To.IsZero() && h.Measured.speed(h.Attempts).PerSecond == 0
	if measuredNoSales {
		record.TestedInvariant = check.KeepsSelling
	}
	return record
}

// verdictOf returns the run's verdict. A run that is expected to fail must fail in the expected way: by a lost update
// with fencing off, or by lost orders with fencing on. Any other failure makes the run inconclusive, unless the finding
// names a harm, as in `shop check`.
func verdictOf(f check.Finding, want Expectation) (verdict check.Verdict, note string) {
	if want.Expected != check.Failed || f.Verdict != check.Failed {
		return f.Verdict, f.WhyInconclusive
	}
	switch {
	case f.WhyInconclusive != "":
		return check.Inconclusive, f.WhyInconclusive
	case f.Harm != "": // Result.IsUnexpected compares the harm with the expected one.
	case want.Fencing && f.LostOrders == 0:
		return check.Inconclusive, "no order was lost, but " + f.Violations[0].Detail
	case !want.Fencing && !f.ShowsLostUpdate():
		return check.Inconclusive, "no update was lost, but " + f.Violations[0].Detail
	}
	return check.Failed, ""
}

// hadUnplannedFault reports whether a run had, or may have had, a fault that the lab did not plan.
// Such a fault may have made the fencing check refuse a holder.
func hadUnplannedFault(h History, want Expectation) bool {
	if !want.SharedInstances {
		return h.Disturbed
	}
	c := h.Counters
	// A holder that has lost its lease is refused at most once on each product.
	maxRefusals := c.LostLeases * int64(len(h.SKUs))
	lostLeasesExplainAll := c.LostLeases > 0 && c.TokenResets+c.Fallbacks == 0 && c.Fenced <= maxRefusals
	// An instance whose counters are missing may have lost leases too.
	mayHaveLostLeases := !h.HasAllCounters && c.FencingActed()
	return lostLeasesExplainAll || mayHaveLostLeases
}

// lockWasExclusive reports whether the lock provided mutual exclusion, or returns nil if that is not known.
// A correct ledger does not show that, since the fencing check alone would keep the ledger correct.
func lockWasExclusive(h History, want Expectation, f check.Finding) *bool {
	c := h.Counters
	// The counters of shared instances also cover products that are not in this sale. After a switch of strategy,
	// expiring the orders of such a product can cause a refused claim, which says nothing about this sale's lock.
	mayBeOtherProducts := want.SharedInstances && c.Expired > 0 && c.RefusedWrites+c.Fallbacks == 0
	switch {
	case !want.Fencing && f.ShowsLostUpdate():
		return new(false)
	case c.FencingActed() && mayBeOtherProducts && f.Verdict != check.Failed:
		return nil
	case c.FencingActed():
		return new(false)
	case h.HasAllCounters:
		return new(true)
	}
	return nil
}

// findStaleWrites picks the parts of the trace from which the report tells the run's story. The Overlap shows the first
// stale write, whether or not it was refused, and is nil for a strategy that never batches. The Explanation sums up all
// stale writes, and is returned only for a run that failed with fencing off.
func findStaleWrites(
	entries []trace.Entry, want Expectation, verdict check.Verdict,
) (*trace.Overlap, *trace.Explanation) {
	if want.WritesSubtract {
		return nil, nil
	}
	concurrency := trace.ConcurrencyOf(want.NeverBatches)
	var overlap *trace.Overlap
	if concurrency == trace.Sequential {
		overlap = trace.FirstOverlap(entries)
	}
	if verdict != check.Failed || want.Fencing {
		return overlap, nil
	}
	return overlap, trace.Explain(entries, concurrency)
}
