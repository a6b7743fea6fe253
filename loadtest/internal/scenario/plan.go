package scenario

import (
	"cmp"
	"context"
	"slices"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/workload"
)

// Choices are the options that a user gave for the runs.
type Choices struct {
	// Shop is the path of the binary to test.
	Shop              string
	Strategies        cluster.Strategies
	Scenarios         []string
	Stock             int64
	Buyers            int
	Instances, Repeat int

	// Workload is the traffic of the scenarios sale and throughput. Its shape defaults to hot.
	// If it has no shape and all scenarios are chosen, throughput also runs the shape store.
	Workload workload.Workload
	// Duration is the measured time of throughput, and the longest that a sale takes.
	// Duration, LockTTL, BatchMax and ChaosLength may each be 0, for the default.
	Duration time.Duration
	LockTTL  time.Duration
	BatchMax int
	// ChaosLength is the time for which a chaos run injects faults.
	ChaosLength time.Duration
	// TypedFlags names the flags that the user typed, without their dashes.
	TypedFlags []string

	// Forget removes what a strategy has left under a prefix on one of the user's own servers.
	Forget func(ctx context.Context, strategy, prefix string) error

	// allScenarios says that every scenario was chosen. That adds runs for which the report's table has no column.
	allScenarios bool
}

// HasFlag reports whether the user typed a flag.
func (choices Choices) HasFlag(flag string) bool { return slices.Contains(choices.TypedFlags, flag) }

// A Job is one run to make.
type Job struct {
	lab.Expectation
	Scenario  Scenario
	Strategy  cluster.Strategy
	Workload  workload.Workload
	Instances int
	// comparesLocks marks the short runs of one product with a lock for each order, in which the locks differ most.
	comparesLocks bool
	// chaos is the plan of a chaos run, whose instances differ in strategy. It is nil in other scenarios.
	chaos *chaos.Plan
}

const defaultBatch = 512

// Chosen lists the scenarios that were asked for, in the order of the table.
func (choices Choices) Chosen() []Scenario {
	return slices.DeleteFunc(slices.Clone(Table),
		func(s Scenario) bool { return !slices.Contains(choices.Scenarios, s.Name) })
}

// Plan lists the runs in the order of the report.
func (choices Choices) Plan() (jobs []Job) {
	choices.allScenarios = len(choices.Scenarios) == len(Table)
	for _, s := range choices.Chosen() {
		jobs = append(jobs, s.Jobs(choices)...)
	}
	return jobs
}

// Jobs lists the scenario's runs.
func (s Scenario) Jobs(choices Choices) []Job {
	if s.jobs != nil {
		return s.jobs(s, choices)
	}
	own := workload.Workload{Shape: cmp.Or(s.shape, workload.Hot), Seed: choices.Workload.Seed}
	return s.inRounds(choices, choices.Repeat, own, func(usual Job, _ int) []Job { return s.fencingOffAndOn(usual) })
}

// inRounds lists the variants of each strategy's usual job, once for each round. Every round has all the strategies,
// so that a slow period of the machine affects them alike.
func (s Scenario) inRounds(
	choices Choices,
	rounds int,
	w workload.Workload,
	variants func(usual Job, round int) []Job,
) (jobs []Job) {
	for round := range rounds {
		for _, strategy := range choices.Strategies.Where(s.Needs.MetBy) {
			jobs = append(jobs, variants(s.usualJob(choices, strategy, w), round)...)
		}
	}
	return jobs
}

// usualJob returns the strategy's default job, which has fencing and the watchdog on.
func (s Scenario) usualJob(choices Choices, strategy cluster.Strategy, w workload.Workload) Job {
	j := Job{Scenario: s, Strategy: strategy, Workload: w, Instances: choices.Instances}
	if !s.faultless { // a fault needs a second instance, to overtake the holder
		j.Instances = max(2, choices.Instances)
	}

	want := strategy.Expectation(j.Instances)
	want.Scenario = s.Name
	want.Shape = w.Shape.Name
	want.BatchMax = cmp.Or(s.batchMax, defaultBatch)
	want.MustExclude = want.MustExclude && s.faultless
	want.Undisturbed = s.faultless
	want.LockTTL = s.TTL(choices.LockTTL)
	want.Bounds = s.boundsAt(want.LockTTL)
	want.TestedInvariant = s.testedInvariant
	want.AddedToBatch = w.AddedToBatch()

	if s.TakesWorkload {
		want.BatchMax = cmp.Or(choices.BatchMax, defaultBatch)
		want.MayPass = !strategy.IsSafe() && choices.hasOwnTraffic()
	}
	if strategy.Unbatched {
		want.BatchMax = 1
	}
	if s.losesOrders {
		want.Expected = check.Failed
	}
	j.Expectation = want
	return j
}

func (j Job) withoutFencing() Job {
	j.Fencing = false
	return j
}

// fencingOffAndOn lists the variants of a job with a fault.
func (s Scenario) fencingOffAndOn(usual Job) (jobs []Job) {
	if s.breaks == nil || !usual.Lease {
		return []Job{usual}
	}
	watchdog := []bool{true}
	if s.triesWithoutWatchdog && !usual.Strategy.Session {
		watchdog = append(watchdog, false)
	}
	for _, renew := range watchdog {
		on := usual
		on.Renew = renew
		off := on.withoutFencing()
		if s.breaks(usual.Strategy, renew) {
			off.Expected = check.Failed
		}
		jobs = append(jobs, off, on)
	}
	return jobs
}

// hasOwnTraffic reports whether the user chose the traffic, which may then be too light to cause a race.
func (choices Choices) hasOwnTraffic() bool {
	return choices.Workload.Rate > 0 || choices.Workload.Shape.Products > 1 || choices.HasFlag("work")
}

// ParallelFaultRuns is how many runs with a fault may execute at once. Such runs mostly wait for leases to expire.
const ParallelFaultRuns = 4

// Weight is how many of the ParallelFaultRuns slots the job takes. A run gets the machine to itself if its speed
// or latency is measured, or if ZooKeeper must restart before a lease runs out.
func (j Job) Weight() int64 {
	isTimed := j.Scenario.TakesWorkload || j.Scenario.bounds.othersLatency > 0
	restartsZooKeeper := j.Scenario.restarts && j.Strategy.Server == cluster.ZooKeeper
	switch {
	case isTimed || restartsZooKeeper:
		return ParallelFaultRuns
	case j.Scenario.restarts || j.Scenario.faultless || j.chaos != nil:
		return ParallelFaultRuns / 2
	}
	return 1
}
