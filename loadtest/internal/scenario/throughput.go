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
	// ampleStock is more units than any run has buyers.
	ampleStock = 5_000_000
	// comparingRounds is the least number of runs that compare the locks. Only separate runs show all the noise.
	comparingRounds = 5
	// comparingInFlight is enough requests to keep an unbatched instance busy. More requests would only take longer to
	// drain.
	comparingInFlight = 4
	// fewestBatches is the least number of batches over which throughput is measured. Slow work can make one batch
	// outlast the usual measured time, which is then extended by up to longestExtension.
	fewestBatches    = 8
	longestExtension = 30 * time.Second
)

// throughputJobs lists an unbatched and a batched run of each strategy. If the user chose a shape or every scenario,
// each lease also runs with fencing off. With every scenario and no shape, the shape store runs too.
func throughputJobs(s Scenario, choices Choices) []Job {
	w := choices.usersWorkload()
	choseShape := choices.Workload.Shape != workload.Shape{}
	comparesLocks := w.Shape == workload.Hot && w.Rate == 0 && choices.BatchMax != 1

	rounds := choices.Repeat
	if comparesLocks {
		rounds = max(rounds, comparingRounds)
	}
	jobs := s.inRounds(choices, rounds, w, func(usual Job, round int) (variants []Job) {
		unbatched := usual
		unbatched.BatchMax = 1
		unbatched.comparesLocks = comparesLocks
		variants = append(variants, unbatched)
		if round >= choices.Repeat {
			return variants
		}
		if usual.Lease && (choseShape || choices.allScenarios) {
			variants = append(variants, usual.withoutFencing())
		}
		if usual.BatchMax > 1 {
			variants = append(variants, usual)
		}
		return variants
	})
	if choseShape || !choices.allScenarios {
		return jobs
	}
	w.Shape = workload.Store
	return append(jobs, s.inRounds(choices, choices.Repeat, w, func(usual Job, _ int) []Job { return []Job{usual} })...)
}

func throughputDetails(choices Choices, jobs []Job) string {
	details := fmt.Sprintf("Each run is measured for %s after a warm-up, or longer if its batches are few, "+
		"with at most %d requests in flight.", choices.measuredTime(), jobs[0].maxInFlight())
	if slices.ContainsFunc(jobs, func(j Job) bool { return j.comparesLocks }) {
		details += fmt.Sprintf(" With a lock for each order, it is measured for a third of that, "+
			"and %d are in flight at each instance.", comparingInFlight)
	}
	return details
}

// measuredTime is longer at a set rate, where a backlog takes time to show.
func (choices Choices) measuredTime() time.Duration {
	if choices.Workload.Rate > 0 {
		return cmp.Or(choices.Duration, 5*time.Second)
	}
	return cmp.Or(choices.Duration, time.Second)
}

func (t *trial) throughput(ctx context.Context) (script, error) {
	t.fleet.Settings["TRACE_HOLDS"] = "false"
	s, err := t.start(ctx, ampleStock, nil)
	s.workload.Begin = t.step(liveTrial.measureThroughput)
	return s, err
}

func (l liveTrial) measureThroughput(ctx context.Context) error {
	measured := l.runner.measuredTime()
	inFlight := l.maxInFlight()
	warmUp := min(max(250*time.Millisecond, measured/5), 2*time.Second)
	if l.comparesLocks { // a machine's speed drifts, so more runs are steadier than longer ones
		warmUp /= 2
		measured /= 3
		inFlight = comparingInFlight * l.Instances
	}

	stop := make(chan struct{})
	offering, offered := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer offered()
		l.Offer(ctx, traffic.Load{
			URLs:     traffic.At(l.fleet.URLs()...),
			InFlight: inFlight,
			Rate:     l.Workload.Rate,
			Count:    ampleStock,
			Duration: warmUp + measured + 2*longestExtension,
			Stop:     stop,
		})
	}()
	// An instance's first two batches are small, since few buyers have arrived by then.
	from := l.awaitBatches(offering, warmUp, 2*l.Instances)
	to := l.awaitBatches(offering, measured, fewestBatches)
	close(stop)
	<-done
	l.Measured = lab.Window{From: from, To: to, WholeBatches: true}
	return nil
}

// awaitBatches waits for atLeast, and then for up to longestExtension until enough batches have been sold. It returns
// the time at which it stopped. Sales that appear between two polls count as one batch.
func (l liveTrial) awaitBatches(ctx context.Context, atLeast time.Duration, enough int) time.Time {
	const pollEvery = 25 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, atLeast+longestExtension)
	defer cancel()
	_, before := l.Buyers.Progress()
	began := time.Now()
	batches := 0
	for ctx.Err() == nil && (batches < enough || time.Since(began) < atLeast-pollEvery) {
		clock.Sleep(ctx, pollEvery)
		_, sold := l.Buyers.Progress()
		if sold > before {
			batches++
			before = sold
		}
	}
	clock.Sleep(ctx, pollEvery) // for the rest of the last batch's answers
	return time.Now()
}
