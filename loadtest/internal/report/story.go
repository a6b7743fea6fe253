package report

import (
	"fmt"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/story"
	"shop/loadtest/internal/trace"
	"shop/loadtest/internal/workload"
)

// An explanation is a run's story, and the sum that sets it against the run's totals.
type explanation struct {
	Lines story.Story
	Sum   string
}

// explain returns nil if the run's trace shows nothing to tell.
func explain(run Run, of Scenario) *explanation {
	o, totals := run.Overlap, fmt.Sprintf("%s sold of %s stocked.", count(run.Sold), count(run.Stocked))
	facts := story.Facts{
		Kind:         cluster.Kind(run.Kind),
		NeverBatches: run.NeverBatches,
		Cause:        of.Cause,
		Frozen:       of.Column == lab.FrozenColumn,
		ManyProducts: run.Shape != "" && run.Shape != workload.Hot.Name,
		Overlap:      o,
	}
	var sum string
	switch {
	case run.Account != nil && len(run.Account.First) > 0 && run.Verdict == check.Failed:
		facts.Account, sum = run.Account, sumUp(run.Account, run.Oversold, totals)
	case o != nil && !run.Fencing && run.Verdict == check.Failed && o.End.Event == "write": // results of schema 0001 keep one stale write and no account
		facts.Account = o.Account()
		if sum = sumUp(facts.Account, run.Oversold, totals); facts.Account.PutBack != run.Oversold {
			sum = fmt.Sprintf("These results keep only the first stale write. With the others, %s oversold: %s", story.Units(run.Oversold, "was", "were"), totals)
		}
	case o != nil && run.Lease && run.Verdict == check.Passed && o.End.Event == "refusal":
		sum = "Nothing was oversold: " + totals
	default:
		return nil
	}
	return &explanation{Lines: story.Tell(facts), Sum: sum}
}

// sumUp sets what the trace explains against what the ledger counts.
func sumUp(account *trace.Account, oversold int64, totals string) string {
	text := fmt.Sprintf("In all, %s put on sale again after being sold", story.Units(account.PutBack, "was", "were"))
	if account.Unsold > 0 {
		text += fmt.Sprintf(", and %s of those found no second buyer", count(account.Unsold))
	}
	switch explained := account.PutBack - account.Unsold; {
	case explained != oversold:
		return text + fmt.Sprintf(". That makes %s, but the order rows show %s oversold: the trace does not explain the difference.", count(explained), count(oversold))
	case explained == 0:
		return text + ". So nothing was oversold, but the stock is wrong by that much."
	}
	return text + fmt.Sprintf(". That accounts for the %s oversold: %s", count(oversold), totals)
}
