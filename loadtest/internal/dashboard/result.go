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

// finishSale judges the sale, and stores it with its verdict and its story.
func (d *Dashboard) finishSale(ctx context.Context, s *sale, history lab.History) {
	// beginAction waits for any freeze or switch in progress, so that the story of that event is complete.
	if !d.beginAction(ctx) {
		return
	}
	defer d.endAction()
	var want lab.Expectation
	d.withMutex(func() {
		history.Disturbed = s.hadFault()
		want = s.expectation(d.strategies.Named(s.Strategy), len(d.instances.list()))
	})
	result := lab.Judge(history, want)
	d.withMutex(func() {
		s.setResult(result, d.longestSale)

		// The table of finished sales needs none of the large fields.
		row := *s
		row.Timeline = nil
		row.orderCounts = nil
		row.skus = nil
		row.tallyProgress = nil
		newest := d.finishedSales[:min(len(d.finishedSales), maxFinishedSales-1)]
		d.finishedSales = slices.Insert(newest, 0, row)
	})
}

// hadFault reports whether the sale had a freeze, a switch or an outage. Refusals and token resets that follow such a
// fault do not show that the lock is broken. A token reset is a result of the fencing check, and is not a fault.
func (s *sale) hadFault() bool {
	return slices.ContainsFunc(s.Events, func(e saleEvent) bool { return e.Kind != tokenResetEvent })
}

// expectation returns what the sale is judged against, given the strategy that it started with. The expected verdict is
// always "passed", even for an unsafe setup, so that the page shows an oversell as a failure.
func (s *sale) expectation(first cluster.Strategy, instances int) lab.Expectation {
	want := first.Expectation(instances)
	want.Expected = check.Passed
	if want.Lease {
		want.Fencing = s.Fencing
	}
	want.MustExclude = want.Lease && want.Fencing
	if len(s.StrategyLabels) > 1 { // the first strategy's guarantee does not apply after a switch
		want.WhyCannotOversell = ""
	}
	return want
}

// setResult copies the judged result into the fields that the page shows.
func (s *sale) setResult(result lab.Result, longestSale time.Duration) {
	if s.EarlyEnd == "" && s.Answered < s.Buyers {
		s.EarlyEnd = cutOff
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
	s.Violations = report.DescribeViolations(result)
	s.Remarks = s.remarks(result, longestSale)
}

func (s *sale) caveats(result lab.Result) (caveats []string) {
	if result.Verdict != check.Passed {
		return nil
	}
	switch {
	case s.CouldNotOversell:
		caveats = append(caveats, "could not have oversold")
	case s.IsUnsafe:
		caveats = append(caveats, "this setup can oversell")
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
	progress := fmt.Sprintf("after %s of %s buyers", formatCount(s.Answered), formatCount(s.Buyers))
	switch s.EarlyEnd {
	case stopped:
		lines = append(lines, "Stopped "+progress+".")
	case cutOff:
		lines = append(lines,
			fmt.Sprintf("Cut off %s, because a sale may last only %g seconds.", progress, longestSale.Seconds()))
	}
	switch {
	case s.IsUnsafe && result.Oversold == 0 && slices.Contains(result.BrokenInvariants, check.LedgerAddsUp.Number()):
		lines = append(lines, "The stock count is wrong, but the sale ended before that led to an oversell.")
	case s.IsUnsafe && result.Verdict == check.Passed && !s.CouldNotOversell:
		lines = append(lines,
			"This setup can oversell, although it did not in this sale. So “passed” does not show that it is safe.")
	}
	return append(lines, report.Remarks(result)...)
}
