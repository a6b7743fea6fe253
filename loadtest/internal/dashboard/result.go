package dashboard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/report"
)

// finish judges the sale, and stores it with its verdict and its story.
func (d *Dashboard) finish(ctx context.Context, s *sale, history lab.History) {
	if !d.takeTurn(ctx) { // a freeze or a switch that is under way still has to end its story
		return
	}
	defer d.endTurn()
	var want lab.Expectation
	d.withMutex(func() {
		history.Disturbed = s.metAFault()
		want = s.expectation(d.strategies.Named(s.Strategy), len(d.instances.list()))
	})
	result := lab.Judge(history, want)
	d.withMutex(func() {
		s.conclude(result, d.longestSale)

		// The table of finished sales needs none of the large fields.
		row := *s
		row.Timeline = nil
		row.orders = nil
		row.skus = nil
		row.counting = nil
		newest := d.finished[:min(len(d.finished), keptSales-1)]
		d.finished = slices.Insert(newest, 0, row)
	})
}

// metAFault reports whether the sale had a fault. A token reset does not count, since the fencing check causes it.
func (s *sale) metAFault() bool {
	return slices.ContainsFunc(s.Faults, func(mark faultMark) bool { return mark.Kind != resetMark })
}

// expectation always expects the sale to pass. The user may choose any setup, and the page shows the outcome.
func (s *sale) expectation(first cluster.Strategy, instances int) lab.Expectation {
	want := first.Expectation(instances)
	want.Expected = check.Passed
	if want.Lease {
		want.Fencing = s.Fencing
	}
	want.MustExclude = want.Lease && want.Fencing
	if len(s.Guards) > 1 { // what holds for the first strategy need not hold after a switch
		want.CannotOversell = ""
	}
	return want
}

// conclude copies the judged result into the fields that the page shows.
func (s *sale) conclude(result lab.Result, longestSale time.Duration) {
	if s.Ended == "" && s.Answered < s.Buyers {
		s.Ended = cutOff
	}

	s.Phase = finished
	s.verdict = result.Verdict
	s.Verdict = result.Verdict.String()
	s.Sold = result.Sold
	s.Oversold = result.Oversold
	s.OrdersPerS = result.OrdersPerS
	s.P99 = result.P99
	s.CouldNotOversell = result.CouldNotOversell != ""

	s.Caveats = s.caveats(result)
	s.Breaches = report.Breaches(result)
	s.Remarks = s.remarks(result, longestSale)
}

func (s *sale) caveats(result lab.Result) (caveats []string) {
	if result.Verdict != check.Passed {
		return nil
	}
	switch {
	case s.CouldNotOversell:
		caveats = append(caveats, "could not have oversold")
	case s.Unsafe:
		caveats = append(caveats, "untested")
	}
	if result.LockFailed() {
		caveats = append(caveats, "the lock failed")
	}
	if len(s.failures) > 0 {
		caveats = append(caveats, "buyers went unserved")
	}
	return caveats
}

// remarks returns sentences that qualify the verdict.
func (s *sale) remarks(result lab.Result, longestSale time.Duration) (lines []string) {
	came := fmt.Sprintf("after %s of %s buyers", count(s.Answered), count(s.Buyers))
	switch s.Ended {
	case stopped:
		lines = append(lines, "Stopped "+came+".")
	case cutOff:
		lines = append(lines,
			fmt.Sprintf("Cut off %s, because a sale may last only %g seconds.", came, longestSale.Seconds()))
	}
	switch {
	case s.Unsafe && result.Oversold == 0 && slices.Contains(result.Broken, check.LedgerAddsUp.Number()):
		lines = append(lines, "The stock count is wrong, but the sale ended before that led to an oversell.")
	case s.Unsafe && result.Verdict == check.Passed && !s.CouldNotOversell:
		lines = append(lines,
			"This set-up can oversell, but nothing in this sale made it. So “passed” proves nothing here.")
	}
	return append(lines, report.Remarks(result)...)
}
