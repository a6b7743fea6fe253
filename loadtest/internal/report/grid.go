package report

import (
	"fmt"
	"slices"
	"strings"

	"shop/loadtest/internal/audit"
)

// A grid is strategies by scenarios. A lease has a row for the fence off and one for it on, so a cell holds one figure.
type grid struct {
	Columns []gridColumn
	Rows    []gridRow
	// Key explains the marks that the cells use, and no others.
	Key []keyEntry
}

type gridColumn struct {
	Scenario string
	// Shape is set if the scenario ran with several.
	Shape string
	// Fixed marks the column of runs without the watchdog.
	Fixed bool
}

type gridRow struct {
	gridLine
	// Cells has the worst run of each column, or nil.
	Cells []*card
}

type gridLine struct{ Strategy, Fence string }

type keyEntry struct{ Class, Mark, Meaning string }

// mixed is the row of all runs whose instances differ in strategy, since each seed draws another mix.
const mixed = "mixed"

func lineOf(c *card) gridLine {
	line := gridLine{Strategy: c.Strategy}
	if distinct := (runs{c.Run}).strategies(); len(distinct) == 1 {
		line.Strategy = distinct[0]
	} else if c.Fencing {
		line.Strategy = mixed
	}
	switch {
	case c.Lease && c.Fencing:
		line.Fence = "fence on"
	case c.Lease:
		line.Fence = "fence off"
	}
	return line
}

// Figure is what the run's cell shows beside its mark.
func (c *card) Figure() string {
	switch {
	case c.Verdict != audit.Held && c.Verdict != audit.Violated:
		return ""
	case c.showsLost():
		return count(int64(c.LostOrders)) + " lost"
	}
	return count(c.Oversold)
}

func (c *card) showsLost() bool {
	return c.Verdict == audit.Violated && c.Oversold == 0 && c.LostOrders > 0
}

// gridOf also gives each card its way back.
func gridOf(cards []*card) (g grid) {
	columnOf := func(c *card) gridColumn {
		column := gridColumn{Scenario: c.Scenario, Fixed: c.Lease && !c.Renew}
		if c.OneOfShapes {
			column.Shape = c.Shape
		}
		return column
	}
	for _, group := range groupBy(cards, columnOf) {
		g.Columns = append(g.Columns, columnOf(group[0]))
	}
	for _, ofStrategy := range groupBy(cards, func(c *card) string { return lineOf(c).Strategy }) {
		lines := groupBy(ofStrategy, lineOf)
		slices.SortFunc(lines, func(a, b []*card) int { return strings.Compare(lineOf(a[0]).Fence, lineOf(b[0]).Fence) }) // off, then on
		for _, ofLine := range lines {
			row := gridRow{gridLine: lineOf(ofLine[0]), Cells: make([]*card, len(g.Columns))}
			for _, repeats := range groupBy(ofLine, columnOf) {
				shown := worstCard(repeats)
				row.Cells[slices.Index(g.Columns, columnOf(shown))] = shown
				for _, c := range repeats {
					c.Back = fmt.Sprint("cell-", shown.ID)
				}
			}
			g.Rows = append(g.Rows, row)
		}
	}
	g.Key = g.key()
	return g
}

func (g grid) key() (key []keyEntry) {
	explain := func(entry keyEntry, used func(*card) bool) {
		if slices.ContainsFunc(g.Rows, func(row gridRow) bool { return slices.ContainsFunc(row.Cells, used) }) {
			key = append(key, entry)
		}
	}
	verdict := func(v audit.Verdict, meaning string) {
		explain(keyEntry{Class: "cell " + string(v), Mark: marks[v], Meaning: meaning}, func(c *card) bool { return c != nil && c.Verdict == v })
	}
	verdict(audit.Held, "held")
	verdict(audit.Violated, "violated: it broke a promise, even if it oversold 0")
	verdict(audit.Inconclusive, "inconclusive: the run proves nothing")
	verdict(audit.Skipped, "skipped")
	explain(keyEntry{Class: "cell violated", Mark: "lost", Meaning: "orders that were granted, and are gone"}, func(c *card) bool { return c != nil && c.showsLost() })
	explain(keyEntry{Class: "cell surprise", Mark: "!", Meaning: "not as expected"}, func(c *card) bool { return c != nil && c.Surprise() })
	explain(keyEntry{Class: "none", Mark: "·", Meaning: "not run"}, func(c *card) bool { return c == nil })
	explain(keyEntry{Class: "name", Mark: mixed, Meaning: "instances on different strategies"}, func(c *card) bool { return c != nil && lineOf(c).Strategy == mixed })
	return key
}
