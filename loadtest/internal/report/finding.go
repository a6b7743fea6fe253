package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/audit"
)

// Every sentence in this file is made from runs, and is left out if there are none to speak of.

// Finding is the result in a few short sentences.
func (r Results) Finding() string { return strings.Join(r.Headline(), " ") }

// Headline has the sentences of Finding, the unexpected first.
func (r Results) Headline() (sentences []string) {
	if len(r.Runs) == 1 && r.Runs[0].Verdict != audit.Skipped {
		return []string{r.Runs[0].inBrief()}
	}
	groups := map[kind]runs{}
	for _, run := range r.Runs {
		groups[run.kind()] = append(groups[run.kind()], run)
	}
	say := func(of runs, sentence func(runs) string) {
		if len(of) > 0 {
			sentences = append(sentences, sentence(of))
		}
	}
	violated := func(run Run) bool { return run.Verdict == audit.Violated }
	say(groups[guarded].where(violated), func(broke runs) string {
		return fmt.Sprintf("%s broke a promise in %s of %s, which must not happen.", broke.names(), plural(len(broke), "run"), broke.scenarios())
	})
	say(runs(r.Runs).where(Run.lockFailed), func(failed runs) string {
		return fmt.Sprintf("With %s the lock did not keep writers apart, though there was no fault.", failed.names())
	})
	say(groups[guarded].where(func(run Run) bool { return !violated(run) }), func(held runs) string {
		noun := "run"
		if len(held) < len(groups[guarded]) {
			noun = "other run"
		}
		return fmt.Sprintf("%s broke no promise in %s%s.", held.names(), plural(len(held), noun), held.fenceNote())
	})
	say(groups[unfenced], func(all runs) string { return "With the fence off, " + all.damage() })
	say(groups[unguarded], func(all runs) string { return "With no shared lock, " + all.damage() })
	say(groups[pastThePromises], func(all runs) string {
		return fmt.Sprintf("In %s, where the promises end, %s", all.scenarios(), all.damage())
	})
	say(groups[inconclusive], func(all runs) string {
		return fmt.Sprintf("%s of %s proved nothing.", plural(len(all), "run"), all.names())
	})
	say(groups[skipped], func(all runs) string {
		return fmt.Sprintf("%s of %s %s skipped.", plural(len(all), "run"), all.names(), english.PluralWord(len(all), "was", "were"))
	})
	if sentences == nil {
		return []string{"Nothing was run."}
	}
	return sentences
}

// A kind is a group of runs that the headline has one sentence for.
type kind int

const (
	guarded         kind = iota // must hold
	unfenced                    // a lease with the fence off
	unguarded                   // none or local
	pastThePromises             // a fault that no strategy claims to survive
	inconclusive
	skipped
)

func (r Run) kind() kind {
	switch {
	case r.Verdict == audit.Skipped:
		return skipped
	case r.Verdict == audit.Inconclusive:
		return inconclusive
	case r.Fencing && r.Expected == audit.Violated:
		return pastThePromises
	case r.Fencing:
		return guarded
	case r.Lease:
		return unfenced
	}
	return unguarded
}

func (r Run) lockFailed() bool { return r.MustExclude && r.LockExcluded != nil && !*r.LockExcluded }

// lockDoubt says why a run does not clear the lock that it was to judge.
func (r Run) lockDoubt() string {
	switch {
	case !r.MustExclude || r.lockFailed() || r.Verdict == audit.Skipped:
	case r.LockExcluded == nil:
		return "the fence's counters could not be read from every instance, so the lock was not judged"
	case r.LockUntried:
		return "sales of one product seldom met at two instances, so writers hardly had to be kept apart"
	}
	return ""
}

// aimedAgain tells of the runs that this one replaced.
func (r Run) aimedAgain() string {
	if len(r.Misses) == 0 {
		return ""
	}
	return fmt.Sprintf("this is try %d; in the one before, %s", len(r.Misses)+1, r.Misses[len(r.Misses)-1])
}

// turnedAway tells of buyers who got no decision, though there was no fault.
func (r Run) turnedAway() string {
	if r.Fault != nil || r.Verdict != audit.Held || r.Requests.OtherRefused == 0 {
		return ""
	}
	return fmt.Sprintf("it turned away %s of %s, as when busy", count(int64(r.Requests.OtherRefused)), plural(r.Requests.Total, "request"))
}

