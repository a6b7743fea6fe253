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
	Shop       string
	Strategies cluster.Strategies
	Scenarios  []string
	// Stock is the initial stock of each product in the sale scenario, and Buyers is that scenario's number of buyers.
	Stock  int64
	Buyers int
	// Instances is the number of instances in a run, and Repeat is how many times each run is made.
	Instances, Repeat int

	// Workload is the traffic of the sale and throughput scenarios. Its shape defaults to "hot". If it has no shape and
	// all scenarios are chosen, the throughput scenario also runs the "store" shape.
	Workload workload.Workload
	// Duration is how long the throughput scenario measures, and the time limit of the sale scenario.
	// Duration, LockTTL, BatchMax and ChaosLength may each be 0, for the default.
	Duration time.Duration
	LockTTL  time.Duration
	BatchMax int
	// ChaosLength is the time for which a chaos run injects faults.
	ChaosLength time.Duration
	// ExplicitFlags names the flags that the user typed, without their dashes.
	ExplicitFlags []string

	// RemoveLockData removes the data that a strategy has left under a lock prefix on one of the user's own servers.
	RemoveLockData func(ctx context.Context, strategy, prefix string) error

	// choseAllScenarios says that every scenario was chosen. The throughput scenario then has extra runs, which the
	// report's main table does not show.
	choseAllScenarios bool
}

// HasFlag reports whether the user typed a flag.
func (choices Choices) HasFlag(flag string) bool { return slices.Contains(choices.ExplicitFlags, flag) }

// A Job describes one planned run, and its expected outcome.
type Job struct {
	lab.Expectation
	// Scenario and Strategy shadow two fields of Expectation, which hold only their names.
	Scenario  Scenario
	Strategy  cluster.Strategy
	Workload  workload.Workload
	Instances int
	// comparesLocks marks the short, unbatched throughput runs on one product. The locks differ most in speed there.
	comparesLocks bool
	// chaosPlan is the plan of a chaos run, whose instances may differ in strategy. It is nil in other scenarios.
	chaosPlan *chaos.Plan
}

const defaultBatchMax = 512

// ChosenScenarios lists the scenarios that were asked for, in the order of the table.
func (choices Choices) ChosenScenarios() []Scenario {
	isUnwanted := func(s Scenario) bool { return !slices.Contains(choices.Scenarios, s.Name) }
	return slices.DeleteFunc(slices.Clone(Table), isUnwanted)
}

// Plan lists the runs in the order of the report.
func (choices Choices) Plan() (jobs []Job) {
	choices.choseAllScenarios = len(choices.Scenarios) == len(Table)
	for _, s := range choices.ChosenScenarios() {
		jobs = append(jobs, s.Jobs(choices)...)
	}
	return jobs
}

// Jobs lists the scenario's runs.
func (s Scenario) Jobs(choices Choices) []Job {
	if s.listJobs != nil {
		return s.listJobs(s, choices)
	}
	w := workload.Workload{Shape: cmp.Or(s.shape, workload.Hot), Seed: choices.Workload.Seed}
	variants := func(base Job, _ int) []Job { return s.fencingVariants(base) }
	return s.jobsInRounds(choices, choices.Repeat, w, variants)
}

// jobsInRounds lists the variants of each strategy's default job, once for each round. Every round has all the
// strategies, so that a slow period of the machine affects them alike.
func (s Scenario) jobsInRounds(
	choices Choices,
	rounds int,
	w workload.Workload,
	variants func(base Job, round int) []Job,
) (jobs []Job) {
	for round := range rounds {
		for _, strategy := range choices.Strategies.Where(s.Needs.IsMetBy) {
			jobs = append(jobs, variants(s.defaultJob(choices, strategy, w), round)...)
		}
	}
	return jobs
}

// defaultJob returns the strategy's default job, which has fencing and the watchdog on.
func (s Scenario) defaultJob(choices Choices, strategy cluster.Strategy, w workload.Workload) Job {
	j := Job{Scenario: s, Strategy: strategy, Workload: w, Instances: choices.Instances}
	if !s.isFaultless { // A second instance must sell while the fault affects the first.
		j.Instances = max(2, choices.Instances)
	}

	want := strategy.Expectation(j.Instances)
	want.Scenario = s.Name
	want.Shape = w.Shape.Name
	want.BatchMax = cmp.Or(s.batchMax, defaultBatchMax)
	want.MustExclude = want.MustExclude && s.isFaultless
	want.Undisturbed = s.isFaultless
	want.LockTTL = s.TTL(choices.LockTTL)
	want.Bounds = s.boundsAt(want.LockTTL)
	want.TestedInvariant = s.testedInvariant
	want.AddedBatchTime = w.AddedBatchTime()

	if s.TakesWorkload {
		want.BatchMax = cmp.Or(choices.BatchMax, defaultBatchMax)
		want.MayPass = !strategy.IsSafe() && choices.hasCustomTraffic()
	}
	if strategy.NeverBatches {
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

// fencingVariants lists the variants of a job with a fault. If the scenario sets oversellsUnfenced, a lease strategy
// runs once with fencing off and once with it on. With alsoRunsWithoutWatchdog, both runs are repeated with
// LOCK_RENEW=false, unless the strategy has IsSessionBound set.
func (s Scenario) fencingVariants(base Job) (jobs []Job) {
	if s.oversellsUnfenced == nil || !base.Lease {
		return []Job{base}
	}
	renewSettings := []bool{true}
	if s.alsoRunsWithoutWatchdog && !base.Strategy.IsSessionBound {
		renewSettings = append(renewSettings, false)
	}
	for _, renew := range renewSettings {
		fenced := base
		fenced.Renew = renew
		unfenced := fenced.withoutFencing()
		if s.oversellsUnfenced(base.Strategy, renew) {
			unfenced.Expected = check.Failed
		}
		jobs = append(jobs, unfenced, fenced)
	}
	return jobs
}

// hasCustomTraffic reports whether the user chose the traffic, which may then be too light to cause a race.
func (choices Choices) hasCustomTraffic() bool {
	return choices.Workload.Rate > 0 || choices.Workload.Shape.Products > 1 || choices.HasFlag("work")
}

// ParallelFaultRuns is how many runs with a fault may execute at once. Such runs mostly wait for leases to expire.
const ParallelFaultRuns = 4

// Weight returns how many of the ParallelFaultRuns slots the job takes. A run takes all of them if its speed or latency
// is measured, or if ZooKeeper must restart before a lease expires. A run takes half of them if it restarts another
// lock server, or if it is an overload run or a chaos run.
func (j Job) Weight() int64 {
	isTimed := j.Scenario.TakesWorkload || j.Scenario.bounds.othersLatency > 0
	restartsZooKeeper := j.Scenario.restartsLockServer && j.Strategy.Server == cluster.ZooKeeper
	switch {
	case isTimed || restartsZooKeeper:
		return ParallelFaultRuns
	case j.Scenario.restartsLockServer || j.Scenario.isFaultless || j.chaosPlan != nil:
		return ParallelFaultRuns / 2
	}
	return 1
}
