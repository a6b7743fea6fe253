package report

import (
	"fmt"
	"slices"
	"strings"
)

// terms explain the table's columns to someone who has not read the manual.
func (r Results) terms() (key []Fact) {
	all, shape := runs(r.Runs).where(judged), r.firstShape()
	explain := func(name string, of runs, meaning func(first Run) string) {
		if len(of) > 0 {
			key = append(key, Fact{name, meaning(of[0])})
		}
	}
	explain("Oversold", all.where(func(run Run) bool { return isSale(run) || isFreeze(run) }), func(first Run) string {
		text := "units sold beyond the stock."
		if first.Scenario == "sale" {
			sent := spreadOf(all.where(isSale), func(run Run) float64 { return float64(run.Requests.Total) })
			buyers := plural(int(sent.High), "buyer")
			if sent.Low < sent.High { // --duration cut some sales short
				buyers = "up to " + buyers
			}
			text += fmt.Sprintf(" In the flash sale, %s want %s.", buyers, plural(int(first.Stocked), "unit"))
		}
		return text
	})
	frozen := all.where(isFreeze)
	explain("Frozen holder", frozen, func(Run) string {
		return "the instance that holds the lock is paused between its read and its write, while others sell."
	})
	explain("Lease", frozen, func(Run) string {
		text := "a lock that expires."
		if slices.ContainsFunc(frozen, func(run Run) bool { return run.Lease }) {
			text += " With fencing on, PostgreSQL refuses a write whose lease has passed to another."
		}
		return text
	})
	timed := all.where(r.isTimed(shape))
	explain("Orders/s, p99", timed, func(Run) string {
		text := "throughput and 99th-percentile latency"
		if batched := timed.where(func(run Run) bool { return run.BatchMax > 1 && run.Strategy != "none" }); len(batched) > 0 {
			text += fmt.Sprintf(", with a batch of up to %s under one lock", plural(batched[0].BatchMax, "order"))
		}
		return text + "."
	})
	if i := r.workloadOf(shape); i >= 0 {
		explain("Traffic", timed, func(Run) string { return r.Workloads[i].String() + "." })
	}
	unbatched := all.where(r.isUnbatched(shape))
	explain("One order a lock", unbatched, func(first Run) string {
		n := len(unbatched.where(func(run Run) bool { return run.Strategy == first.Strategy }))
		if n == 1 {
			return "no batching, so the speed of the lock itself shows. It was measured once."
		}
		return fmt.Sprintf("no batching, so the lock's own speed shows. Median of %d runs, ± the noise between them.", n)
	})
	return key
}

// marks explains those that the table's figures use.
func (t table) marks() (key []Fact) {
	for _, mark := range []Fact{
		{"lost", "orders that were granted, and are gone."},
		{"failed", "it oversold nothing, but was wrong in another way, such as that stock and orders do not add up."},
		{unproven, "the run proves nothing."},
		{unexpected, "not as expected."},
	} {
		shows := func(f figure) bool { return f.Run != nil && strings.Contains(f.Text, mark.Name) }
		if slices.ContainsFunc(slices.Concat(slices.Concat(t.Rows...)...), shows) {
			key = append(key, mark)
		}
	}
	return key
}
