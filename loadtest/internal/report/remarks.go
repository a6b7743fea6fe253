package report

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// This file builds the sentences that describe one result.

// Outcome returns the verdict, and says how it compares with the expected verdict.
func Outcome(r lab.Result) string {
	switch {
	case r.Verdict == check.Passed && r.LockFailed():
		return "passed, but the lock failed"
	case r.IsUnexpected() && r.Expected == check.Failed:
		return r.Verdict.String() + ", but was expected to fail"
	case r.IsUnexpected():
		return r.Verdict.String() + ", but was expected to pass"
	case r.Verdict == check.Failed:
		return "failed, as expected"
	}
	return r.Verdict.String()
}

// verdictReason returns the first violation of a failed run. If the run did not fail but its lock did, it describes
// the lock's failure. Otherwise it returns the run's note.
func verdictReason(r lab.Result) string {
	switch {
	case r.Verdict == check.Failed:
		return r.Violations[0].Detail
	case r.LockFailed():
		return "the lock did not keep writers apart, so the fencing check had to refuse an instance " +
			plural(r.Fenced, "time")
	}
	return r.Note
}

// headline sums up a run. It includes the main caveats, since a reader may read nothing else.
func (r *run) headline() string {
	text := fmt.Sprintf("The strategy %s sold %s of %s units: %s",
		r.Name(), formatCount(r.Sold), formatCount(r.Stocked), r.Verdict)
	cause, _, _ := strings.Cut(cmp.Or(verdictReason(r.Result), r.CouldNotOversell), "\n")
	if cause != "" {
		text += " (" + cause + ")"
	}
	phrases := []string{text, r.DescribeLostOrders(), describeLostLease(r.Result)}
	if n := r.Requests.Unknown; n > 0 {
		phrases = append(phrases, plural(n, "request")+" got no answer that said whether the order was placed. "+
			"The verdict is based on retries and on the stored orders")
	}
	if r.Stall >= 1000 {
		phrases = append(phrases, "no buyer was served for "+formatSeconds(r.Stall/1000))
	}
	return strings.Join(asSentences(phrases...), " ")
}

// DescribeLostOrders says how many accepted orders are missing from the ledger. It returns "" if none are.
// The ledger cannot show an oversell whose orders it has lost, so the text also mentions any units that were granted
// beyond the stock.
func (r *run) DescribeLostOrders() string {
	if r.LostOrders == 0 {
		return ""
	}
	lost := fmt.Sprintf("The ledger lost %s.", plural(r.LostOrders, "order"))
	switch {
	case r.Acknowledged <= r.Stocked:
		return lost
	case r.Acknowledged == int64(r.Requests.Orders()): // each order was for one unit
		return fmt.Sprintf("%s orders were accepted for a stock of %s. %s",
			formatCount(r.Acknowledged), plural(r.Stocked, "unit"), lost)
	}
	return fmt.Sprintf("Orders for %s units were accepted for a stock of %s. %s",
		formatCount(r.Acknowledged), formatCount(r.Stocked), lost)
}

// DescribeViolations returns a sentence for each violation, and another if the lock failed without a fault.
func DescribeViolations(r lab.Result) (all []string) {
	for _, v := range r.Violations {
		all = append(all, fmt.Sprintf("Broke “%s”: %s.", v.Invariant, v.Detail))
	}
	if r.LockFailed() {
		all = append(all, "The lock did not keep writers apart, though no fault was seen.")
	}
	return all
}

// Remarks returns sentences that qualify the run's verdict, and that say what the verdict does not cover.
func Remarks(r lab.Result) (all []string) {
	passedWithFencing := r.Lease && r.Fencing && r.Verdict == check.Passed
	if r.MustExclude && passedWithFencing && !r.LockFailed() && whyLockUnproven(r) == "" {
		all = append(all, "The lock alone kept writers apart: the fencing check had nothing to refuse.")
	}
	if r.CouldNotOversell != r.Note { // lab.Judge may have copied this reason into Note, which is added below.
		all = append(all, asSentences(r.CouldNotOversell)...)
	}
	all = append(all, asSentences(
		whyLockUnproven(r),
		r.Note,
		describeLostLease(r),
		whatEndedTransaction(r),
		describeRetry(r),
		describeRefusals(r),
		r.GeneratorLimit,
	)...)
	if r.HistoryDir != "" {
		all = append(all, "Its history is kept in "+r.HistoryDir+".")
	}
	var unchecked []string
	for _, number := range r.UncheckedInvariants {
		unchecked = append(unchecked, "whether "+invariantQuestions[check.Invariants[number-1]])
	}
	if unchecked != nil && r.Verdict != check.Skipped {
		all = append(all, "This run does not show "+english.OxfordWordSeries(unchecked, "or")+".")
	}
	return all
}

// invariantQuestions phrases each invariant so that it completes "This run does not show whether ...".
var invariantQuestions = map[check.Invariant]string{
	check.NoOversell:   "the shop can oversell",
	check.LedgerAddsUp: "stock and orders add up",
	check.TrueAnswers:  "every answer was true",
	check.NoUndersell:  "“sold out” is always true",
	check.Recovers:     "the shop recovers from a fault in time",
	check.KeepsSelling: "the shop sustains its throughput",
}

// whyLockUnproven says why a run does not show that its lock provides mutual exclusion. It returns "" if the run does
// show that, if the lock failed, or if the run was not meant to test the lock.
func whyLockUnproven(r lab.Result) string {
	switch {
	case !r.MustExclude || r.LockFailed() || r.Verdict == check.Skipped:
	case r.LockWasExclusive == nil && r.FencingActed():
		return "the lock was not judged, because fencing tokens had gone backwards. " +
			"That happens once for each product after a switch of strategy"
	case r.LockWasExclusive == nil:
		return "the lock was not judged, because some instance's counters could not be read"
	case r.LockUntested:
		return "two instances seldom sold the same product at the same time, so the lock was hardly tested"
	}
	return ""
}

// describeLostLease describes a lease that was lost although the lab had injected no fault.
func describeLostLease(r lab.Result) string {
	switch {
	case r.Fault != nil || r.LostLeases == 0 || !r.Lease:
		return ""
	case r.Fenced > 0:
		return "a lease was lost, perhaps because an instance stalled, and the fencing check refused its former holder"
	}
	return "a lease was lost, perhaps because an instance stalled"
}

// describeRetry says that the run was a retry, and why the previous run was discarded. Only earlier releases retried
// runs.
func describeRetry(r lab.Result) string {
	if len(r.MissedTries) == 0 {
		return ""
	}
	missed := len(r.MissedTries)
	return fmt.Sprintf("this is attempt %d. In the previous attempt, %s", missed+1, r.MissedTries[missed-1])
}

// describeRefusals says how many requests were refused for a reason other than "sold out", such as "busy". It returns
// "" unless the run passed and had no fault.
func describeRefusals(r lab.Result) string {
	n := r.Requests
	if r.Fault != nil || r.Verdict != check.Passed || n.OtherRefused == 0 {
		return ""
	}
	return fmt.Sprintf("the service refused %s of %s for a reason other than “sold out”",
		formatCount(n.OtherRefused), plural(n.Total, "request"))
}

// asSentences gives each phrase a capital and a full stop. It leaves out empty phrases.
func asSentences(phrases ...string) (all []string) {
	for _, phrase := range phrases {
		first, size := utf8.DecodeRuneInString(phrase)
		if size > 0 {
			all = append(all, string(unicode.ToUpper(first))+strings.TrimSuffix(phrase[size:], ".")+".")
		}
	}
	return all
}
