package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"shop/loadtest/internal/lab"
)

// A resultColumn is a column of figures in the strategy table, with the runs that the figures come from.
type resultColumn struct {
	title   []string
	runs    runs
	cell    func(ofStrategy runs) Cell
	caption Fact
}

// strategyTableOf returns the report's main table. A row or a column appears only if it has runs.
func strategyTableOf(all runs) (t Table) {
	all = all.without(inColumn(noColumn))
	if len(all) == 0 {
		return t
	}
	columns := slices.Concat(safetyColumns(all), speedColumns(all))
	columns = slices.DeleteFunc(columns, func(c resultColumn) bool { return len(c.runs) == 0 })
	lock := func(r *run) string { return valueOf(r.source.Locks, r.Strategy) }
	hasLocks := all.any(func(r *run) bool { return lock(r) != "" })

	t.Columns = []Column{{TitleLines: []string{"Strategy"}, IsText: true}}
	if hasLocks {
		t.Columns = append(t.Columns, Column{TitleLines: []string{"Lock"}, IsText: true, IsOptional: true})
	}
	for _, c := range columns {
		t.Columns = append(t.Columns, Column{TitleLines: c.title})
		t.Legend = append(t.Legend, c.caption)
	}
	for _, ofSource := range all.groupBy(func(r *run) string { return r.source.Tag }) {
		position := func(r *run) int { return indexOf(r.source.Strategies, r.Strategy) }
		slices.SortStableFunc(ofSource, func(a, b *run) int { return position(a) - position(b) })
		for _, ofStrategy := range ofSource.groupBy((*run).Name) {
			row := []Cell{textCell(ofStrategy[0].Name())}
			if hasLocks {
				row = append(row, textCell(lock(ofStrategy[0])))
			}
			isInRow := func(r *run) bool { return r.Name() == ofStrategy[0].Name() }
			for _, c := range columns {
				row = append(row, c.cell(c.runs.where(isInRow)))
			}
			t.Rows = append(t.Rows, row)
		}
	}
	t.Legend = slices.Concat(t.Legend, trafficLegend(all), t.legendOfMarks())
	return t
}

func safetyColumns(all runs) []resultColumn {
	sales := all.where(inColumn(lab.SaleColumn, lab.LoadTestColumn))
	frozen := all.where(inColumn(lab.FrozenColumn))
	sale := resultColumn{
		title:   []string{"Oversold", "in a", "flash", "sale"},
		runs:    sales,
		cell:    func(ofStrategy runs) Cell { return Cell{ofStrategy.oversoldFigure()} },
		caption: Fact{"Oversold", "units sold beyond the stock." + saleSizeCaption(sales)},
	}

	howLong := "while the others sell."
	soldMeanwhile := frozen.where(isConclusive).distinct(func(r *run) string {
		return formatCount(r.faultOrZero().SoldWhileFrozen)
	})
	if len(soldMeanwhile) == 1 && soldMeanwhile[0] != "0" {
		howLong = "until the others have sold " + soldMeanwhile[0] + " units."
	}
	freeze := resultColumn{
		title:   []string{"Oversold,", "frozen holder"},
		runs:    frozen,
		cell:    runs.oversoldCell,
		caption: Fact{"Frozen holder", "one instance is paused between its read and its write, " + howLong},
	}
	if frozen.any(isLease) {
		freeze.title = []string{"Oversold,", "frozen holder:", "fencing off/on"}
		freeze.caption.Value += " A lease is a lock that expires. With fencing on, PostgreSQL refuses a write " +
			"if another instance has taken over the lease. " +
			"Strategies without a lease have no fencing, so they show one figure."
	}

	outage := func(r *run) float64 { return r.faultOrZero().Outage / 1000 }
	withOutage := frozen.without(isUnfenced).where(func(r *run) bool { return outage(r) > 0 })
	outageColumn := resultColumn{
		title: []string{"Freeze", "stopped", "sales"},
		runs:  withOutage,
		cell: func(ofStrategy runs) Cell {
			return ofStrategy.medianCell(outage, func(s distribution) string { return formatSeconds(s.Median) })
		},
		caption: Fact{
			"Freeze stopped sales",
			"the longest time for which no buyer was served, in the run with a frozen holder." +
				medianCaption(withOutage),
		},
	}
	return []resultColumn{sale, freeze, outageColumn}
}

// saleSizeCaption states the size of the flash sale. It is empty unless the size was the same in all runs.
func saleSizeCaption(sales runs) string {
	sizes := sales.where(isConclusive).distinct(func(r *run) string {
		return fmt.Sprintf(" In the flash sale, %s competed for %s.",
			plural(r.Requests.Total, "request"), plural(r.Stocked, "unit"))
	})
	if len(sizes) != 1 {
		return ""
	}
	return sizes[0]
}

