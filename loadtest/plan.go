package loadtest

import (
	"cmp"
	"slices"
	"time"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/chaos"
	"shop/loadtest/internal/report"
	"shop/loadtest/internal/workload"
)

// A job is one run to make.
type job struct {
	report.Case
	scenario scenario
	strategy strategy
	workload Workload
	// chaos is set in that scenario, which has no one strategy.
	chaos *chaos.Plan
}

const (
	defaultBatch = 512
	// saleWork keeps a hold open for long enough that writers without a lock are sure to meet.
	saleWork = 20 * time.Millisecond
	// unbatchedRounds is the fewest runs of one order a lock. The locks differ there, and only separate runs show all the noise.
	unbatchedRounds = 5
)

// plan lists the runs in the order of the report.
func plan(o DemoOptions) (jobs []job) {
	for _, sc := range scenarios {
		if !slices.Contains(o.Scenarios, sc.name) {
			continue
		}
		if sc.name == "chaos" {
			jobs = append(jobs, o.chaosJobs(sc)...)
			continue
		}
		for i, w := range o.workloadsOf(sc) {
			for round := range max(o.Repeat, unbatchedRounds) { // rounds are interleaved, so that a slow minute touches every strategy
				for _, st := range strategies {
					if slices.Contains(o.Strategies, st.name) && sc.applies(st) {
						for _, c := range o.cases(sc, st, w.Shape, i == 0, round) {
							jobs = append(jobs, job{Case: c, scenario: sc, strategy: st, workload: w})
						}
					}
				}
			}
		}
	}
	return jobs
}

// workloadsOf fills in what the user left open. A fault has traffic of its own.
func (o DemoOptions) workloadsOf(sc scenario) []Workload {
	if !sc.takesWorkload {
		return []Workload{{Shape: cmp.Or(sc.shape, workload.Hot), Seed: o.Workload.Seed}}
	}
	first := o.Workload
	first.Shape = cmp.Or(first.Shape, workload.Hot)
	if sc.name == "sale" && !o.gave("work") {
		first.Work = cmp.Or(first.Work, saleWork)
	}
	if sc.name == "sale" || o.choseShape() || !o.runsEverything() {
		return []Workload{first}
	}
	second := first
	second.Shape = workload.Store
	return []Workload{first, second}
}

func (o DemoOptions) choseShape() bool { return o.Workload.Shape != Shape{} }

// runsEverything reports whether all scenarios were chosen. They bring the runs that the table of results has no column for.
func (o DemoOptions) runsEverything() bool { return len(o.Scenarios) == len(scenarios) }

// hasOwnTraffic reports whether the user chose traffic, which may be too gentle to make writers meet.
func (o DemoOptions) hasOwnTraffic() bool {
	return o.Workload.Rate > 0 || o.Workload.Shape.Products > 1 || o.gave("work")
}

// cases lists a strategy's runs in one round of a scenario. The comparisons of speed are made on the first shape only.
func (o DemoOptions) cases(sc scenario, st strategy, shape Shape, firstShape bool, round int) (all []report.Case) {
	usual := report.Case{
		Scenario: sc.name, Strategy: st.name, Shape: shape.Name, Lease: st.lease, Fencing: !st.control, Renew: true,
		BatchMax: cmp.Or(sc.batchMax, defaultBatch), Expected: audit.Held, MustExclude: sc.faultless && !st.control,
	}
	if sc.takesWorkload {
		usual.BatchMax = cmp.Or(o.BatchMax, defaultBatch)
	}
	if st.name == "none" || st.name == "local" && o.Instances > 1 || sc.losesOrders {
		usual.Expected = audit.Violated
	}
	single, unfenced := usual, usual
	single.BatchMax, unfenced.Fencing = 1, false
	if sc.name == "throughput" && st.name != "none" && shape == workload.Hot && o.BatchMax == 0 && o.Workload.Rate == 0 {
		all = append(all, single)
	}
	switch {
	case round >= o.Repeat:
		return all
	case st.name == "none": // it has no queue to batch
		return []report.Case{single}
	case sc.breaks != nil && st.lease:
		return fenceOffAndOn(sc, st, usual)
	case st.lease && sc.takesWorkload && firstShape && (sc.name == "sale" || o.choseShape() || o.runsEverything()):
		all = append(all, unfenced)
	}
	return append(all, usual)
}

func fenceOffAndOn(sc scenario, st strategy, usual report.Case) (all []report.Case) {
	for _, renew := range []bool{true, false} {
		if !renew && (sc.name != "slow" || st.server == zooServer) {
			continue
		}
		on := usual
		on.Renew = renew
		off := on
		if off.Fencing = false; sc.breaks(st, renew) {
			off.Expected = audit.Violated
		}
		all = append(all, off, on)
	}
	return all
}

// instancesIn is how many a job starts. A fault needs a second one, to overtake its victim.
func (o DemoOptions) instancesIn(j job) int {
	switch {
	case j.chaos != nil:
		return len(j.chaos.Instances)
	case j.scenario.faultless:
		return o.Instances
	}
	return max(2, o.Instances)
}

// lanes is how many fault runs go on at once. They mostly wait for leases to run out.
const lanes = 4

// weight keeps the machine to a run whose speed or waits are measured, or whose servers must restart within a hold.
func (j job) weight() int64 {
	switch {
	case j.scenario.takesWorkload || j.scenario.bounds.bystander > 0 || j.scenario.restarts && j.strategy.server == zooServer:
		return lanes
	case j.scenario.restarts || j.scenario.faultless || j.chaos != nil:
		return lanes / 2
	}
	return 1
}
