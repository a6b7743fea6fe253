package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"shop/loadtest/internal/check"
)

// A Table has a cell for each column in each row. The first cell names the row.
type Table struct {
	Columns []Column
	Rows    [][]Cell
	// Legend explains only the words and marks that this table uses.
	Legend []Fact
}

// A Column has a title, broken into lines where a narrow column needs it.
type Column struct {
	Lines []string
	// Words says that the column holds text, and is aligned left.
	Words bool
	// Optional says that a narrow screen may leave the column out.
	Optional bool
}

// Title is the column's title on one line.
func (c Column) Title() string { return strings.ReplaceAll(strings.Join(c.Lines, " "), "- ", "-") }

// A Cell has one figure, or two: with fencing off and on.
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
	// Link is the id of the element that the figure links to on the page, and About describes that element.
	Link, About string
	// ID is the figure's own id, for the link back.
	ID string
}

func textCell(text string) Cell { return Cell{{Text: text}} }

const (
	// These marks appear in the cells of a table.
	notRunMark           = "-"
	couldNotOversellMark = "(0)"
	failedRunMark        = "*"
	unexpectedMark       = "!"
	inconclusiveMark     = "?"
)

// marks returns a legend for the marks that the table's figures use.
func (t Table) marks() (legend []Fact) {
	figures := slices.Concat(slices.Concat(t.Rows...)...)
	for _, mark := range []Fact{
		{couldNotOversellMark, "it could not have oversold."},
		{"lost", "orders that buyers were told they had, and that are gone."},
		{"failed", "it oversold nothing, but broke another invariant."},
		{failedRunMark, "from a run that failed."},
		{inconclusiveMark, "the run proves nothing."},
		{unexpectedMark, "not as expected."},
		{notRunMark, "not run."},
	} {
		shows := func(f Figure) bool {
			return f.Text == mark.Name || f.Link != "" && strings.Contains(f.Text, mark.Name)
		}
		if slices.ContainsFunc(figures, shows) {
			legend = append(legend, mark)
		}
	}
	return legend
}

// figure summarises the runs, and links to the worst run. It calls text only if the worst run passed or failed.
func (all runs) figure(text func(worst *run) string) Figure {
	if len(all) == 0 {
		return Figure{Text: notRunMark}
	}
	worst := all.Worst()
	f := Figure{Link: worst.ID, Unexpected: worst.IsUnexpected()}
	f.About = fmt.Sprintf("%s, %s: %s", worst.Scenario, worst.Title, worst.Outcome())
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
	for _, r := range all.where(func(r *run) bool { return r.Back == "" }) {
		f.ID = cmp.Or(f.ID, "figure-of-"+r.ID)
		r.Back = f.ID
	}
	return f
}

// oversold is the most that any of the runs oversold.
func (all runs) oversold() Figure {
	f := all.figure(func(worst *run) string {
		switch {
		case worst.Oversold > 0:
			return count(worst.Oversold)
		case worst.LostOrders > 0:
			return count(worst.LostOrders) + " lost"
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

// oversoldOffAndOn has two figures if the runs were made with fencing off as well as on.
func (all runs) oversoldOffAndOn() Cell {
	off, on := all.where(isUnfenced), all.without(isUnfenced)
	if len(off) == 0 || len(on) == 0 || all.Worst().Verdict == check.Skipped {
		return Cell{all.oversold()}
	}
	return Cell{off.oversold(), on.oversold()}
}

// median is the cell for a measure's median over the repeats of one case. It links to all the repeats.
func (all runs) median(measure func(*run) float64, format func(spread) string) Cell {
	f := all.figure(func(worst *run) string {
		if worst.Verdict == check.Failed {
			return format(all.spread(measure)) + failedRunMark
		}
		return format(all.spread(measure))
	})
	n := len(all.where(isJudged))
	if n > 1 {
		f.Link, f.About = all[0].CaseID, fmt.Sprintf("%s. The median of %d runs", f.About, n)
	}
	return Cell{f}
}

// A spread is one measure over those repeats of a case that came to a verdict.
type spread struct {
	Runs              int
	Low, Median, High float64
	// margin is the distance from the median within which four runs in five lie. The furthest fifth of the runs is left
	// out, since one stall of the machine does not move the median.
	margin float64
}

func (all runs) spread(measure func(*run) float64) spread {
	var values, distances []float64
	for _, r := range all.where(isJudged) {
		values = append(values, measure(r))
	}
	n := len(values)
	if n == 0 {
		return spread{}
	}
	slices.Sort(values)
	median := (values[n/2] + values[(n-1)/2]) / 2
	for _, v := range values {
		distances = append(distances, math.Abs(v-median))
	}
	slices.Sort(distances)
	return spread{Runs: n, Low: values[0], Median: median, High: values[n-1], margin: distances[n-1-n/5]}
}

func ordersPerS(r *run) float64 { return r.OrdersPerS }
func p50(r *run) float64        { return r.P50 }
func p99(r *run) float64        { return r.P99 }

func count[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

func rate(perSecond float64) string {
	if perSecond < 10 {
		return fmt.Sprintf("%.2g", perSecond)
	}
	return count(int64(perSecond + 0.5))
}

func millis(ms float64) string {
	if ms < 10 {
		return fmt.Sprintf("%.1f ms", ms)
	}
	return count(int64(ms+0.5)) + " ms"
}

func formatSeconds(seconds float64) string {
	switch {
	case seconds < 1:
		return millis(1000 * seconds)
	case seconds < 100:
		return fmt.Sprintf("%.1f s", seconds)
	}
	return fmt.Sprintf("%.1f minutes", seconds/60)
}
