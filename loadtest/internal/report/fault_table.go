package report

import (
	"slices"
	"strings"
)

// faultTableOf returns a table with a column for each strategy, and a row for each scenario that the strategy table
// omits. If a run's instances used different strategies, the run appears in the column of each of them.
func faultTableOf(all runs) (t Table) {
	all = all.where(inColumn(noColumn))
	if len(all) == 0 {
		return t
	}
	t.Columns = []Column{{TitleLines: []string{"Oversold in"}, IsText: true}}
	var strategies []string
	for _, r := range all {
		for _, strategy := range strategiesOf(r.Result) {
			if !slices.Contains(strategies, strategy) {
				strategies = append(strategies, strategy)
				t.Columns = append(t.Columns, Column{TitleLines: strings.SplitAfter(strategy, "-")})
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
			ofStrategy := ofRow.where(func(r *run) bool { return slices.Contains(strategiesOf(r.Result), strategy) })
			row = append(row, ofStrategy.oversoldCell())
		}
		t.Rows = append(t.Rows, row)
	}
	if slices.ContainsFunc(slices.Concat(t.Rows...), func(c Cell) bool { return len(c) > 1 }) {
		t.Legend = []Fact{{"Two figures", "units oversold with fencing off / on."}}
	}
	t.Legend = append(t.Legend, t.legendOfMarks()...)
	return t
}
