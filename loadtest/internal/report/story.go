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

// A Story is the steps of an oversell or a refusal, and a summary that compares them with the run's totals.
type Story struct {
	Lines story.Story
	Sum   string
}

// Story returns the steps of the run's oversell or refusal. It returns nil if the trace has neither to show.
func (r *run) Story() *Story {
	facts := story.Facts{
		Kind:         cluster.Kind(r.Kind),
		Unbatched:    r.Unbatched,
		Cause:        r.description.Cause,
		Frozen:       r.description.Column == lab.FrozenColumn,
		ManyProducts: r.Shape != workload.Hot.Name,
		Overlap:      r.Overlap,
	}
	totals := fmt.Sprintf("%s sold of %s stocked.", count(r.Sold), count(r.Stocked))
	switch {
	case r.Account != nil && len(r.Account.First) > 0 && r.Verdict == check.Failed:
		facts.Account = r.Account
		return &Story{story.Tell(facts), r.sumUp(totals)}
	case r.Overlap != nil && r.Overlap.End.Event == "refusal" && r.Lease && r.Verdict == check.Passed:
		return &Story{story.Tell(facts), "Nothing was oversold: " + totals}
	}
	return nil
}

// sumUp compares the oversell that the trace explains with the oversell that the ledger counts.
func (r *run) sumUp(totals string) string {
	text := "The stale writes on record put " + plural(r.Account.PutBack, "unit") + " on sale again"
	if r.Account.Unsold > 0 {
		text += ", and " + count(r.Account.Unsold) + " of those found no second buyer"
	}

	explained := r.Account.PutBack - r.Account.Unsold
	switch {
	case explained != r.Oversold:
		return fmt.Sprintf("%s. That does not account for the %s oversold: %s", text, count(r.Oversold), totals)
	case explained == 0:
		return text + ". So nothing was oversold, but the stock is wrong by that much."
	}
	return fmt.Sprintf("%s. That accounts for the %s oversold: %s", text, count(r.Oversold), totals)
}

// featuredRuns picks the oversell to show step by step, and the same case with fencing on if that was run.
// It prefers a lease's oversell to a control's, and then an oversell that a single stale write explains.
func featuredRuns(all runs) runs {
	withStory := all.without(inColumn(lab.ThroughputColumn)).where(func(r *run) bool { return r.Story() != nil })
	oversold := withStory.where(func(r *run) bool { return r.Oversold > 0 && r.Account != nil })
	if len(oversold) == 0 {
		return nil
	}
	leases := oversold.where(isLease)
	singleWrite := leases.where(func(r *run) bool { return r.Account.Writes == 1 })
	broken := slices.Concat(singleWrite, leases, oversold)[0]

	withFencing := withStory.where(func(r *run) bool {
		return r.Fencing && r.Scenario == broken.Scenario && r.Name() == broken.Name() && r.Renew == broken.Renew
	})
	if len(withFencing) == 0 || broken.Fencing {
		return runs{broken}
	}
	return runs{broken, withFencing[0]}
}
