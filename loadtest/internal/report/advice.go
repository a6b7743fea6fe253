package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/workload"
)

// metShare is how much of the offered rate counts as meeting it. The edges of the measured time cut through batches.
const metShare = 0.95

// fewestForP99 is the fewest orders of which one in a hundred can be slow.
const fewestForP99 = 100

// Conclude draws the advice and the fence's cost from the runs. simplestFirst lists the strategies that may be advised.
func (r *Results) Conclude(simplestFirst []string) {
	for _, w := range r.Workloads {
		if advice := r.advise(w, simplestFirst); advice.Text != "" {
			r.Advice = append(r.Advice, advice)
		}
		for _, strategy := range simplestFirst {
			if on, off := r.timed(w.Shape.Name, strategy, true), r.timed(w.Shape.Name, strategy, false); len(on) > 0 && len(off) > 0 {
				r.FenceCosts = append(r.FenceCosts, fenceCost(on, off))
			}
		}
	}
}

// timed is the repeats of a strategy's throughput that were measured, with the largest batch that was tried.
func (r Results) timed(shape, strategy string, fencing bool) []Run {
	runs := slices.DeleteFunc(r.runsOf("throughput"), func(run Run) bool {
		return run.Shape != shape || run.Strategy != strategy || run.Fencing != fencing || run.Requests.Total == 0
	})
	largest := 0
	for _, run := range runs {
		largest = max(largest, run.BatchMax)
	}
	return slices.DeleteFunc(runs, func(run Run) bool { return run.BatchMax < largest })
}

func ordersPerS(r Run) float64    { return r.OrdersPerS }
func ordersGranted(r Run) float64 { return float64(r.Requests.Granted) }
func medianWait(r Run) float64    { return r.P50 }
func longWait(r Run) float64      { return r.P99 }

// overlaps leaves a margin, since a few repeats can agree closely by chance.
func (s spread) overlaps(other spread) bool {
	const margin = 1.05
	return s.Low <= margin*other.High && other.Low <= margin*s.High
}

func fenceCost(on, off []Run) FenceCost {
	rateOn, rateOff, waitOn, waitOff := spreadOf(on, ordersPerS), spreadOf(off, ordersPerS), spreadOf(on, medianWait), spreadOf(off, medianWait)
	cost := FenceCost{
		Shape: on[0].Shape, Strategy: on[0].Strategy,
		OnPerS: rateOn.Median, OffPerS: rateOff.Median, OnP50: waitOn.Median, OffP50: waitOff.Median,
	}
	if on[0].OfferedPerS > 0 { // both sell what is offered, so the cost is in the wait
		rateOn, rateOff = waitOn, waitOff
	}
	cost.BeyondNoise = min(len(on), len(off)) > 1 && !rateOn.overlaps(rateOff)
	return cost
}

func (r Results) advise(w workload.Workload, simplestFirst []string) Advice {
	a := Advice{Shape: w.Shape.Name, Safe: []string{}, MetRate: []string{}, Tied: []string{}}
	var unsafe, slow []string
	repeats := map[string][]Run{}
	for _, strategy := range simplestFirst {
		runs := r.timed(w.Shape.Name, strategy, true)
		switch {
		case slices.ContainsFunc(r.Runs, func(run Run) bool { return run.uses(strategy) && run.Fencing && run.Surprise() }):
			unsafe = append(unsafe, strategy)
		case len(runs) == 0:
		case spreadOf(runs, ordersPerS).Low < metShare*float64(w.Rate):
			a.Safe, slow = append(a.Safe, strategy), append(slow, strategy)
		default:
			a.Safe, a.MetRate, repeats[strategy] = append(a.Safe, strategy), append(a.MetRate, strategy), runs
		}
	}

	var sentences []string
	say := func(format string, names []string) {
		if len(names) > 0 {
			sentences = append(sentences, fmt.Sprintf(format, english.WordSeries(names, "and")))
		}
	}
	say("Safe in "+r.whereSafe(a.Safe)+": %s.", a.Safe)
	say("These loads say little of whether writers are kept apart under %s. To test that, run a load such as the scenario overload, on at least two instances.", r.untried(a.Safe))
	say("Not shown to be safe, since a run did not go as expected: %s.", unsafe)
	if w.Rate > 0 {
		say("Met "+ordersASecond(float64(w.Rate))+": %s.", a.MetRate)
		say("Fell short of the rate: %s.", slow)
	}
	if len(a.MetRate) > 0 {
		sentences = append(sentences, a.rank(repeats, w.Rate > 0))
	} else if len(slow) > 0 {
		sold := func(strategy string) float64 {
			return spreadOf(r.timed(w.Shape.Name, strategy, true), ordersPerS).Median
		}
		nearest := slices.MaxFunc(slow, func(x, y string) int { return cmp.Compare(sold(x), sold(y)) })
		sentences = append(sentences, fmt.Sprintf("No safe strategy met it. The most was %s a second, with %s.", rate(sold(nearest)), nearest))
	}
	a.Text = strings.Join(sentences, " ")
	return a
}

