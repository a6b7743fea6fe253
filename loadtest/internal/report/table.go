package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"shop/loadtest/internal/lab"
)

// A measure is a column of the table of results, with the runs that it is drawn from.
type measure struct {
	title   []string
	runs    runs
	cell    func(ofStrategy runs) Cell
	caption Fact
}

// tableOf returns the main table. A row or a column appears only if it has runs.
func tableOf(all runs) (t Table) {
	all = all.without(inColumn(""))
	if len(all) == 0 {
		return t
	}
	measures := slices.Concat(safetyMeasures(all), speedMeasures(all))
	measures = slices.DeleteFunc(measures, func(m measure) bool { return len(m.runs) == 0 })
	lock := func(r *run) string { return valueOf(r.source.Locks, r.Strategy) }
	hasLocks := all.any(func(r *run) bool { return lock(r) != "" })

	t.Columns = []Column{{Lines: []string{"Strategy"}, Words: true}}
	if hasLocks {
		t.Columns = append(t.Columns, Column{Lines: []string{"Lock"}, Words: true, Optional: true})
	}
	for _, m := range measures {
		t.Columns = append(t.Columns, Column{Lines: m.title})
		t.Legend = append(t.Legend, m.caption)
	}
	for _, ofSource := range all.groupBy(func(r *run) string { return r.source.Tag }) {
		place := func(r *run) int { return indexOf(r.source.Strategies, r.Strategy) }
		slices.SortStableFunc(ofSource, func(a, b *run) int { return place(a) - place(b) })
		for _, own := range ofSource.groupBy((*run).Name) {
			row := []Cell{textCell(own[0].Name())}
			if hasLocks {
				row = append(row, textCell(lock(own[0])))
			}
			for _, m := range measures {
				row = append(row, m.cell(m.runs.where(func(r *run) bool { return r.Name() == own[0].Name() })))
			}
			t.Rows = append(t.Rows, row)
		}
	}
	t.Legend = slices.Concat(t.Legend, trafficLegend(all), t.marks())
	return t
}

func safetyMeasures(all runs) []measure {
	sales := all.where(inColumn(lab.SaleColumn, lab.LoadTestColumn))
	frozen := all.where(inColumn(lab.FrozenColumn))
	sale := measure{
		title:   []string{"Oversold", "in a", "flash", "sale"},
		runs:    sales,
		cell:    func(own runs) Cell { return Cell{own.oversold()} },
		caption: Fact{"Oversold", "units sold beyond the stock." + saleSizeCaption(sales)},
	}

	until := "while others sell."
	soldMeanwhile := frozen.where(isJudged).distinct(func(r *run) string { return count(r.fault().SoldWhileFrozen) })
	if len(soldMeanwhile) == 1 && soldMeanwhile[0] != "0" {
		until = "until the others have sold " + soldMeanwhile[0] + " units."
	}
	freeze := measure{
		title:   []string{"Oversold,", "frozen holder"},
		runs:    frozen,
		cell:    runs.oversoldOffAndOn,
		caption: Fact{"Frozen holder", "one instance is paused between its read and its write, " + until},
	}
	if frozen.any(isLease) {
		freeze.title = []string{"Oversold,", "frozen holder:", "fencing off/on"}
		freeze.caption.Value += " A lease is a lock that expires. With fencing on, PostgreSQL refuses a write " +
			"whose lease has passed to another. A single figure is of a strategy with no lease."
	}

	outage := func(r *run) float64 { return r.fault().Outage / 1000 }
	stopped := frozen.without(isUnfenced).where(func(r *run) bool { return outage(r) > 0 })
	return []measure{sale, freeze, {
		title: []string{"Freeze", "stopped", "sales"},
		runs:  stopped,
		cell: func(own runs) Cell {
			return own.median(outage, func(s spread) string { return formatSeconds(s.Median) })
		},
		caption: Fact{
			"Freeze stopped sales",
			"the longest time in which no buyer was served." + medianCaption(stopped),
		},
	}}
}

