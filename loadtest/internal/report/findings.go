package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/check"
)

// Every sentence in this file is made from runs, and is left out if there are none to speak of.

// Findings are what the results come to, in a few plain sentences, the unexpected first.
func (r Results) Findings() []string {
	findings := []string{r.alarm()}
	if len(r.Runs) == 1 && r.Runs[0].Verdict != check.Skipped {
		findings = append(findings, inBrief(r.Runs[0]))
	} else {
		judged := runs(r.Runs).where(judged)
		frozen := judged.where(isFreeze)
		findings = append(findings,
			saleFinding(judged.where(isSale)), unfencedFinding(frozen.where(unfenced)),
			fencedFinding(frozen.where(func(run Run) bool { return !unfenced(run) })),
			gridFinding(judged.where(func(run Run) bool { return !inTable(run.Scenario) })),
			r.LongestOutage(), r.batchedFinding(), r.unbatchedFinding(), r.fenceCostFinding())
		for _, advice := range r.Advice {
			findings = append(findings, r.choice(advice))
		}
	}
	return slices.DeleteFunc(findings, func(finding string) bool { return finding == "" })
}

func (r Results) alarm() string {
	if n := r.Surprises(); n > 0 {
		return fmt.Sprintf("%s of %s did not go as expected.", count(int64(n)), plural(len(r.Runs), "run"))
	}
	return ""
}

// inBrief is the headline of a lone run. It has every doubt, since a reader may stop there.
func inBrief(r Run) string {
	sentence := fmt.Sprintf("%s sold %s of %s units: %s", r.Strategy, count(r.Sold), count(r.Stocked), r.Verdict)
	if r.Strategy == "none" {
		sentence = "The strategy " + sentence
	}
	switch why, _, _ := strings.Cut(Why(r), "\n"); {
	case r.Oversold > 0 && r.Verdict == check.Failed:
		sentence += ", with " + count(r.Oversold) + " oversold."
	case why != "":
		sentence += " (" + why + ")."
	case r.Fault != nil: // a rate that spans a fault says nothing of the strategy
		return sentence + ", in " + r.Scenario + "."
	default:
		sentence += ", at " + ordersASecond(r.OrdersPerS) + "."
	}
	if r.Requests.Unknown > 0 {
		sentence += " " + plural(r.Requests.Unknown, "request") + " got no answer that said whether the order was placed. The verdict rests on asking again, and on the stored orders."
	}
	if r.Stall >= 1000 {
		sentence += " For " + took(r.Stall/1000) + ", no buyer was served."
	}
	return strings.TrimSpace(sentence + " " + lostLease(r))
}

func didOversell(r Run) bool { return r.Oversold > 0 }

// amount is the units that each of the runs oversold: one figure, or a range.
func (all runs) amount() string {
	units := spreadOf(all, func(run Run) float64 { return float64(run.Oversold) })
	if units.Low == units.High {
		return plural(int(units.High), "unit")
	}
	return count(int64(units.Low)) + " to " + plural(int(units.High), "unit")
}

// spared is the runs of those strategies that oversold in none of them.
func (all runs) spared() runs {
	oversold := all.where(didOversell).strategies()
	return all.where(func(run Run) bool { return !slices.ContainsFunc(oversold, func(s string) bool { return uses(run, s) }) })
}

// whyControlsOversell is how they are built. Of any other strategy, an oversell without a fault is unexplained.
var whyControlsOversell = map[string]string{"none": ", as it takes no lock", "local": ", as its mutex does not keep other instances out"}

func saleFinding(sale runs) string {
	if len(sale) == 0 {
		return ""
	}
	var culprits []string
	for _, own := range groupBy(sale.where(didOversell), func(run Run) string { return run.Strategy }) {
		culprits = append(culprits, fmt.Sprintf("%s oversold %s%s", runs(own).names(), runs(own).amount(), whyControlsOversell[own[0].Strategy]))
	}
	if culprits == nil {
		return "In the flash sale, nothing was oversold."
	}
	text := "In the flash sale, " + strings.Join(culprits, "; ") + "."
	if len(sale.spared()) > 0 {
		text += " No other strategy oversold."
	}
	return text
}

