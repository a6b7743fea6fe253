package scenario

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"shop/internal/clock"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/traffic"
	"shop/loadtest/internal/workload"
)

const (
	// ampleStock is more units than any run can sell. As a Load.Count, it is never reached.
	ampleStock = 5_000_000
	// lockComparisonRounds is the least number of rounds of the runs that compare the locks. Speed varies more between
	// runs than within one, so several runs are needed to show the variation.
	lockComparisonRounds = 5
	// lockComparisonInFlight is the number of requests in flight at each instance in those runs. That many keep an
	// unbatched instance busy, and more requests would only take longer to drain.
	lockComparisonInFlight = 4
	// fewestBatches is the least number of batches over which throughput is measured. Slow work can make one batch
	// outlast the usual measured time, which is then extended by up to longestExtension.
	fewestBatches    = 8
	longestExtension = 30 * time.Second
)

// throughputJobs lists the unbatched runs of each strategy, and the batched runs of each strategy that can batch. If
// the user chose a shape or every scenario, each lease strategy also runs with fencing off. If the user chose every
// scenario and no shape, the "store" shape runs too.
func throughputJobs(s Scenario, choices Choices) []Job {
	w := choices.chosenWorkload()
	choseShape := choices.Workload.Shape != workload.Shape{}
	comparesLocks := w.Shape == workload.Hot && w.Rate == 0 && choices.BatchMax != 1

	rounds := choices.Repeat
	if comparesLocks {
		rounds = max(rounds, lockComparisonRounds)
	}
	jobs := s.jobsInRounds(choices, rounds, w, func(base Job, round int) (variants []Job) {
		unbatched := base
		unbatched.BatchMax = 1
		unbatched.comparesLocks = comparesLocks
		variants = append(variants, unbatched)
		if round >= choices.Repeat { // The extra rounds only compare the locks.
			return variants
		}
		if base.Lease && (choseShape || choices.choseAllScenarios) {
			variants = append(variants, base.withoutFencing())
		}
		if base.BatchMax > 1 {
			variants = append(variants, base)
		}
		return variants
	})
	if choseShape || !choices.choseAllScenarios {
		return jobs
	}
	w.Shape = workload.Store
	noVariants := func(base Job, _ int) []Job { return []Job{base} }
	return append(jobs, s.jobsInRounds(choices, choices.Repeat, w, noVariants)...)
}

func throughputDetails(choices Choices, jobs []Job) string {
	details := fmt.Sprintf("Each run is measured for %s after a warm-up, with at most %d requests in flight. "+
		"A run with very few batches is measured for longer.", choices.measuredTime(), jobs[0].maxInFlight())
	if slices.ContainsFunc(jobs, func(j Job) bool { return j.comparesLocks }) {
		details += fmt.Sprintf(" A run with a lock for each order is measured for a third of that time, "+
			"with %d requests in flight at each instance.", lockComparisonInFlight)
	}
	return details
}

// measuredTime returns how long throughput is measured. The default is longer under --rate, since a backlog takes time
// to build up.
func (choices Choices) measuredTime() time.Duration {
	if choices.Workload.Rate > 0 {
		return cmp.Or(choices.Duration, 5*time.Second)
	}
	return cmp.Or(choices.Duration, time.Second)
}

func (t *trial) prepareThroughput(ctx context.Context) (preparedRun, error) {
	t.fleet.Settings["TRACE_HOLDS"] = "false" // Printing the trace would slow the instances down.
	run, err := t.startInstances(ctx, ampleStock, nil)
	run.workload.Begin = t.action(liveTrial.measureThroughput)
	return run, err
}

func (l liveTrial) measureThroughput(ctx context.Context) error {
	measured := l.runner.measuredTime()
	inFlight := l.maxInFlight()
	warmUp := min(max(250*time.Millisecond, measured/5), 2*time.Second)
	if l.comparesLocks { // A machine's speed drifts, so many short runs are more accurate than a few long ones.
		warmUp /= 2
		measured /= 3
		inFlight = lockComparisonInFlight * l.Instances
	}

	stop := make(chan struct{})
	loadRunning, markLoadEnded := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer markLoadEnded()
		l.OfferLoad(ctx, traffic.Load{
			URLs:     traffic.FixedURLs(l.fleet.URLs()...),
			InFlight: inFlight,
			Rate:     l.Workload.Rate,
			Count:    ampleStock,
			Duration: warmUp + measured + 2*longestExtension,
			Stop:     stop,
		})
	}()
	// An instance's first two batches are small, since few buyers have arrived by then.
	from := l.awaitBatches(loadRunning, warmUp, 2*l.Instances)
	to := l.awaitBatches(loadRunning, measured, fewestBatches)
	close(stop)
	<-done
	l.Measured = lab.Window{From: from, To: to, WholeBatches: true}
	return nil
}

// awaitBatches waits for minTime, and then for up to longestExtension more until it has seen minBatches batches. It
// returns the time at which it stopped. Orders that are granted between two polls count as one batch.
func (l liveTrial) awaitBatches(ctx context.Context, minTime time.Duration, minBatches int) time.Time {
	const pollEvery = 25 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, minTime+longestExtension)
	defer cancel()
	_, lastSold := l.Buyers.Progress()
	began := time.Now()
	batches := 0
	for ctx.Err() == nil && (batches < minBatches || time.Since(began) < minTime-pollEvery) {
		clock.Sleep(ctx, pollEvery)
		_, sold := l.Buyers.Progress()
		if sold > lastSold {
			batches++
			lastSold = sold
		}
	}
	clock.Sleep(ctx, pollEvery) // The rest of the last batch's responses arrive meanwhile.
	return time.Now()
}
