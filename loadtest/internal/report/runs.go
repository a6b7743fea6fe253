package report

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/internal/check"
	"shop/loadtest/internal/workload"
)

// This file picks runs out of the results.

// judged reports whether the run came to a verdict, so that its figures mean something.
func judged(r Run) bool { return r.Verdict == check.Passed || r.Verdict == check.Failed }

// guarded reports whether the run's set-up is a safe one.
func guarded(r Run) bool { return r.Fencing }

func unfenced(r Run) bool { return r.Lease && !r.Fencing }
func isSale(r Run) bool   { return r.Scenario == "sale" || r.Scenario == "loadtest" }
func isFreeze(r Run) bool { return r.Scenario == "pause" }

// firstShape is the one whose throughput the table shows.
func (r Results) firstShape() string {
	if timed := r.runsOf("throughput"); len(timed) > 0 {
		return timed[0].Shape
	}
	return r.Runs[0].Shape
}

// workloadOf returns an index of Workloads, or -1.
func (r Results) workloadOf(shape string) int {
	return slices.IndexFunc(r.Workloads, func(w workload.Workload) bool { return w.Shape.Name == shape })
}

// isTimed picks each strategy's usual runs of throughput on a shape: fenced if it is a lease, and with the largest batch that was tried.
// The one run of a load test is that too.
func (r Results) isTimed(shape string) func(Run) bool {
	isUnbatched := r.isUnbatched(shape)
	return func(run Run) bool {
		return run.Scenario == "loadtest" || run.Scenario == "throughput" && run.Shape == shape && !unfenced(run) && !isUnbatched(run)
	}
}

// isUnbatched picks the runs of throughput with one order a lock, of the strategies that also ran with batches.
func (r Results) isUnbatched(shape string) func(Run) bool {
	ofShape := func(run Run) bool { return run.Scenario == "throughput" && run.Shape == shape }
	batched := runs(r.Runs).where(func(run Run) bool { return ofShape(run) && run.BatchMax > 1 }).strategies()
	return func(run Run) bool { return ofShape(run) && run.BatchMax == 1 && slices.Contains(batched, run.Strategy) }
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !keep(one) })
}

type runs []Run

func (all runs) where(keep func(Run) bool) runs { return where(all, keep) }

// distinct lists the values in the order in which they first appear.
func (all runs) distinct(value func(Run) string) (values []string) {
	for _, group := range groupBy(all, value) {
		values = append(values, value(group[0]))
	}
	return values
}

// strategies takes a mix apart.
func (all runs) strategies() (names []string) {
	for _, run := range all {
		for _, name := range mix(run) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// mixJoint stands between the strategies of a run whose instances differ.
const mixJoint = " + "

// strategies has one name, or those of a mix.
func mix(r Run) []string { return strings.Split(r.Strategy, mixJoint) }

func uses(r Run, strategy string) bool { return slices.Contains(mix(r), strategy) }

func (all runs) names() string {
	names := english.WordSeries(all.strategies(), "and")
	if names == "none" { // "none oversold" would say the opposite
		return "the strategy none"
	}
	return names
}

func (all runs) scenarios() string {
	return english.WordSeries(all.distinct(func(run Run) string { return run.Scenario }), "and")
}
