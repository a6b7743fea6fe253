package report

import (
	"cmp"

	"shop/loadtest/internal/lab"
)

// A speedChart shows the throughput and latency under one workload, with a row of bars for each strategy.
type speedChart struct {
	ID, Shape, Workload string
	// MaxRate is the throughput that a bar of full width represents.
	MaxRate float64
	Rows    [][]bar
}

// A bar summarises the repeats of one case.
type bar struct {
	Worst *run
	// Variant is the bar's label, such as "batched, fencing off". TargetID is the id of the element that the label
	// links to.
	Variant, TargetID string
	Unbatched         bool
	Rate, P50, P99    distribution
}

// speedCharts returns a chart for each workload, or nil if fewer than two runs were timed. A run with no figure in the
// table links back to its chart.
func speedCharts(all runs) (charts []speedChart) {
	all = all.where(inColumn(lab.ThroughputColumn, lab.LoadTestColumn))
	if len(all) < 2 {
		return nil
	}
	for _, alike := range all.groupBy(func(r *run) string { return r.Shape + r.describeWorkload() }) {
		chart := speedChart{ID: "speed-" + alike[0].ID, Shape: alike[0].Shape, Workload: alike[0].describeWorkload()}
		for _, ofStrategy := range alike.groupBy((*run).Name) {
			var row []bar
			for _, repeats := range ofStrategy.groupBy(func(r *run) string { return r.CaseID }) {
				b := barOf(repeats)
				row = append(row, b)
				chart.MaxRate = max(chart.MaxRate, b.Rate.High)
			}
			chart.Rows = append(chart.Rows, row)
		}
		for _, r := range alike {
			r.BackLinkID = cmp.Or(r.BackLinkID, chart.ID)
		}
		charts = append(charts, chart)
	}
	return charts
}

func barOf(repeats runs) bar {
	worst := repeats.Worst()
	b := bar{Worst: worst, Variant: "batched", TargetID: worst.ID, Unbatched: isUnbatched(worst)}
	b.Rate, b.P50, b.P99 = repeats.distributionOf(ordersPerS), repeats.distributionOf(p50), repeats.distributionOf(p99)
	if b.Unbatched {
		b.Variant = "unbatched"
	}
	if isUnfenced(worst) {
		b.Variant += ", fencing off"
	}
	if len(repeats) > 1 {
		b.TargetID = worst.CaseID
	}
	return b
}
