package report

import (
	"fmt"
	"slices"
	"strings"
)

// speedTables has a table for each shape, with a row for each strategy. Figures are medians of the repeats.
func (r Results) speedTables(all []Run) string {
	var tables []string
	for _, runs := range groupBy(all, func(run Run) string { return run.Shape }) {
		var rows [][]string
		var verdicts []Run
		for _, group := range groupBy(runs, func(run Run) string { return run.Strategy }) {
			rows, verdicts = append(rows, r.speedCells(group)), append(verdicts, worst(group))
		}
		headers := []string{"strategy", "orders/s", "p50", "p99", "unbatched/s", "fence off/s", "fence costs", "fenced"}
		tables = append(tables, r.describeShape(runs[0].Shape)+draw(headers, rows, verdicts)+notes(runs))
	}
	return strings.Join(tables, "")
}

func (r Results) describeShape(name string) string {
	for _, w := range r.Workloads {
		if w.Shape.Name == name {
			return "\n" + wrap(bold.Render(name)+": "+w.String()) + "\n"
		}
	}
	return ""
}

// speedCells takes the runs of one strategy on one shape.
func (r Results) speedCells(runs []Run) []string {
	strategy, shape := runs[0].Strategy, runs[0].Shape
	usual := r.timed(shape, strategy, slices.ContainsFunc(runs, func(run Run) bool { return run.Fencing }))
	if len(usual) == 0 {
		return []string{strategy, "", "", "", "", "", "", ""}
	}
	var unbatched, unfenced, cost string
	if single := slices.DeleteFunc(slices.Clone(runs), func(run Run) bool { return run.BatchMax >= usual[0].BatchMax }); len(single) > 0 {
		unbatched = rate(spreadOf(single, ordersPerS).Median)
	}
	if i := slices.IndexFunc(r.FenceCosts, func(c FenceCost) bool { return c.Shape == shape && c.Strategy == strategy }); i >= 0 {
		unfenced, cost = rate(r.FenceCosts[i].OffPerS), r.FenceCosts[i].cell(usual[0].OfferedPerS > 0)
	}
	var fenced int64
	for _, run := range runs {
		fenced += run.Fenced
	}
	return []string{
		strategy, rate(spreadOf(usual, ordersPerS).Median), millis(spreadOf(usual, medianWait).Median), millis(spreadOf(usual, longWait).Median),
		unbatched, unfenced, cost, count(fenced),
	}
}

// cell is the share of the rate that the fence takes, or at a set rate what it adds to the median wait.
func (c FenceCost) cell(atRate bool) string {
	text := fmt.Sprintf("%.0f%%", 100*(1-c.OnPerS/max(c.OffPerS, 1)))
	if atRate {
		text = fmt.Sprintf("%.1f ms", c.OnP50-c.OffP50)
	}
	if !c.BeyondNoise {
		return "~" + text
	}
	return text
}