// saleSizeCaption states the size of the flash sale. It is empty unless the size was the same in all runs.
func saleSizeCaption(sales runs) string {
	sizes := sales.where(isJudged).distinct(func(r *run) string {
		return fmt.Sprintf(" In the flash sale, %s came for %s.",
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

func speedMeasures(all runs) []measure {
	all = timedRuns(all)
	unbatched, batched := all.where(isUnbatched), all.without(isUnbatched)
	// The latency column uses a strategy's batched runs, if the strategy has any.
	usual := all.without(func(r *run) bool {
		return isUnbatched(r) && batched.any(func(other *run) bool { return other.Name() == r.Name() })
	})
	latency := "99 orders in 100 took no longer."
	if len(unbatched) > 0 && len(batched) > 0 {
		latency += " It is of the batched runs, where a strategy has them."
	} else {
		latency += medianCaption(usual)
	}
	return []measure{{
		title: []string{"Orders/s,", "a lock for", "each order"},
		runs:  unbatched,
		cell:  runs.throughput,
		caption: Fact{
			"A lock for each order",
			"unbatched, as in code that locks, reads and writes for each request." + medianCaption(unbatched),
		},
	}, {
		title: []string{"Orders/s,", "batched"},
		runs:  batched,
		cell:  runs.throughput,
		caption: Fact{
			"Batched",
			"waiting orders share one lock and one write. That is shop's doing, not the lock's." +
				medianCaption(batched),
		},
	}, {
		title:   []string{"p99"},
		runs:    usual,
		cell:    func(own runs) Cell { return own.median(p99, func(s spread) string { return millis(s.Median) }) },
		caption: Fact{"p99", latency},
	}}
}

func (all runs) throughput() Cell {
	return all.median(ordersPerS, func(s spread) string {
		switch {
		case all.any(func(r *run) bool { return r.KeptUp != nil && !*r.KeptUp }):
			return rate(s.Median) + " behind"
		case all.any(hasRate):
			return rate(s.Median) + " kept up"
		case s.Runs > 1 && s.Median > 0:
			return fmt.Sprintf("%s ±%.0f%%", rate(s.Median), math.Ceil(100*s.margin/s.Median))
		}
		return rate(s.Median)
	})
}

func hasRate(r *run) bool { return r.KeptUp != nil }

// medianCaption says that a column's figures are medians. It is empty if no strategy has several runs.
func medianCaption(all runs) string {
	most := 0
	for _, own := range all.where(isJudged).groupBy((*run).Name) {
		most = max(most, len(own))
	}
	if most < 2 {
		return ""
	}
	return fmt.Sprintf(" Median of %d runs.", most)
}

// trafficLegend describes the traffic of the timed runs, and explains the marks that follow their rates.
func trafficLegend(all runs) (legend []Fact) {
	all = timedRuns(all)
	for _, alike := range all.groupBy((*run).workload) {
		name := "Traffic"
		if len(alike) < len(all) {
			name += strings.Join(alike.distinct(func(r *run) string { return r.source.Tag }), "")
		}
		text := alike[0].workload()
		if text != "" {
			legend = append(legend, Fact{name, text + "."})
		}
	}
	if all.any(hasRate) {
		text := fmt.Sprintf("whether every run served at least %.0f%% of the offered rate.", 100*lab.SustainedShare)
		return append(legend, Fact{"Kept up, behind", text})
	}
	if medianCaption(all.where(isUnbatched))+medianCaption(all.without(isUnbatched)) != "" {
		legend = append(legend, Fact{"±", "covers four runs in five."})
	}
	return legend
}

// workload describes the run's traffic. It returns "" if the results do not record the traffic.
func (r *run) workload() string {
	for _, w := range r.source.Workloads {
		if w.Shape.Name == r.Shape {
			return w.String()
		}
	}
	return ""
}

// fault is zero if the run had none.
func (r *run) fault() lab.Fault {
	if r.Fault == nil {
		return lab.Fault{}
	}
	return *r.Fault
}