// untried returns those of the strategies whose lock no run has put to the test. A fault does not, since the fence may then step in.
func (r Results) untried(strategies []string) []string {
	return slices.DeleteFunc(slices.Clone(strategies), func(strategy string) bool {
		return slices.ContainsFunc(r.Runs, func(run Run) bool {
			return run.uses(strategy) && run.MustExclude && run.Verdict == audit.Held && !run.LockUntried
		})
	})
}

// whereSafe names the scenarios in which the strategies held with the fence on, and says so if some did not have them all.
func (r Results) whereSafe(strategies []string) string {
	held := runs(r.Runs).where(func(run Run) bool {
		return run.Fencing && run.Verdict == audit.Held && slices.ContainsFunc(strategies, run.uses)
	})
	scenario := func(run Run) string { return run.Scenario }
	for _, strategy := range strategies {
		if own := held.where(func(run Run) bool { return run.uses(strategy) }); len(own.distinct(scenario)) < len(held.distinct(scenario)) {
			return held.scenarios() + ", as far as each was run in them"
		}
	}
	return held.scenarios()
}

// rank fills in Tied and Simplest, and says why. At a set rate all sell as much, so the shortest wait is the best.
func (a *Advice) rank(repeats map[string][]Run, atRate bool) string {
	if slices.ContainsFunc(a.MetRate, func(s string) bool { return len(repeats[s]) < 2 }) {
		return "With one repeat the noise is unknown, so these runs cannot rank the strategies; add --repeat 3."
	}
	if atRate && slices.ContainsFunc(a.MetRate, func(s string) bool { return spreadOf(repeats[s], ordersGranted).Low < fewestForP99 }) {
		return fmt.Sprintf("A p99 takes at least %d orders a run, so these runs cannot rank the strategies; add a longer --duration.", fewestForP99)
	}
	measure, pick := ordersPerS, slices.MaxFunc[[]string]
	if atRate {
		measure, pick = longWait, slices.MinFunc[[]string]
	}
	of := func(strategy string) spread { return spreadOf(repeats[strategy], measure) }
	best := pick(a.MetRate, func(x, y string) int { return cmp.Compare(of(x).Median, of(y).Median) })
	a.Tied = slices.DeleteFunc(slices.Clone(a.MetRate), func(s string) bool { return !of(s).overlaps(of(best)) })
	a.Simplest = a.Tied[0]

	lead := fmt.Sprintf("%s sold fastest, at %s to %s orders a second over the repeats.", best, rate(of(best).Low), rate(of(best).High))
	if atRate {
		lead = fmt.Sprintf("%s had the lowest p99, %s to %s over the repeats.", best, millis(of(best).Low), millis(of(best).High))
	}
	if len(a.MetRate) == 1 {
		return fmt.Sprintf("That leaves only %s, so nothing was ranked.", best)
	}
	if len(a.Tied) == 1 {
		return fmt.Sprintf("%s No other came within the noise of the repeats. Choose %s.", lead, best)
	}
	return fmt.Sprintf("%s Tied within the noise of the repeats: %s. Choose %s, the simplest of them.", lead, english.WordSeries(a.Tied, "and"), a.Simplest)
}