func unfencedFinding(frozen runs) string {
	broke := frozen.where(didOversell)
	if len(broke) == 0 {
		return ""
	}
	who := broke.names()
	if n := len(broke.strategies()); n > 2 && len(frozen.spared()) == 0 {
		who = fmt.Sprintf("each of the %d leases", n)
	}
	text := fmt.Sprintf("With a frozen holder and fencing off, %s oversold %s", who, broke.amount())
	if !slices.ContainsFunc(broke, func(run Run) bool { return run.Fault == nil || run.Oversold != run.Fault.SoldWhileFrozen }) {
		text += ", exactly as many as were sold during the freeze"
	}
	return text + ". The lease expired, and the holder woke and wrote its stale stock count over the others' sales."
}

func fencedFinding(frozen runs) string {
	var sentences []string
	say := func(of runs, sentence func(runs) string) {
		if len(of) > 0 {
			sentences = append(sentences, sentence(of))
		}
	}
	say(frozen.where(didOversell), func(broke runs) string {
		return fmt.Sprintf("With a frozen holder, %s oversold %s, which must not happen.", broke.names(), broke.amount())
	})
	leases := frozen.where(func(run Run) bool { return run.Lease })
	if !slices.ContainsFunc(leases, didOversell) {
		say(leases, func(runs) string {
			if slices.ContainsFunc(leases, func(run Run) bool { return run.Fenced == 0 }) {
				return "With fencing on, no lease oversold."
			}
			return "With fencing on, PostgreSQL refused the frozen holder's write, and no lease oversold."
		})
	}
	say(frozen.spared().where(func(run Run) bool { return !run.Lease }), func(others runs) string {
		return fmt.Sprintf("With no lease to lose, %s oversold nothing in the freeze.", others.names())
	})
	return strings.Join(sentences, " ")
}

func gridFinding(others runs) string {
	var sentences []string
	failed := func(run Run) bool { return run.Verdict == check.Failed }
	pastTheLimit := func(run Run) bool { return run.Fencing && run.Expected == check.Failed }
	if safe := others.where(func(run Run) bool { return run.Fencing && !pastTheLimit(run) }); len(safe) > 0 {
		sentences = append(sentences, fmt.Sprintf("In the other scenarios, %s had to pass, and %d did.",
			plural(len(safe), "run"), len(safe)-len(safe.where(failed))))
	}
	if unfenced := others.where(unfenced); len(unfenced) > 0 {
		sentences = append(sentences, fmt.Sprintf("With fencing off, %d of %s oversold.", len(unfenced.where(didOversell)), plural(len(unfenced), "run")))
	}
	if lost := others.where(pastTheLimit).where(failed); len(lost) > 0 {
		sentences = append(sentences, fmt.Sprintf("In %s, PostgreSQL lost committed orders, which no lock can prevent.", lost.scenarios()))
	}
	return strings.Join(sentences, " ")
}

// batchedFinding gives the range of the safe strategies on each shape. It ranks nothing, which is for choice to do.
func (r Results) batchedFinding() string {
	var ranges []string
	once := false
	shapes := r.runsOf("throughput").distinct(func(run Run) string { return run.Shape })
	for _, shape := range shapes {
		var medians []float64
		for _, e := range estimates(runs(r.Runs).where(r.isTimed(shape)).where(guarded), ordersPerS) {
			medians, once = append(medians, e.Median), once || e.runs < 2
		}
		if len(medians) == 0 || len(medians) == 1 && len(shapes) == 1 {
			continue
		}
		all := spreadOver(medians)
		text := ordersASecond(all.High)
		if rate(all.Low) != rate(all.High) {
			text = rate(all.Low) + " to " + text
		}
		if len(shapes) > 1 {
			text += " on the workload " + shape
		}
		ranges = append(ranges, text)
	}
	if ranges == nil {
		return ""
	}
	text := "The safe strategies sold " + english.WordSeries(ranges, "and") + "."
	if once {
		text += " That is one run each, so the gaps may be noise."
	}
	return text
}

