package scenario

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

// saleWork makes a critical section long enough that writers without a lock are sure to overlap.
const saleWork = 20 * time.Millisecond

// saleJobs runs each lease with fencing off too: nothing fails, so the lock alone must keep writers apart.
func saleJobs(s Scenario, choices Choices) []Job {
	w := choices.usersWorkload()
	if !choices.HasFlag("work") {
		w.Work = cmp.Or(w.Work, saleWork)
	}
	return s.inRounds(choices, choices.Repeat, w, func(usual Job, _ int) []Job {
		if int64(choices.Buyers) <= choices.Stock { // too few to oversell, under any strategy
			usual.MayPass = !usual.Fencing
		}
		if usual.Lease {
			return []Job{usual.withoutFencing(), usual}
		}
		return []Job{usual}
	})
}

func saleDetails(choices Choices, jobs []Job) string {
	return fmt.Sprintf("%d buyers and %s of each product. Orders name %s.",
		choices.Buyers, english.Plural(int(choices.Stock), "unit", ""), jobs[0].Workload)
}

// usersWorkload returns the workload that the user chose. The default shape has one product.
func (choices Choices) usersWorkload() workload.Workload {
	w := choices.Workload
	w.Shape = cmp.Or(w.Shape, workload.Hot)
	return w
}

// maxInFlight is how many buyers may wait for an answer at once. A slow service must not lower the offered rate. The
// limit therefore covers all buyers who arrive during the longest expected wait. That wait is two seconds, plus the
// batch that is under way, plus one batch for each instance.
func (j Job) maxInFlight() int {
	const usual = 256
	wait := 2*time.Second + time.Duration(j.Instances+1)*j.Workload.AddedToBatch()
	return min(max(usual, int(float64(j.Workload.Rate)*wait.Seconds())), traffic.MaxInFlight)
}

func (t *trial) sale(ctx context.Context) (script, error) {
	s, err := t.start(ctx, t.runner.Stock, nil)
	s.workload.Begin = t.step(func(l liveTrial, ctx context.Context) error {
		l.Offer(ctx, traffic.Load{
			URLs:     traffic.At(t.fleet.URLs()...),
			InFlight: t.maxInFlight(),
			Rate:     t.Workload.Rate,
			Count:    t.runner.Buyers,
			Duration: cmp.Or(t.runner.Duration, 2*time.Minute),
		})
		return nil
	})
	return s, err
}