func (r Run) inBrief() string {
	sentence := fmt.Sprintf("%s sold %s of %s units: %s", r.Strategy, count(r.Sold), count(r.Stocked), r.Verdict)
	if why := r.Why(); why != "" {
		return sentence + " (" + why + ")."
	}
	if r.Fault != nil { // a rate that spans a fault says nothing of the strategy
		return sentence + ", in " + r.Scenario + "."
	}
	sentence += ", at " + ordersASecond(r.OrdersPerS) + "."
	if r.GeneratorLimit != "" {
		sentence += " The load generator limited that rate."
	}
	return sentence
}

// Breaches has a sentence for each broken promise, and one for a lock that failed without a fault.
func (r Run) Breaches() (sentences []string) {
	for _, v := range r.Violations {
		sentences = append(sentences, fmt.Sprintf("Broke promise %d, “%s”: %s.", v.Promise.Number(), v.Promise, v.Detail))
	}
	if r.lockFailed() {
		sentences = append(sentences, "The lock did not keep writers apart, though there was no fault.")
	}
	return sentences
}

// Remarks says what else lies behind the run's verdict, and what the verdict does not cover.
func (r Run) Remarks() (sentences []string) {
	if r.MustExclude && r.Lease && r.Fencing && r.Verdict == audit.Held && !r.lockFailed() && r.lockDoubt() == "" {
		sentences = append(sentences, "The lock alone kept writers apart: the fence had nothing to do.")
	}
	for _, remark := range []string{r.lockDoubt(), r.Note, r.aimedAgain(), r.turnedAway(), r.GeneratorLimit} {
		if remark != "" {
			sentences = append(sentences, asSentence(remark))
		}
	}
	if r.History != "" {
		sentences = append(sentences, "Its history is kept in "+r.History+".")
	}
	if len(r.Unchecked) > 0 && r.Verdict != audit.Skipped {
		var names []string
		for _, number := range r.Unchecked {
			names = append(names, fmt.Sprintf("“%s”", audit.Promises[number-1]))
		}
		sentences = append(sentences, "Not checked: "+english.WordSeries(names, "and")+".")
	}
	return sentences
}

func asSentence(phrase string) string {
	first, size := utf8.DecodeRuneInString(phrase)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(phrase[size:], ".") + "."
}

type runs []Run

func (all runs) where(keep func(Run) bool) runs {
	return slices.DeleteFunc(slices.Clone(all), func(run Run) bool { return !keep(run) })
}

// distinct lists the values in the order in which they first appear.
func (all runs) distinct(value func(Run) string) (values []string) {
	for _, group := range groupBy(all, value) {
		values = append(values, value(group[0]))
	}
	return values
}

// strategies takes a mix apart.
func (all runs) strategies() (names []string) {
	for _, run := range all {
		for _, name := range run.strategies() {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// mixJoint stands between the strategies of a run whose instances differ.
const mixJoint = " + "

// strategies has one name, or those of a mix.
func (c Case) strategies() []string { return strings.Split(c.Strategy, mixJoint) }

func (c Case) uses(strategy string) bool { return slices.Contains(c.strategies(), strategy) }

func (all runs) names() string {
	names := english.WordSeries(all.strategies(), "and")
	if names == "none" { // "none broke a promise" would say the opposite
		return "the strategy none"
	}
	return names
}

func (all runs) scenarios() string {
	return english.WordSeries(all.distinct(func(run Run) string { return run.Scenario }), "and")
}

func (all runs) fenceNote() string {
	switch leases := len(all.where(func(run Run) bool { return run.Lease })); leases {
	case 0:
		return ""
	case len(all):
		return " with the fence on"
	}
	return " (leases with the fence on)"
}

// damage ends a sentence about runs that were allowed to fail.
func (all runs) damage() string {
	broke := all.where(func(run Run) bool { return run.Verdict == audit.Violated })
	if len(broke) == 0 {
		if len(all.where(func(run Run) bool { return run.Fault != nil })) == 0 {
			return fmt.Sprintf("%s held in %s without a fault.", all.names(), plural(len(all), "run"))
		}
		return fmt.Sprintf("%s held in %s.", all.names(), plural(len(all), "run"))
	}
	var oversold, lost int
	for _, run := range broke {
		oversold, lost = oversold+int(run.Oversold), lost+run.LostOrders
	}
	harms := []string{fmt.Sprintf("broke a promise in %d of %s", len(broke), plural(len(all), "run"))}
	if oversold > 0 {
		harms = append(harms, "oversold "+plural(oversold, "unit"))
	}
	if lost > 0 {
		harms = append(harms, "lost "+plural(lost, "order"))
	}
	return broke.names() + " " + english.WordSeries(harms, "and") + "."
}