func (r Results) unbatchedFinding() string {
	of := estimates(runs(r.Runs).where(r.isUnbatched(r.firstShape())).where(guarded), ordersPerS)
	if len(of) < 2 || slices.ContainsFunc(slices.Collect(maps.Values(of)), func(e estimate) bool { return e.runs < 2 }) {
		return ""
	}
	var parts []string
	for _, tier := range tiers(of) {
		parts = append(parts, strings.Join(tier, " ≈ "))
	}
	text := "With one order a lock, from fastest to slowest: " + strings.Join(parts, " > ") + "."
	if len(parts) == len(of) {
		return text + " Every gap is beyond the noise."
	}
	return text + " Those joined by ≈ are within the noise of the first of them."
}

func (r Results) fenceCostFinding() string {
	if len(r.FenceCosts) == 0 {
		return ""
	}
	var costs []string
	for _, c := range r.FenceCosts {
		i := r.workloadOf(c.Shape)
		if amount := c.amount(i >= 0 && r.Workloads[i].Rate > 0); amount != "" {
			costs = append(costs, c.Strategy+" "+amount)
		}
	}
	if costs == nil {
		return "These runs cannot tell what fencing costs from noise."
	}
	return "What fencing costs, where that is beyond the noise: " + english.WordSeries(costs, "and") + "."
}

// choice is the advice in short. It is empty if there was nothing to choose from.
func (r Results) choice(a Advice) string {
	i := r.workloadOf(a.Shape)
	if i < 0 {
		return ""
	}
	w := r.Workloads[i]
	var text string
	if short := slices.DeleteFunc(slices.Clone(a.Safe), func(s string) bool {
		return slices.Contains(a.MetRate, s) || slices.ContainsFunc(r.timed(a.Shape, s, true), func(run Run) bool { return run.GeneratorLimit != "" })
	}); len(short) > 0 {
		text = fmt.Sprintf("Short of %s: %s. ", ordersASecond(float64(w.Rate)), english.WordSeries(short, "and"))
	}
	switch c, whyNot := r.contest(w, a.MetRate); {
	case len(a.MetRate) == 0 || len(a.Safe) == 1:
	case len(a.MetRate) == 1:
		text += fmt.Sprintf("Choose %s, the only safe strategy that met the rate.", a.MetRate[0])
	case whyNot != "" && i > 0:
	case whyNot != "":
		text += whyNot
	case a.Simplest != "":
		text += r.recommend(a, c)
	}
	if text != "" && i > 0 {
		return "On the workload " + a.Shape + ": " + text
	}
	return strings.TrimSpace(text)
}

// recommend also names a choice for those whom the winner does not suit.
func (r Results) recommend(a Advice, c contest) string {
	text := fmt.Sprintf("Choose %s: of the safe strategies, it has the best %s.", a.Simplest, c.by)
	if len(a.Tied) > 1 {
		text = fmt.Sprintf("Choose %s: it is the simplest of the %d safe strategies that tie for the best %s.", a.Simplest, len(a.Tied), c.by)
	}
	leases := runs(r.Runs).where(func(run Run) bool { return run.Lease && run.Seed == nil }).strategies()
	named := []string{a.Simplest}
	otherwise := func(format string, suits func(strategy string) bool) {
		if some := where(a.MetRate, suits); len(some) > 0 && !slices.ContainsFunc(named, suits) {
			_, tied := c.tied(some)
			text, named = text+fmt.Sprintf(format, tied[0]), append(named, tied[0])
		}
	}
	otherwise(" If your rule does not fit in a WHERE clause, choose %s.", func(s string) bool { return s != "atomic" })
	otherwise(" If the lock must outlive a transaction, choose %s, with fencing on.", func(s string) bool { return slices.Contains(leases, s) })
	return text
}
