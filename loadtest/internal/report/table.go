package report

import (
	"cmp"
	"slices"
	"strings"

	"shop/loadtest/internal/check"
)

// An overview is what the terminal, results.md and the top of report.html all show.
type overview struct {
	// Table has a row for each strategy, and Grid one for each scenario that the table has no column for. Either may have none.
	Table, Grid table
	Findings    []string
	Notes       []note
}

func (r Results) overview(cards []*card) overview {
	return overview{Table: r.table(cards), Grid: gridOf(cards), Findings: r.Findings(), Notes: r.notes()}
}

type table struct {
	Columns []column
	Rows    []row
	// Key explains the words and marks that this table uses, and no others.
	Key []Fact
}

type column struct {
	// Lines are the title, broken where a narrow column needs it.
	Lines []string
	// Words says that it has no figures, and so is aligned left.
	Words bool
}

// Title is the column's title on one line.
func (c column) Title() string { return strings.Join(c.Lines, " ") }

// A row has a cell for each column. The first names it.
type row []cell

// A cell has one figure, or two: with fencing off and on.
type cell []figure

func (c cell) String() string {
	texts := make([]string, len(c))
	for i, f := range c {
		texts[i] = f.Text
	}
	return strings.Join(texts, " / ")
}

type figure struct {
	Text string
	// Run is the worst of the runs behind the figure, or nil if there is none.
	Run *card
	// Verdict is that run's, if the figure is about safety.
	Verdict check.Verdict
	// ID is set on the figure that those runs lead back to.
	ID string
}

func words(text string) cell { return cell{{Text: text}} }

const (
	notRun     = "not run"
	unexpected = "!"
	unproven   = "?"
)

// figureOf sums up some runs. text gets the worst, and is not asked if none came to a verdict.
func figureOf(cards []*card, text func(worst *card) string) figure {
	if len(cards) == 0 {
		return figure{Text: notRun}
	}
	f := figure{Run: worstCard(cards)}
	switch f.Run.Verdict {
	case check.Skipped:
		f.Text = "skipped"
	case check.Inconclusive:
		f.Text = unproven
	default:
		f.Text = text(f.Run)
	}
	if f.Run.Surprise() {
		f.Text += unexpected
	}
	for _, c := range cards {
		if c.Back == "" {
			f.ID = "cell-" + f.Run.ID
			c.Back = f.ID
		}
	}
	return f
}

func oversold(cards []*card) figure {
	f := figureOf(cards, func(worst *card) string {
		switch {
		case worst.Oversold > 0 || worst.Verdict == check.Passed:
			return count(worst.Oversold)
		case worst.LostOrders > 0:
			return count(int64(worst.LostOrders)) + " lost"
		}
		return "0, failed"
	})
	if f.Run != nil {
		f.Verdict = f.Run.Verdict
	}
	return f
}

// oversoldOffAndOn has two figures if the runs were made with fencing off as well as on.
func oversoldOffAndOn(cards []*card) cell {
	off, on := where(cards, func(c *card) bool { return unfenced(c.Run) }), where(cards, func(c *card) bool { return !unfenced(c.Run) })
	if len(off) == 0 || len(on) == 0 || worstCard(cards).Verdict == check.Skipped {
		return cell{oversold(cards)}
	}
	return cell{oversold(off), oversold(on)}
}

// A source is a column of the table of results, with the runs that it is drawn from.
type source struct {
	title []string
	cards []*card
	// cell gets those of the cards that are of its strategy, which may be none.
	cell func(strategy string, cards []*card) cell
}

// table has the rows and columns for which there are runs.
func (r Results) table(cards []*card) (t table) {
	sources := slices.DeleteFunc(r.sources(cards), func(s source) bool { return len(s.cards) == 0 })
	t.Columns = []column{{Lines: []string{"Strategy"}, Words: true}}
	shown := where(cards, func(c *card) bool { return inTable(c.Scenario) })
	strategies := runsOn(shown).distinct(func(run Run) string { return run.Strategy })
	hasLocks := slices.ContainsFunc(strategies, func(name string) bool { return valueOf(r.Locks, name) != "" })
	if hasLocks {
		t.Columns = append(t.Columns, column{Lines: []string{"Lock"}, Words: true})
	}
	for _, s := range sources {
		t.Columns = append(t.Columns, column{Lines: s.title})
	}
	for _, strategy := range r.inOrder(strategies) {
		cells := row{words(strategy)}
		if hasLocks {
			cells = append(cells, words(valueOf(r.Locks, strategy)))
		}
		for _, s := range sources {
			cells = append(cells, s.cell(strategy, where(s.cards, func(c *card) bool { return c.Strategy == strategy })))
		}
		t.Rows = append(t.Rows, cells)
	}
	t.Key = append(r.terms(), t.marks()...)
	return t
}

func inTable(scenario string) bool {
	return slices.Contains([]string{"sale", "loadtest", "throughput", "pause"}, scenario)
}

// inOrder puts strategies in the order in which the results describe them, so that it does not depend on which ran first.
func (r Results) inOrder(strategies []string) []string {
	place := func(name string) int {
		return slices.IndexFunc(r.Strategies, func(f Fact) bool { return f.Name == name })
	}
	return slices.SortedStableFunc(slices.Values(strategies), func(a, b string) int { return cmp.Compare(place(a), place(b)) })
}

func valueOf(facts []Fact, name string) string {
	if i := slices.IndexFunc(facts, func(f Fact) bool { return f.Name == name }); i >= 0 {
		return facts[i].Value
	}
	return ""
}

func (r Results) sources(cards []*card) []source {
	of := func(keep func(Run) bool) []*card { return where(cards, func(c *card) bool { return keep(c.Run) }) }
	shape := r.firstShape()
	timed, unbatched := of(r.isTimed(shape)), of(r.isUnbatched(shape))
	noisy := estimates(runsOn(unbatched), ordersPerS)
	median := func(measure func(Run) float64, format func(float64) string) func(string, []*card) cell {
		return func(_ string, cards []*card) cell {
			return cell{figureOf(cards, func(*card) string { return format(spreadOf(runsOn(cards).where(judged), measure).Median) })}
		}
	}
	return []source{
		{[]string{"Oversold", "in a flash", "sale"}, of(isSale), func(_ string, cards []*card) cell { return cell{oversold(cards)} }},
		{[]string{"Oversold with a", "frozen holder:", "fencing off / on"}, of(isFreeze), func(strategy string, cards []*card) cell {
			if len(cards) == 0 && len(of(func(run Run) bool { return run.Strategy == strategy && isSale(run) && run.Oversold > 0 })) > 0 {
				return words(notRun + " (unsafe)")
			}
			c := oversoldOffAndOn(cards)
			if run := c[0].Run; run != nil && judged(run.Run) && !run.Lease {
				c[0].Text += " (no lease)"
			}
			return c
		}},
		{[]string{"Orders/s"}, timed, median(ordersPerS, rate)},
		{[]string{"p99"}, timed, median(tailLatency, millis)},
		{[]string{"Orders/s,", "one order", "a lock"}, unbatched, func(strategy string, cards []*card) cell {
			if strategy == "none" {
				return words("never batches")
			}
			return cell{figureOf(cards, func(*card) string { return noisy[strategy].String() })}
		}},
	}
}
