package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"shop/loadtest/internal/check"
)

// A Table has a cell for each column in each row. The first cell names the row.
type Table struct {
	Columns []Column
	Rows    [][]Cell
	// Legend explains only the words and marks that this table uses.
	Legend []Fact
}

// A Column describes one column of a Table.
type Column struct {
	// TitleLines is the title, broken into short lines so that the column stays narrow on a terminal.
	TitleLines []string
	// IsText is true for a column of text, which is aligned left.
	IsText bool
	// IsOptional is true for a column that may be omitted on a narrow screen.
	IsOptional bool
}

// Title returns the column's title on one line. A name that was broken at a hyphen, such as "pg-row", is rejoined.
func (c Column) Title() string { return strings.ReplaceAll(strings.Join(c.TitleLines, " "), "- ", "-") }

// A Cell has one figure, or two figures if it compares fencing off with fencing on.
type Cell []Figure

func (c Cell) String() string {
	texts := make([]string, len(c))
	for i, f := range c {
		texts[i] = f.Text
	}
	return strings.Join(texts, " / ")
}

// A Figure is a number or a few words.
type Figure struct {
	Text string
	// Verdict, if set, colours the figure. Unexpected marks a result that was not expected.
	Verdict    check.Verdict
	Unexpected bool
	// TargetID is the id of the element that the figure links to on the page. Tooltip describes that element.
	TargetID, Tooltip string
	// ID is the id of the figure's own element, to which its runs link back.
	ID string
}

func textCell(text string) Cell { return Cell{{Text: text}} }

const unexpectedCaption = "the result was not the expected one."

// These marks appear in the cells of a table.
const (
	notRunMark           = "-"
	couldNotOversellMark = "(0)"
	failedRunMark        = "*"
	unexpectedMark       = "!"
	inconclusiveMark     = "?"
)

// legendOfMarks returns a legend for the marks that the table's figures use.
func (t Table) legendOfMarks() (legend []Fact) {
	figures := slices.Concat(slices.Concat(t.Rows...)...)
	for _, mark := range []Fact{
		{couldNotOversellMark, "the run could not have oversold, so this zero proves nothing."},
		{"lost", "orders that were accepted, but are missing from the database."},
		{"failed", "the run oversold nothing, but broke another invariant."},
		{failedRunMark, "measured in a run that failed, for example by overselling."},
		{inconclusiveMark, "the run was inconclusive, so it proves nothing."},
		{unexpectedMark, unexpectedCaption},
		{notRunMark, "not run."},
	} {
		hasMark := func(f Figure) bool {
			// A figure without a link is plain text, such as "pg-row", whose hyphen is not a mark.
			isResult := f.TargetID != ""
			return f.Text == mark.Name || (isResult && strings.Contains(f.Text, mark.Name))
		}
		if slices.ContainsFunc(figures, hasMark) {
			legend = append(legend, mark)
		}
	}
	return legend
}

// figure summarises the runs, and links to the worst run. It calls text only if the worst run passed or failed.
// It also sets the BackLinkID of each run that does not have one yet.
func (all runs) figure(text func(worst *run) string) Figure {
	if len(all) == 0 {
		return Figure{Text: notRunMark}
	}
	worst := all.Worst()
	f := Figure{TargetID: worst.ID, Unexpected: worst.IsUnexpected()}
	f.Tooltip = fmt.Sprintf("%s, %s: %s", worst.Scenario, worst.Title, worst.Outcome())
	switch worst.Verdict {
	case check.Skipped:
		f.Text = "skipped"
	case check.Inconclusive:
		f.Text = inconclusiveMark
	default:
		f.Text = text(worst)
	}
	if f.Unexpected {
		f.Text += unexpectedMark
	}
	for _, r := range all.where(func(r *run) bool { return r.BackLinkID == "" }) {
		f.ID = cmp.Or(f.ID, "figure-of-"+r.ID)
		r.BackLinkID = f.ID
	}
	return f
}

// oversoldFigure returns a figure with the units that the worst run oversold.
func (all runs) oversoldFigure() Figure {
	f := all.figure(func(worst *run) string {
		switch {
		case worst.Oversold > 0:
			return formatCount(worst.Oversold)
		case worst.LostOrders > 0:
			return formatCount(worst.LostOrders) + " lost"
		case worst.Verdict == check.Failed:
			return "0, failed"
		case worst.CouldNotOversell != "":
			return couldNotOversellMark
		}
		return "0"
	})
	if len(all) > 0 && f.Text != couldNotOversellMark {
		f.Verdict = all.Worst().Verdict
	}
	return f
}

// oversoldCell returns the units oversold. If fencing was off in some runs and on in others, the cell has both figures.
func (all runs) oversoldCell() Cell {
	off, on := all.where(isUnfenced), all.without(isUnfenced)
	if len(off) == 0 || len(on) == 0 || all.Worst().Verdict == check.Skipped {
		return Cell{all.oversoldFigure()}
	}
	return Cell{off.oversoldFigure(), on.oversoldFigure()}
}

// medianCell returns a cell with the median of a measure over the repeats of one case. If several repeats passed or
// failed, the cell links to the group of repeats.
func (all runs) medianCell(measure func(*run) float64, format func(distribution) string) Cell {
	f := all.figure(func(worst *run) string {
		if worst.Verdict == check.Failed {
			return format(all.distributionOf(measure)) + failedRunMark
		}
		return format(all.distributionOf(measure))
	})
	n := len(all.where(isConclusive))
	if n > 1 {
		f.TargetID = all[0].CaseID
		f.Tooltip += fmt.Sprintf(". The median of %d runs", n)
	}
	return Cell{f}
}
