package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// A Note is a remark below the tables. Runs that would have the same text share one Note.
type Note struct {
	// Heading names the runs that the note is about.
	Heading, Text string
	// IsWarning is true if the runs did not go as expected.
	IsWarning bool
	// ShowsAllLines is true if Text must not be cut to its first line, for example because it ends with a log.
	ShowsAllLines bool
}

// notesOn returns the notes in order: unexpected runs, skipped runs, and then caveats that the figures do not show.
func notesOn(all runs) (notes []Note) {
	cause := func(r *run) string { return r.Outcome() + verdictReason(r.Result) }
	for _, alike := range all.where((*run).IsUnexpected).groupBy(cause) {
		heading := fmt.Sprintf("Not as expected, %s: %s", alike.shortName(), alike[0].Outcome())
		reason := cmp.Or(verdictReason(alike[0].Result), "no invariant was broken")
		notes = append(notes, Note{Heading: heading, Text: reason, IsWarning: true})
	}
	add := func(headingPrefix string, candidates runs, textOf func(lab.Result) string) {
		for _, alike := range candidates.groupBy(func(r *run) string { return textOf(r.Result) }) {
			text := textOf(alike[0].Result)
			if text != "" {
				notes = append(notes, Note{Heading: headingPrefix + alike.shortName(), Text: text})
			}
		}
	}
	asExpected := all.without((*run).IsUnexpected)
	add("Skipped, ", all.where(func(r *run) bool { return r.Verdict == check.Skipped }), verdictReason)
	add("Note on ", all.where(inColumn(lab.SaleColumn)), func(r lab.Result) string { return r.CouldNotOversell })
	add("Note on ", asExpected, whyLockUnproven)
	add("Note on ", asExpected, describeRefusals)
	add("Note on ", all, describeRetry)
	add("Note on ", all, func(r lab.Result) string { return r.GeneratorLimit })
	add("Note on ", all, whatEndedTransaction)
	return notes
}

// shortName names the runs by their scenarios and strategies, as in "pause (pg-row, pg-advisory)". If all the runs are
// of one case, the name includes that case's settings, as in "pause (redis, fencing off)".
func (all runs) shortName() string {
	names := all.distinct(func(r *run) string { return r.Label() + r.source.Tag })
	if len(names) > 1 {
		names = all.distinct((*run).Name)
	}
	scenarios := english.WordSeries(all.distinct(func(r *run) string { return r.Scenario }), "and")
	return fmt.Sprintf("%s (%s)", scenarios, strings.Join(names, ", "))
}

// whatEndedTransaction says what freed the lock of a frozen transaction. Either another instance ended the
// transaction's session, or PostgreSQL's own timeout did.
func whatEndedTransaction(r lab.Result) string {
	f := r.Fault
	if cluster.Kind(r.Kind) != cluster.Transaction || f == nil || f.SoldWhileFrozen == 0 || f.EndedSessions == nil {
		return ""
	}
	if *f.EndedSessions > 0 {
		return "another instance ended the frozen instance's database session"
	}
	return "PostgreSQL ended the frozen transaction after it had been idle for LOCK_TTL"
}
