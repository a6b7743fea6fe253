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

// saleJobs lists the runs of the sale scenario. Each lease strategy also runs with fencing off: there is no fault, so
// the lock alone must provide mutual exclusion.
func saleJobs(s Scenario, choices Choices) []Job {
	w := choices.chosenWorkload()
	if !choices.HasFlag("work") {
		w.Work = cmp.Or(w.Work, saleWork)
	}
	return s.jobsInRounds(choices, choices.Repeat, w, func(base Job, _ int) []Job {
		if int64(choices.Buyers) <= choices.Stock { // No strategy can oversell with so few buyers.
			base.MayPass = !base.Fencing // In a default job, Fencing is false only for an unsafe strategy.
		}
		if base.Lease {
			return []Job{base.withoutFencing(), base}
		}
		return []Job{base}
	})
}

func saleDetails(choices Choices, jobs []Job) string {
	return fmt.Sprintf("%d buyers and %s of each product. Each order is for %s.",
		choices.Buyers, english.Plural(int(choices.Stock), "unit", ""), jobs[0].Workload)
}

// chosenWorkload returns the workload that the user chose. The default shape has one product.
func (choices Choices) chosenWorkload() workload.Workload {
	w := choices.Workload
	w.Shape = cmp.Or(w.Shape, workload.Hot)
	return w
}

// maxInFlight is how many buyers may wait for an answer at once. A slow service must not lower the offered rate. The
// limit therefore covers all buyers who arrive during the longest expected wait. That wait is two seconds, plus the
// batch that is under way, plus one batch for each instance.
func (j Job) maxInFlight() int {
	const atLeast = 256
	wait := 2*time.Second + time.Duration(j.Instances+1)*j.Workload.AddedBatchTime()
	arrivals := int(float64(j.Workload.Rate) * wait.Seconds())
	return min(max(atLeast, arrivals), traffic.MaxInFlight)
}

func (t *trial) prepareSale(ctx context.Context) (preparedRun, error) {
	run, err := t.startInstances(ctx, t.runner.Stock, nil)
	run.workload.Begin = t.action(func(l liveTrial, ctx context.Context) error {
		l.OfferLoad(ctx, traffic.Load{
			URLs:     traffic.FixedURLs(t.fleet.URLs()...),
			InFlight: t.maxInFlight(),
			Rate:     t.Workload.Rate,
			Count:    t.runner.Buyers,
			Duration: cmp.Or(t.runner.Duration, 2*time.Minute),
		})
		return nil
	})
	return run, err
}