// timedRuns picks the runs whose speed the table shows: the load tests, and the throughput runs of each source's
// first shape. It leaves out throughput runs with fencing off.
func timedRuns(all runs) runs {
	throughput := all.where(inColumn(lab.ThroughputColumn))
	hasFirstShape := func(r *run) bool {
		ofSameSource := throughput.where(func(other *run) bool { return other.source == r.source })
		return r.Shape == ofSameSource[0].Shape
	}
	loadTests := all.where(inColumn(lab.LoadTestColumn))
	return append(loadTests, throughput.without(isUnfenced).where(hasFirstShape)...)
}

func speedColumns(all runs) []resultColumn {
	all = timedRuns(all)
	unbatched, batched := all.where(isUnbatched), all.without(isUnbatched)
	// The latency column uses a strategy's batched runs, if the strategy has any.
	latencyRuns := all.without(func(r *run) bool {
		return isUnbatched(r) && batched.any(func(other *run) bool { return other.Name() == r.Name() })
	})
	latency := "99% of orders took at most this long."
	if len(unbatched) > 0 && len(batched) > 0 {
		latency += " The figure comes from the batched runs, if the strategy has any."
	} else {
		latency += medianCaption(latencyRuns)
	}
	return []resultColumn{{
		title: []string{"Orders/s,", "a lock for", "each order"},
		runs:  unbatched,
		cell:  runs.throughputCell,
		caption: Fact{
			"A lock for each order",
			"no batching, so each request locks, reads and writes by itself." + medianCaption(unbatched),
		},
	}, {
		title: []string{"Orders/s,", "batched"},
		runs:  batched,
		cell:  runs.throughputCell,
		caption: Fact{
			"Batched",
			"waiting orders share one lock and one write. Batching is a feature of shop, not of the lock." +
				medianCaption(batched),
		},
	}, {
		title: []string{"p99"},
		runs:  latencyRuns,
		cell: func(ofStrategy runs) Cell {
			return ofStrategy.medianCell(p99, func(s distribution) string { return formatMillis(s.Median) })
		},
		caption: Fact{"p99", latency},
	}}
}

// throughputCell returns the median throughput. For runs at a fixed rate, the cell also says whether they kept up with
// that rate. For other repeated runs, it gives the margin.
func (all runs) throughputCell() Cell {
	return all.medianCell(ordersPerS, func(s distribution) string {
		switch {
		case all.any(func(r *run) bool { return r.SustainedRate != nil && !*r.SustainedRate }):
			return formatRate(s.Median) + " behind"
		case all.any(hasFixedRate):
			return formatRate(s.Median) + " kept up"
		case s.Runs > 1 && s.Median > 0:
			return fmt.Sprintf("%s ±%.0f%%", formatRate(s.Median), math.Ceil(100*s.margin/s.Median))
		}
		return formatRate(s.Median)
	})
}

func hasFixedRate(r *run) bool { return r.SustainedRate != nil }

// medianCaption says that a column's figures are medians. It is empty if no strategy has several runs.
func medianCaption(all runs) string {
	most := 0
	for _, ofStrategy := range all.where(isConclusive).groupBy((*run).Name) {
		most = max(most, len(ofStrategy))
	}
	if most < 2 {
		return ""
	}
	return fmt.Sprintf(" Median of %d runs.", most)
}

// trafficLegend describes the traffic of the timed runs, and explains the marks that follow their rates.
func trafficLegend(all runs) (legend []Fact) {
	all = timedRuns(all)
	for _, alike := range all.groupBy((*run).describeWorkload) {
		name := "Traffic"
		if len(alike) < len(all) {
			name += strings.Join(alike.distinct(func(r *run) string { return r.source.Tag }), "")
		}
		text := alike[0].describeWorkload()
		if text != "" {
			legend = append(legend, Fact{name, text + "."})
		}
	}
	if all.any(hasFixedRate) {
		text := fmt.Sprintf("“kept up” if every run served at least %.0f%% of the offered rate, "+
			"and “behind” if not.",
			100*lab.SustainedShare)
		return append(legend, Fact{"Kept up, behind", text})
	}
	hasMedians := medianCaption(all.where(isUnbatched)) != "" || medianCaption(all.without(isUnbatched)) != ""
	if hasMedians {
		legend = append(legend, Fact{"±", "at least 80% of the runs were within this percentage of the median."})
	}
	return legend
}

// describeWorkload describes the run's traffic. It returns "" if the results do not record the traffic.
func (r *run) describeWorkload() string {
	for _, w := range r.source.Workloads {
		if w.Shape.Name == r.Shape {
			return w.String()
		}
	}
	return ""
}

// faultOrZero returns the run's fault, or the zero FaultSummary if the run had none.
func (r *run) faultOrZero() lab.FaultSummary {
	if r.Fault == nil {
		return lab.FaultSummary{}
	}
	return *r.Fault
}
