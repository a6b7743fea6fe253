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

// A Finding is a failure that a check has found.
type Finding struct {
	ID, Headline string
	// Story lists the steps that led to the failure, as lines of text.
	Story string
	// Page and Link are as in lab.Description.
	Page, Link string
	Unexpected bool
}

// checksOf has a row for each service or recipe, and a column for each scenario.
func checksOf(all runs) (t Table) {
	if len(all) == 0 {
		return t
	}
	scenarios := all.distinct(func(r *run) string { return r.Scenario })
	t.Columns = []Column{{Lines: []string{"Checked"}, Words: true}}
	for _, name := range scenarios {
		t.Columns = append(t.Columns, Column{Lines: []string{name}, Words: true})
	}
	hasSpeed := func(r *run) bool { return r.OrdersPerS > 0 }
	if all.any(hasSpeed) {
		t.Columns = append(t.Columns, Column{Lines: []string{"Orders/s"}})
		t.Legend = []Fact{{"Orders/s", "of one product, in one short run of its own with no proxy and no fault."}}
	}

	for _, own := range all.groupBy((*run).Name) {
		row := []Cell{textCell(own[0].Name())}
		for _, name := range scenarios {
			row = append(row, own.where(func(r *run) bool { return r.Scenario == name }).verdict())
		}
		timed := own.where(hasSpeed)
		if len(timed) > 0 {
			row = append(row, textCell(rate(timed[0].OrdersPerS)))
		} else if all.any(hasSpeed) {
			row = append(row, textCell(notRunMark))
		}
		t.Rows = append(t.Rows, row)
	}

	if all.any(func(r *run) bool { return r.Verdict == check.Skipped }) {
		t.Legend = append(t.Legend, Fact{"skipped", strings.Join(all.whySkipped(), "; or ") + "."})
	}
	if all.any(isUnexpectedRecipe) {
		t.Legend = append(t.Legend, Fact{unexpectedMark, "not as expected."})
	}
	return t
}

// isUnexpectedRecipe reports whether a recipe's run did not go as expected. A service's failure needs no such mark.
func isUnexpectedRecipe(r *run) bool { return r.IsUnexpected() && r.Recipe }

// verdict returns the cell for the first run's verdict. If there are no runs, the cell has notRunMark.
func (all runs) verdict() Cell {
	if len(all) == 0 {
		return textCell(notRunMark)
	}
	r := all[0]
	f := Figure{
		Text:  cmp.Or(string(r.Harm), r.Verdict.String()),
		Link:  "notes",
		About: cmp.Or(r.Tried, verdictReason(r.Result)),
	}
	if r.Verdict != check.Skipped {
		f.Verdict = r.Verdict
		f.Unexpected = r.IsUnexpected()
	}
	if r.Verdict == check.Failed {
		f.Link = r.ID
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

// notesOnChecks says why a run proves nothing, and what a service's passes have covered.
func notesOnChecks(all runs) (notes []Note) {
	inconclusive := all.where(func(r *run) bool { return r.Verdict == check.Inconclusive })
	for _, alike := range inconclusive.groupBy(func(r *run) string { return r.Note }) {
		notes = append(notes,
			Note{Of: "Inconclusive, " + alike.briefly(), Text: alike[0].Note, Alarm: true, Whole: true})
	}
	for _, r := range all.where(func(r *run) bool { return isUnexpectedRecipe(r) && isJudged(r) }) {
		expected := cmp.Or(string(r.ExpectedHarm), r.Expected.String())
		notes = append(notes,
			Note{Of: "Not as expected, " + runs{r}.briefly(), Text: "expected: " + expected, Alarm: true})
	}
	passed := all.where(func(r *run) bool { return r.Verdict == check.Passed && !r.Recipe })
	for _, alike := range passed.groupBy(func(r *run) string { return r.Tried }) {
		notes = append(notes, Note{Of: "Passed, " + alike.briefly(), Text: "it tried " + alike[0].Tried})
	}
	return notes
}

func findingsOf(all runs) (findings []Finding) {
	for _, own := range all.groupBy((*run).Name) {
		for _, r := range own.where(func(r *run) bool { return r.Verdict == check.Failed }) {
			findings = append(findings, Finding{
				ID:         r.ID,
				Headline:   strings.TrimSpace(r.source.Tag + " " + CheckHeadline(r.Result)),
				Story:      formatStory(r.Steps),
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
	return strings.Join(append([]string{headline}, sentences(details...)...), " ")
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

// findings returns the unexpected findings, or every finding if verbose is set.
func (d Drawing) findings(verbose bool) (shown []Finding) {
	for _, f := range d.Findings {
		if f.Unexpected || verbose {
			shown = append(shown, f)
		}
	}
	return shown
}
