package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A spread is one measure over the repeats of a case.
type spread struct{ Low, Median, High float64 }

func spreadOf(runs []Run, measure func(Run) float64) spread {
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = measure(run)
	}
	return spreadOver(values)
}

func spreadOver(values []float64) spread {
	slices.Sort(values)
	n := len(values)
	return spread{values[0], (values[n/2] + values[(n-1)/2]) / 2, values[n-1]}
}

// An estimate is one strategy's measure, with the noise that its runs show.
type estimate struct {
	spread
	runs int
	// noise is a share of the median: how far from it the runs lie (see reach). A few runs can agree closely
	// by chance, so it is never less than the median of that share over all the strategies measured with it.
	noise float64
}

// estimates has an entry for each strategy with a run that came to a verdict.
func estimates(all runs, measure func(Run) float64) map[string]estimate {
	of := map[string]estimate{}
	var noises []float64
	for _, repeats := range groupBy(all.where(judged), func(run Run) string { return run.Strategy }) {
		e := estimate{spread: spreadOf(repeats, measure), runs: len(repeats)}
		if e.runs > 1 && e.Median > 0 {
			e.noise = reach(repeats, measure, e.Median) / e.Median
			noises = append(noises, e.noise)
		}
		of[repeats[0].Strategy] = e
	}
	for strategy, e := range of {
		if len(noises) > 0 {
			// Rounded up to the percent that is shown, so that a reader who checks a tie comes to the same result.
			e.noise = math.Ceil(100*max(e.noise, spreadOver(noises).Median)) / 100
			of[strategy] = e
		}
	}
	return of
}

// reach is the distance from the median that covers all but a fifth of the runs.
// One stall of the machine does not move the median of five, and should not count as its noise.
func reach(repeats []Run, measure func(Run) float64, median float64) float64 {
	distances := make([]float64, len(repeats))
	for i, run := range repeats {
		distances[i] = math.Abs(measure(run) - median)
	}
	slices.Sort(distances)
	return distances[len(distances)-1-len(distances)/5]
}

// String shows a rate, and its noise if that is known.
func (e estimate) String() string {
	if e.runs < 2 {
		return rate(e.Median)
	}
	return fmt.Sprintf("%s ±%.0f%%", rate(e.Median), 100*e.noise)
}

func (e estimate) withinNoiseOf(other estimate) bool {
	return math.Abs(e.Median-other.Median) <= e.noise*e.Median+other.noise*other.Median
}

// tiers sorts strategies from the highest median down, and groups those that are within the noise of their group's first.
// Comparing neighbours instead would chain small gaps, and join the fastest with the slowest.
func tiers(of map[string]estimate) (groups [][]string) {
	for _, name := range slices.SortedFunc(maps.Keys(of), func(a, b string) int { return cmp.Or(cmp.Compare(of[b].Median, of[a].Median), cmp.Compare(a, b)) }) {
		if last := len(groups) - 1; last >= 0 && of[groups[last][0]].withinNoiseOf(of[name]) {
			groups[last] = append(groups[last], name)
		} else {
			groups = append(groups, []string{name})
		}
	}
	return groups
}
