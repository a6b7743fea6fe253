package report

import (
	"slices"
	"strings"
)

// gridOf returns a table with a column for each strategy, and a row for each scenario that the main table omits. A run
// whose instances differ in strategy counts for each of those strategies.
func gridOf(all runs) (t Table) {
	all = all.where(inColumn(""))
	if len(all) == 0 {
		return t
	}
	t.Columns = []Column{{Lines: []string{"Oversold in"}, Words: true}}
	var strategies []string
	for _, r := range all {
		for _, strategy := range strategiesOf(r.Result) {
			if !slices.Contains(strategies, strategy) {
				strategies = append(strategies, strategy)
				t.Columns = append(t.Columns, Column{Lines: strings.SplitAfter(strategy, "-")})
			}
		}
	}
	name := func(r *run) string {
		if r.Lease && !r.Renew {
			return r.Scenario + ", no watchdog" + r.source.Tag
		}
		return r.Scenario + r.source.Tag
	}
	for _, ofRow := range all.groupBy(name) {
		row := []Cell{textCell(name(ofRow[0]))}
		for _, strategy := range strategies {
			own := ofRow.where(func(r *run) bool { return slices.Contains(strategiesOf(r.Result), strategy) })
			row = append(row, own.oversoldOffAndOn())
		}
		t.Rows = append(t.Rows, row)
	}
	if slices.ContainsFunc(slices.Concat(t.Rows...), func(c Cell) bool { return len(c) > 1 }) {
		t.Legend = []Fact{{"Two figures", "fencing off / on."}}
	}
	t.Legend = append(t.Legend, t.marks()...)
	return t
}
