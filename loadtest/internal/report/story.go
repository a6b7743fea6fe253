package report

import (
	"fmt"
	"slices"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/story"
	"shop/loadtest/internal/workload"
)

// A Story lists the steps that led to an oversell, or to a write that the fencing check refused. Its Summary compares
// those steps with the run's totals.
type Story struct {
	Lines   story.Story
	Summary string
}

// Story returns the steps of the run's oversell or refusal. It returns nil if the trace has neither to show.
func (r *run) Story() *Story {
	facts := story.Facts{
		Kind:         cluster.Kind(r.Kind),
		NeverBatches: r.NeverBatches,
		Cause:        r.description.Cause,
		Frozen:       r.description.Column == lab.FrozenColumn,
		ManyProducts: r.Shape != workload.Hot.Name,
		Overlap:      r.Overlap,
	}
	totals := fmt.Sprintf("%s sold of %s stocked.", formatCount(r.Sold), formatCount(r.Stocked))
	switch {
	case r.Explanation != nil && len(r.Explanation.FirstWrites) > 0 && r.Verdict == check.Failed:
		facts.Explanation = r.Explanation
		return &Story{story.Tell(facts), r.summarizeOversell(totals)}
	case r.Overlap != nil && r.Overlap.End.Event == "refusal" && r.Lease && r.Verdict == check.Passed:
		return &Story{story.Tell(facts), "Nothing was oversold: " + totals}
	}
	return nil
}

// summarizeOversell compares the oversell that the trace explains with the oversell that the ledger counts.
func (r *run) summarizeOversell(totals string) string {
	text := "The recorded stale writes put " + plural(r.Explanation.PutBack, "sold unit") + " back on sale"
	if r.Explanation.Unsold > 0 {
		text += ", and " + formatCount(r.Explanation.Unsold) + " of them did not sell again"
	}

	explained := r.Explanation.PutBack - r.Explanation.Unsold
	switch {
	case explained != r.Oversold:
		return fmt.Sprintf("%s. That does not account for the %s oversold: %s", text, formatCount(r.Oversold), totals)
	case explained == 0:
		return text + ". So nothing was oversold, but the stock count is wrong by that much."
	}
	return fmt.Sprintf("%s. That accounts for the %s oversold: %s", text, formatCount(r.Oversold), totals)
}

// featuredRuns picks the oversell to show step by step, and the same case with fencing on if that was run.
// Its first choice is an oversell under a lease that a single stale write explains, and its second choice is any
// oversell under a lease.
func featuredRuns(all runs) runs {
	withStory := all.without(inColumn(lab.ThroughputColumn)).where(func(r *run) bool { return r.Story() != nil })
	oversold := withStory.where(func(r *run) bool { return r.Oversold > 0 && r.Explanation != nil })
	if len(oversold) == 0 {
		return nil
	}
	leases := oversold.where(isLease)
	singleWrite := leases.where(func(r *run) bool { return r.Explanation.WriteCount == 1 })
	featured := slices.Concat(singleWrite, leases, oversold)[0]

	withFencing := withStory.where(func(r *run) bool {
		return r.Fencing && r.Scenario == featured.Scenario && r.Name() == featured.Name() && r.Renew == featured.Renew
	})
	if len(withFencing) == 0 || featured.Fencing {
		return runs{featured}
	}
	return runs{featured, withFencing[0]}
}
