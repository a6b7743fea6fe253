package report

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/check"
)

// A note says what a table has no room for. Runs with the same to say share one.
type note struct {
	// Of names the runs.
	Of, Text string
	// Alarm marks runs that did not go as expected.
	Alarm bool
}

// notes has the alarms first, then the runs that were skipped, then doubts about the others.
func (r Results) notes() (notes []note) {
	add := func(of runs, alarm bool, text func(Run) string, name func(runs) string) {
		for _, group := range groupBy(of.where(func(run Run) bool { return text(run) != "" }), text) {
			notes = append(notes, note{Of: name(group), Text: text(group[0]), Alarm: alarm})
		}
	}
	all := runs(r.Runs)
	for _, alike := range groupBy(all.where(Run.Surprise), Outcome) {
		add(alike, true, func(run Run) string { return cmp.Or(Why(run), "no invariant was broken") }, func(group runs) string {
			return fmt.Sprintf("Not as expected, %s: %s", group.briefly(), Outcome(group[0]))
		})
	}
	add(all.where(func(run Run) bool { return run.Verdict == check.Skipped }), false, Why, func(group runs) string { return "Skipped, " + group.briefly() })
	named := func(group runs) string { return "Note on " + group.briefly() }
	asExpected := all.where(func(run Run) bool { return !run.Surprise() })
	add(asExpected, false, lockDoubt, named)
	add(asExpected, false, turnedAway, named)
	add(all, false, aimedAgain, named)
	add(all, false, func(run Run) string { return run.GeneratorLimit }, named)
	return notes
}

// briefly names some runs: one case in full, and several by their strategies and scenarios.
func (all runs) briefly() string {
	if labels := all.distinct(Run.Label); len(labels) == 1 {
		return fmt.Sprintf("%s (%s)", all.scenarios(), labels[0])
	}
	return fmt.Sprintf("%s (%s)", all.scenarios(), strings.Join(all.strategies(), ", "))
}

// lockDoubt says why a run does not clear the lock that it was to judge.
func lockDoubt(r Run) string {
	switch {
	case !r.MustExclude || r.LockFailed() || r.Verdict == check.Skipped:
	case r.LockExcluded == nil && r.SteppedIn():
		return "the instances met fencing tokens that had gone backwards, as any product does once after a switch of strategy, so the lock was not judged"
	case r.LockExcluded == nil:
		return "the counters of the fencing check could not be read from every instance, so the lock was not judged"
	case r.LockUntried:
		return "sales of one product seldom met at two instances, so writers hardly had to be kept apart"
	}
	return ""
}

// lostLease tells of a lease that ran out though the lab had injected no fault.
func lostLease(r Run) string {
	switch {
	case r.Fault != nil || r.LostLeases == 0 || !r.Lease:
		return ""
	case r.Fenced > 0:
		return "A lease was lost, as when an instance stalls, and the fencing check caught its holder."
	}
	return "A lease was lost, as when an instance stalls."
}

// aimedAgain tells of the tries that a stored run replaced.
func aimedAgain(r Run) string {
	if len(r.Misses) == 0 {
		return ""
	}
	return fmt.Sprintf("this is try %d; in the one before, %s", len(r.Misses)+1, r.Misses[len(r.Misses)-1])
}

// turnedAway tells of buyers who got no decision, though there was no fault.
func turnedAway(r Run) string {
	if r.Fault != nil || r.Verdict != check.Passed || r.Requests.OtherRefused == 0 {
		return ""
	}
	return fmt.Sprintf("it turned away %s of %s, as when busy", count(int64(r.Requests.OtherRefused)), plural(r.Requests.Total, "request"))
}

// Breaches has a sentence for each broken invariant, and one for a lock that failed without a fault.
func Breaches(r Run) (sentences []string) {
	for _, v := range r.Violations {
		sentences = append(sentences, fmt.Sprintf("Broke “%s”: %s.", v.Invariant, v.Detail))
	}
	if r.LockFailed() {
		sentences = append(sentences, "The lock did not keep writers apart, though no fault was seen.")
	}
	return sentences
}

// Remarks says what else lies behind the run's verdict, and what the verdict does not cover.
func Remarks(r Run) (sentences []string) {
	if r.MustExclude && r.Lease && r.Fencing && r.Verdict == check.Passed && !r.LockFailed() && lockDoubt(r) == "" {
		sentences = append(sentences, "The lock alone kept writers apart: the fencing check had nothing to refuse.")
	}
	for _, remark := range []string{lockDoubt(r), r.Note, lostLease(r), aimedAgain(r), turnedAway(r), r.GeneratorLimit} {
		if remark != "" {
			sentences = append(sentences, asSentence(remark))
		}
	}
	if r.History != "" {
		sentences = append(sentences, "Its history is kept in "+r.History+".")
	}
	if len(r.Unchecked) > 0 && r.Verdict != check.Skipped {
		var names []string
		for _, number := range r.Unchecked {
			names = append(names, "whether "+questions[check.Invariants[number-1]])
		}
		sentences = append(sentences, "This run does not show "+english.OxfordWordSeries(names, "or")+".")
	}
	return sentences
}

// questions are the invariants, for a reader who does not know their names.
var questions = map[check.Invariant]string{
	check.NoOversell: "the shop can oversell", check.LedgerAddsUp: "stock and orders add up", check.TrueAnswers: "every answer was true",
	check.NoUndersell: "“sold out” is always true", check.Recovers: "the shop recovers from a fault in time", check.KeepsSelling: "it keeps up its pace",
}

func asSentence(phrase string) string {
	first, size := utf8.DecodeRuneInString(phrase)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(phrase[size:], ".") + "."
}
