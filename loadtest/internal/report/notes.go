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

// A Note says what a table has no room for. Runs with the same text share a Note.
type Note struct {
	// Of names the runs.
	Of, Text string
	// Alarm marks runs that did not go as expected.
	Alarm bool
	// Whole says that every line of Text is needed, as the end of a log is.
	Whole bool
}

// notesOn returns the notes in order: unexpected runs, skipped runs, and then caveats that the figures do not show.
func notesOn(all runs) (notes []Note) {
	cause := func(r *run) string { return r.Outcome() + verdictReason(r.Result) }
	for _, alike := range all.where((*run).IsUnexpected).groupBy(cause) {
		of := fmt.Sprintf("Not as expected, %s: %s", alike.briefly(), alike[0].Outcome())
		reason := cmp.Or(verdictReason(alike[0].Result), "no invariant was broken")
		notes = append(notes, Note{Of: of, Text: reason, Alarm: true})
	}
	add := func(heading string, of runs, text func(lab.Result) string) {
		for _, alike := range of.groupBy(func(r *run) string { return text(r.Result) }) {
			said := text(alike[0].Result)
			if said != "" {
				notes = append(notes, Note{Of: heading + alike.briefly(), Text: said})
			}
		}
	}
	asExpected := all.without((*run).IsUnexpected)
	add("Skipped, ", all.where(func(r *run) bool { return r.Verdict == check.Skipped }), verdictReason)
	add("Note on ", all.where(inColumn(lab.SaleColumn)), func(r lab.Result) string { return r.CouldNotOversell })
	add("Note on ", asExpected, whyLockUnproven)
	add("Note on ", asExpected, turnedAway)
	add("Note on ", all, triedAgain)
	add("Note on ", all, func(r lab.Result) string { return r.GeneratorLimit })
	add("Note on ", all, endOfTransaction)
	return notes
}

// briefly returns a short name for the runs. One case is named in full. Several cases are named by their scenarios and
// strategies.
func (all runs) briefly() string {
	names := all.distinct(func(r *run) string { return r.Label() + r.source.Tag })
	if len(names) > 1 {
		names = all.distinct((*run).Name)
	}
	scenarios := english.WordSeries(all.distinct(func(r *run) string { return r.Scenario }), "and")
	return fmt.Sprintf("%s (%s)", scenarios, strings.Join(names, ", "))
}

// endOfTransaction says what freed the lock of a frozen transaction. Either another instance ended the transaction's
// session, or PostgreSQL's own timeout did.
func endOfTransaction(r lab.Result) string {
	f := r.Fault
	if cluster.Kind(r.Kind) != cluster.Transaction || f == nil || f.SoldWhileFrozen == 0 || f.EndedSessions == nil {
		return ""
	}
	if *f.EndedSessions > 0 {
		return "another instance ended the frozen one's stalled database session"
	}
	return "PostgreSQL ended the frozen transaction, which had been idle for LOCK_TTL; no instance reported ending it"
}
