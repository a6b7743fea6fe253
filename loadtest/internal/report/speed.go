package report

import (
	"cmp"

	"shop/loadtest/internal/lab"
)

// A speedChart is the timed runs of one workload, with a row of bars for each strategy.
type speedChart struct {
	ID, Shape, Workload string
	// Top is the throughput that a bar of full width represents.
	Top  float64
	Rows [][]bar
}

// A bar summarises the repeats of one case.
type bar struct {
	Worst          *run
	Variant, Link  string
	Unbatched      bool
	Rate, P50, P99 spread
}

// speedCharts returns a chart for each workload. A run with no figure in the table links back to its chart.
func speedCharts(all runs) (charts []speedChart) {
	all = all.where(inColumn(lab.ThroughputColumn, lab.LoadTestColumn))
	if len(all) < 2 {
		return nil
	}
	for _, alike := range all.groupBy(func(r *run) string { return r.Shape + r.workload() }) {
		chart := speedChart{ID: "speed-" + alike[0].ID, Shape: alike[0].Shape, Workload: alike[0].workload()}
		for _, own := range alike.groupBy((*run).Name) {
			var row []bar
			for _, repeats := range own.groupBy(func(r *run) string { return r.CaseID }) {
				b := barOf(repeats)
				row = append(row, b)
				chart.Top = max(chart.Top, b.Rate.High)
			}
			chart.Rows = append(chart.Rows, row)
		}
		for _, r := range alike {
			r.Back = cmp.Or(r.Back, chart.ID)
		}
		charts = append(charts, chart)
	}
	return charts
}

func barOf(repeats runs) bar {
	worst := repeats.Worst()
	b := bar{Worst: worst, Variant: "batched", Link: worst.ID, Unbatched: isUnbatched(worst)}
	b.Rate, b.P50, b.P99 = repeats.spread(ordersPerS), repeats.spread(p50), repeats.spread(p99)
	if b.Unbatched {
		b.Variant = "unbatched"
	}
	if isUnfenced(worst) {
		b.Variant += ", fencing off"
	}
	if len(repeats) > 1 {
		b.Link = worst.CaseID
	}
	return b
}
