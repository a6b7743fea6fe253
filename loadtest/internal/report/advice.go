package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/workload"
)

// metShare is how much of the offered rate counts as meeting it. The edges of the measured time cut through batches.
const metShare = 0.95

// fewestForP99 is the fewest orders of which one in a hundred can be slow.
const fewestForP99 = 100

// Conclude draws the advice and the cost of fencing from the runs. simplestFirst lists the strategies that may be advised.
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
func (r Results) timed(shape, strategy string, fencing bool) runs {
	isUnbatched := r.isUnbatched(shape)
	return r.runsOf("throughput").where(func(run Run) bool {
		return run.Shape == shape && run.Strategy == strategy && run.Fencing == fencing && run.Requests.Total > 0 && !isUnbatched(run)
	})
}

func ordersPerS(r Run) float64    { return r.OrdersPerS }
func ordersGranted(r Run) float64 { return float64(r.Requests.Granted) }
func medianLatency(r Run) float64 { return r.P50 }
func tailLatency(r Run) float64   { return r.P99 }

// overlaps leaves a margin, since a few repeats can agree closely by chance.
func (s spread) overlaps(other spread) bool {
	const margin = 1.05
	return s.Low <= margin*other.High && other.Low <= margin*s.High
}

func fenceCost(on, off []Run) FenceCost {
	rateOn, rateOff, latencyOn, latencyOff := spreadOf(on, ordersPerS), spreadOf(off, ordersPerS), spreadOf(on, medianLatency), spreadOf(off, medianLatency)
	cost := FenceCost{
		Shape: on[0].Shape, Strategy: on[0].Strategy,
		OnPerS: rateOn.Median, OffPerS: rateOff.Median, OnP50: latencyOn.Median, OffP50: latencyOff.Median,
	}
	if on[0].OfferedPerS > 0 { // both sell what is offered, so the cost is in the latency
		rateOn, rateOff = latencyOn, latencyOff
	}
	cost.BeyondNoise = min(len(on), len(off)) > 1 && !rateOn.overlaps(rateOff)
	return cost
}

// amount is the share of the throughput that fencing takes, or at a set rate what it adds to the median latency.
// It is empty if the runs show no cost, or none that is beyond their noise.
func (c FenceCost) amount(atRate bool) string {
	switch {
	case c.BeyondNoise && atRate && c.OnP50 > c.OffP50:
		return fmt.Sprintf("%.1f ms", c.OnP50-c.OffP50)
	case c.BeyondNoise && !atRate && c.OnPerS < c.OffPerS:
		return fmt.Sprintf("%.0f%%", 100*(1-c.OnPerS/c.OffPerS))
	}
	return ""
}

func (r Results) advise(w workload.Workload, simplestFirst []string) Advice {
	a := Advice{Shape: w.Shape.Name, Safe: []string{}, MetRate: []string{}, Tied: []string{}}
	var unsafe, slow, unoffered []string
	for _, strategy := range simplestFirst {
		runs := r.timed(w.Shape.Name, strategy, true)
		switch {
		case slices.ContainsFunc(r.Runs, func(run Run) bool { return uses(run, strategy) && run.Fencing && run.Surprise() }):
			unsafe = append(unsafe, strategy)
		case len(runs) == 0:
		case w.Rate > 0 && slices.ContainsFunc(runs, func(run Run) bool { return run.GeneratorLimit != "" }):
			a.Safe, unoffered = append(a.Safe, strategy), append(unoffered, strategy)
		case spreadOf(runs, ordersPerS).Low < metShare*float64(w.Rate):
			a.Safe, slow = append(a.Safe, strategy), append(slow, strategy)
		default:
			a.Safe, a.MetRate = append(a.Safe, strategy), append(a.MetRate, strategy)
		}
	}

	var sentences []string
	say := func(format string, names []string) {
		if len(names) > 0 {
			sentences = append(sentences, fmt.Sprintf(format, english.WordSeries(names, "and")))
		}
	}
	say("Safe in "+r.whereSafe(a.Shape, a.Safe)+": %s.", a.Safe)
	say("These loads say little of whether writers are kept apart under %s. To test that, run a load such as the scenario overload, on at least two instances.", r.untried(a.Safe))
	say("Not shown to be safe, since a run did not go as expected: %s.", unsafe)
	if w.Rate > 0 {
		say("Met "+ordersASecond(float64(w.Rate))+": %s.", a.MetRate)
		say("Fell short of the rate: %s.", slow)
		say("Not judged, since the load generator could not offer the rate: %s.", unoffered)
	}
	if len(a.MetRate) > 0 {
		sentences = append(sentences, a.rank(r.contest(w, a.MetRate)))
	} else if len(slow) > 0 && len(unoffered) == 0 {
		sold := func(strategy string) float64 {
			return spreadOf(r.timed(w.Shape.Name, strategy, true), ordersPerS).Median
		}
		nearest := slices.MaxFunc(slow, func(x, y string) int { return cmp.Compare(sold(x), sold(y)) })
		sentences = append(sentences, fmt.Sprintf("No safe strategy met it. The most was %s a second, with %s.", rate(sold(nearest)), nearest))
	}
	a.Text = strings.Join(sentences, " ")
	return a
}

