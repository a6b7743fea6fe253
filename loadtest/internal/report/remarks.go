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

// This file puts the facts of one result into words.

// Outcome returns the verdict, and says how it compares with the expected verdict.
func Outcome(r lab.Result) string {
	switch {
	case r.Verdict == check.Passed && r.LockFailed():
		return "passed, but the lock did not exclude"
	case r.IsUnexpected() && r.Expected == check.Failed:
		return r.Verdict.String() + ", but was expected to fail"
	case r.IsUnexpected():
		return r.Verdict.String() + ", but was expected to pass"
	case r.Verdict == check.Failed:
		return "failed, as expected"
	}
	return r.Verdict.String()
}

// verdictReason returns the first violation of a failed run. For any other run it returns the lock's failure to
// exclude, if there was such a failure, or else the run's note.
func verdictReason(r lab.Result) string {
	switch {
	case r.Verdict == check.Failed:
		return r.Violations[0].Detail
	case r.LockFailed():
		return "the lock did not exclude, and the fencing check had to refuse an instance " + plural(r.Fenced, "time")
	}
	return r.Note
}

// headline sums up a run. It includes every caveat, since a reader may read nothing else.
func (r *run) headline() string {
	text := fmt.Sprintf("The strategy %s sold %s of %s units: %s", r.Name(), count(r.Sold), count(r.Stocked), r.Verdict)
	cause, _, _ := strings.Cut(cmp.Or(verdictReason(r.Result), r.CouldNotOversell), "\n")
	if cause != "" {
		text += " (" + cause + ")"
	}
	phrases := []string{text, r.Promises(), lostLease(r.Result)}
	if n := r.Requests.Unknown; n > 0 {
		phrases = append(phrases, plural(n, "request")+" got no answer that said whether the order was placed. "+
			"The verdict rests on asking again, and on the stored orders")
	}
	if r.Stall >= 1000 {
		phrases = append(phrases, "for "+formatSeconds(r.Stall/1000)+", no buyer was served")
	}
	return strings.Join(sentences(phrases...), " ")
}

// Promises compares the acknowledged units with the stock. It returns "" unless the ledger has lost orders. Lost orders
// would hide an oversell.
func (r *run) Promises() string {
	if r.LostOrders == 0 {
		return ""
	}
	lost := fmt.Sprintf("The ledger lost %s.", plural(r.LostOrders, "order"))
	switch {
	case r.Acknowledged <= r.Stocked:
		return lost
	case r.Acknowledged == int64(r.Requests.Orders()):
		return fmt.Sprintf("%s buyers were promised %s. %s", count(r.Acknowledged), plural(r.Stocked, "unit"), lost)
	}
	return fmt.Sprintf("Buyers were promised %s units of %s. %s", count(r.Acknowledged), count(r.Stocked), lost)
}

// Breaches returns a sentence for each broken invariant. It adds a sentence if the lock failed without a fault.
func Breaches(r lab.Result) (all []string) {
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
	if r.CouldNotOversell != r.Note {
		all = append(all, sentences(r.CouldNotOversell)...)
	}
	all = append(all, sentences(
		whyLockUnproven(r),
		r.Note,
		lostLease(r),
		endOfTransaction(r),
		triedAgain(r),
		turnedAway(r),
		r.GeneratorLimit,
	)...)
	if r.History != "" {
		all = append(all, "Its history is kept in "+r.History+".")
	}
	var unchecked []string
	for _, number := range r.Unchecked {
		unchecked = append(unchecked, "whether "+questions[check.Invariants[number-1]])
	}
	if unchecked != nil && r.Verdict != check.Skipped {
		all = append(all, "This run does not show "+english.OxfordWordSeries(unchecked, "or")+".")
	}
	return all
}

// questions are the invariants, for a reader who does not know their names.
var questions = map[check.Invariant]string{
	check.NoOversell:   "the shop can oversell",
	check.LedgerAddsUp: "stock and orders add up",
	check.TrueAnswers:  "every answer was true",
	check.NoUndersell:  "“sold out” is always true",
	check.Recovers:     "the shop recovers from a fault in time",
	check.KeepsSelling: "it sustains its throughput",
}

// whyLockUnproven says why a run does not show that its lock excludes. It is empty if there is no such reason.
func whyLockUnproven(r lab.Result) string {
	switch {
	case !r.MustExclude || r.LockFailed() || r.Verdict == check.Skipped:
	case r.LockExcluded == nil && r.FencingActed():
		return "the instances met fencing tokens that had gone backwards, as any product does once after a switch " +
			"of strategy, so the lock was not judged"
	case r.LockExcluded == nil:
		return "not every instance's counters could be read, so the lock was not judged"
	case r.LockUntried:
		return "sales of one product seldom met at two instances, so writers hardly had to be kept apart"
	}
	return ""
}

// lostLease describes a lease that was lost although the lab had injected no fault.
func lostLease(r lab.Result) string {
	switch {
	case r.Fault != nil || r.LostLeases == 0 || !r.Lease:
		return ""
	case r.Fenced > 0:
		return "a lease was lost, as when an instance stalls, and the fencing check caught its holder"
	}
	return "a lease was lost, as when an instance stalls"
}

// triedAgain says that the run was a retry, and why the try before it was discarded.
func triedAgain(r lab.Result) string {
	if len(r.Misses) == 0 {
		return ""
	}
	return fmt.Sprintf("this is try %d; in the one before, %s", len(r.Misses)+1, r.Misses[len(r.Misses)-1])
}

// turnedAway describes the requests that got no decision although there was no fault.
func turnedAway(r lab.Result) string {
	n := r.Requests
	if r.Fault != nil || r.Verdict != check.Passed || n.OtherRefused == 0 {
		return ""
	}
	return fmt.Sprintf("it turned away %s of %s", count(n.OtherRefused), plural(n.Total, "request"))
}

// sentences gives each phrase a capital and a full stop. It leaves out empty phrases.
func sentences(phrases ...string) (all []string) {
	for _, phrase := range phrases {
		first, size := utf8.DecodeRuneInString(phrase)
		if size > 0 {
			all = append(all, string(unicode.ToUpper(first))+strings.TrimSuffix(phrase[size:], ".")+".")
		}
	}
	return all
}
