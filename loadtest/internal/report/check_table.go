package report

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
)

// This file draws the runs of `shop check`.

// A Finding is a failure that `shop check` has found.
type Finding struct {
	ID, Headline string
	// Story lists the steps that led to the failure, as lines of text.
	Story string
	// Page is the path of the manual's page about this kind of failure, relative to the working directory.
	// Link is the path of the same page, relative to the report.
	Page, Link string
	Unexpected bool
}

// checkTableOf returns a table with a row for each service or recipe, and a column for each scenario.
func checkTableOf(all runs) (t Table) {
	if len(all) == 0 {
		return t
	}
	scenarios := all.distinct(func(r *run) string { return r.Scenario })
	t.Columns = []Column{{TitleLines: []string{"Checked"}, IsText: true}}
	for _, name := range scenarios {
		t.Columns = append(t.Columns, Column{TitleLines: []string{name}, IsText: true})
	}
	hasSpeed := func(r *run) bool { return r.OrdersPerS > 0 }
	if all.any(hasSpeed) {
		t.Columns = append(t.Columns, Column{TitleLines: []string{"Orders/s"}})
		t.Legend = []Fact{{"Orders/s", "measured in a separate short sale of one product, with no proxy and no fault."}}
	}

	for _, ofSubject := range all.groupBy((*run).Name) {
		row := []Cell{textCell(ofSubject[0].Name())}
		for _, name := range scenarios {
			row = append(row, ofSubject.where(func(r *run) bool { return r.Scenario == name }).verdictCell())
		}
		timed := ofSubject.where(hasSpeed)
		if len(timed) > 0 {
			row = append(row, textCell(formatRate(timed[0].OrdersPerS)))
		} else if all.any(hasSpeed) {
			row = append(row, textCell(notRunMark))
		}
		t.Rows = append(t.Rows, row)
	}

	if all.any(func(r *run) bool { return r.Verdict == check.Skipped }) {
		t.Legend = append(t.Legend, Fact{"skipped", strings.Join(all.whySkipped(), "; or ") + "."})
	}
	if all.any(isUnexpectedRecipe) {
		t.Legend = append(t.Legend, Fact{unexpectedMark, unexpectedCaption})
	}
	return t
}

// isUnexpectedRecipe reports whether a recipe's run did not go as expected. Only recipes get unexpectedMark, because
// some recipes are expected to fail. A user's service is always expected to pass.
func isUnexpectedRecipe(r *run) bool { return r.IsUnexpected() && r.Recipe }

// verdictCell returns the cell for the first run's verdict. If there are no runs, the cell has notRunMark.
func (all runs) verdictCell() Cell {
	if len(all) == 0 {
		return textCell(notRunMark)
	}
	r := all[0]
	f := Figure{
		Text:     cmp.Or(string(r.Harm), r.Verdict.String()),
		TargetID: "notes",
		Tooltip:  cmp.Or(r.Coverage, verdictReason(r.Result)),
	}
	if r.Verdict != check.Skipped {
		f.Verdict = r.Verdict
		f.Unexpected = r.IsUnexpected()
	}
	if r.Verdict == check.Failed {
		f.TargetID = r.ID
	}
	if isUnexpectedRecipe(r) {
		f.Text += unexpectedMark
	}
	return Cell{f}
}

func (all runs) whySkipped() []string {
	skipped := all.where(func(r *run) bool { return r.Verdict == check.Skipped })
	return skipped.distinct(func(r *run) string { return r.Note })
}

// notesOnChecks returns notes on the inconclusive runs, on the recipes that did not go as expected, and on what was
// tried in the runs that a user's service passed.
func notesOnChecks(all runs) (notes []Note) {
	inconclusive := all.where(func(r *run) bool { return r.Verdict == check.Inconclusive })
	for _, alike := range inconclusive.groupBy(func(r *run) string { return r.Note }) {
		heading := "Inconclusive, " + alike.shortName()
		notes = append(notes, Note{Heading: heading, Text: alike[0].Note, IsWarning: true, ShowsAllLines: true})
	}
	for _, r := range all.where(func(r *run) bool { return isUnexpectedRecipe(r) && isConclusive(r) }) {
		expected := cmp.Or(string(r.ExpectedHarm), r.Expected.String())
		heading := "Not as expected, " + runs{r}.shortName()
		notes = append(notes, Note{Heading: heading, Text: "expected: " + expected, IsWarning: true})
	}
	passed := all.where(func(r *run) bool { return r.Verdict == check.Passed && !r.Recipe })
	for _, alike := range passed.groupBy(func(r *run) string { return r.Coverage }) {
		notes = append(notes, Note{Heading: "Passed, " + alike.shortName(), Text: "it tried " + alike[0].Coverage})
	}
	return notes
}

func findingsOf(all runs) (findings []Finding) {
	for _, ofSubject := range all.groupBy((*run).Name) {
		for _, r := range ofSubject.where(func(r *run) bool { return r.Verdict == check.Failed }) {
			findings = append(findings, Finding{
				ID:         r.ID,
				Headline:   strings.TrimSpace(r.source.Tag + " " + CheckHeadline(r.Result)),
				Story:      formatStory(r.OrderSteps),
				Page:       r.description.Page,
				Link:       r.description.Link,
				Unexpected: r.IsUnexpected(),
			})
		}
	}
	return findings
}

// CheckHeadline summarises a check's run in one line, as in "pause: oversold. 7 buyers were told yes for 5 units."
func CheckHeadline(r lab.Result) string {
	name := r.Scenario
	if r.Recipe {
		name = r.Strategy + ", " + name
	}
	var details []string
	for _, v := range r.Violations {
		details = append(details, v.Detail)
	}
	headline := fmt.Sprintf("%s: %s.", name, cmp.Or(string(r.Harm), r.Verdict.String()))
	return strings.Join(append([]string{headline}, asSentences(details...)...), " ")
}

// formatStory puts the steps in columns. A line that is not a step is indented to the column of instances.
func formatStory(lines []lab.StoryLine) string {
	serverWidth := 0
	for _, line := range lines {
		serverWidth = max(serverWidth, utf8.RuneCountInString(line.Server))
	}
	var out strings.Builder
	for _, line := range lines {
		if line.Step == 0 {
			fmt.Fprintf(&out, "     %s\n", line.Text)
		} else {
			fmt.Fprintf(&out, "%3d  %s → %-*s  %s\n", line.Step, line.Instance, serverWidth, line.Server, line.Text)
		}
	}
	return out.String()
}

// findingsToShow returns the unexpected findings, or every finding if verbose is set.
func (d Drawing) findingsToShow(verbose bool) (shown []Finding) {
	for _, f := range d.Findings {
		if f.Unexpected || verbose {
			shown = append(shown, f)
		}
	}
	return shown
}