// untried returns those of the strategies whose lock no run has put to the test. A fault does not, since the fencing check may then step in.
func (r Results) untried(strategies []string) []string {
	return slices.DeleteFunc(slices.Clone(strategies), func(strategy string) bool {
		return slices.ContainsFunc(r.Runs, func(run Run) bool {
			return uses(run, strategy) && run.MustExclude && run.Verdict == check.Passed && !run.LockUntried
		})
	})
}

// whereSafe names the scenarios in which the strategies passed on a shape with fencing on, and says so if some did not have them all.
func (r Results) whereSafe(shape string, strategies []string) string {
	passed := runs(r.Runs).where(func(run Run) bool {
		return run.Shape == shape && run.Fencing && run.Verdict == check.Passed && slices.ContainsFunc(strategies, func(s string) bool { return uses(run, s) })
	})
	scenario := func(run Run) string { return run.Scenario }
	for _, strategy := range strategies {
		if own := passed.where(func(run Run) bool { return uses(run, strategy) }); len(own.distinct(scenario)) < len(passed.distinct(scenario)) {
			return passed.scenarios() + ", as far as each was run in them"
		}
	}
	return passed.scenarios()
}

// A contest is the measure that strategies are ranked by.
type contest struct {
	by     string
	of     map[string]estimate
	lowest bool // wins
	format func(float64) string
}

// contest picks a measure that was repeated, so that its noise is known, or says why there is none.
// At a set rate all sell as much, so the lowest latency is the best.
func (r Results) contest(w workload.Workload, candidates []string) (c contest, whyNot string) {
	safe := runs(r.Runs).where(guarded)
	timed := safe.where(r.isTimed(w.Shape.Name))
	contests := []contest{
		{by: "throughput", of: estimates(timed, ordersPerS), format: ordersASecond},
		{by: "throughput with one order a lock", of: estimates(safe.where(r.isUnbatched(w.Shape.Name)), ordersPerS), format: ordersASecond},
	}
	if w.Rate > 0 {
		contests = []contest{{by: "p99", of: estimates(timed, tailLatency), lowest: true, format: millis}}
	}
	i := slices.IndexFunc(contests, func(c contest) bool {
		return !slices.ContainsFunc(candidates, func(s string) bool { return c.of[s].runs < 2 })
	})
	if i < 0 {
		return c, "With one repeat the noise is unknown, so these runs cannot rank the strategies; add --repeat 3."
	}
	if granted := estimates(timed, ordersGranted); w.Rate > 0 && slices.ContainsFunc(candidates, func(s string) bool { return granted[s].Low < fewestForP99 }) {
		return c, fmt.Sprintf("A p99 takes at least %d orders a run, so these runs cannot rank the strategies; add a longer --duration.", fewestForP99)
	}
	return contests[i], ""
}

// slightLead is a share by which a strategy may truly lead, and still not be worth more than a simpler one.
const slightLead = 0.05

// tied returns the best of the candidates, and in their order all that it does not clearly beat.
func (c contest) tied(candidates []string) (best string, tied []string) {
	pick := slices.MaxFunc[[]string]
	if c.lowest {
		pick = slices.MinFunc[[]string]
	}
	best = pick(candidates, func(x, y string) int { return cmp.Compare(c.of[x].Median, c.of[y].Median) })
	top := c.of[best]
	return best, where(candidates, func(s string) bool {
		return c.of[s].withinNoiseOf(top) || math.Abs(c.of[s].Median-top.Median) <= slightLead*top.Median
	})
}

// rank fills in Tied and Simplest, and says why.
func (a *Advice) rank(c contest, whyNot string) string {
	if whyNot != "" {
		return whyNot
	}
	var best string
	best, a.Tied = c.tied(a.MetRate)
	if a.Simplest = a.Tied[0]; len(a.MetRate) == 1 {
		return fmt.Sprintf("That leaves only %s, so nothing was ranked.", best)
	}
	lead := fmt.Sprintf("%s had the best %s, with a median of %s.", best, c.by, c.format(c.of[best].Median))
	if len(a.Tied) == 1 {
		return fmt.Sprintf("%s No other came within the noise of the repeats. Choose %s.", lead, best)
	}
	return fmt.Sprintf("%s Tied, within the noise or %.0f%% of it: %s. Choose %s, the simplest of them.",
		lead, 100*slightLead, english.WordSeries(a.Tied, "and"), a.Simplest)
}
