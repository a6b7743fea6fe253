package report

import (
	"math"
	"slices"
)

// A distribution summarises one measure, such as throughput, over the repeats of a case. It leaves out the repeats that
// were skipped or inconclusive.
type distribution struct {
	Runs              int
	Low, Median, High float64
	// margin is the distance from the median within which at least 80% of the runs lie. The furthest 20% are ignored
	// as outliers, so that one stall of the machine affects neither the median nor its margin.
	margin float64
}

func (all runs) distributionOf(measure func(*run) float64) distribution {
	var values, distances []float64
	for _, r := range all.where(isConclusive) {
		values = append(values, measure(r))
	}
	n := len(values)
	if n == 0 {
		return distribution{}
	}
	slices.Sort(values)
	median := (values[n/2] + values[(n-1)/2]) / 2
	for _, v := range values {
		distances = append(distances, math.Abs(v-median))
	}
	slices.Sort(distances)
	outliers := n / 5
	return distribution{Runs: n, Low: values[0], Median: median, High: values[n-1], margin: distances[n-1-outliers]}
}

func ordersPerS(r *run) float64 { return r.OrdersPerS }
func p50(r *run) float64        { return r.P50 }
func p99(r *run) float64        { return r.P99 }
