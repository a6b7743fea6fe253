package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"shop/loadtest/internal/check"
)

func count(n int64) string { return humanize.Comma(n) }

func rate(perSecond float64) string {
	if perSecond < 10 {
		return fmt.Sprintf("%.2g", perSecond)
	}
	return count(int64(perSecond + 0.5))
}

// ordersASecond is a rate in words.
func ordersASecond(perSecond float64) string {
	if rate(perSecond) == "1" {
		return "1 order a second"
	}
	return rate(perSecond) + " orders a second"
}

func millis(ms float64) string {
	if ms < 10 {
		return fmt.Sprintf("%.1f ms", ms)
	}
	return count(int64(ms+0.5)) + " ms"
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(int64(n)) + " " + noun + "s"
}

// Surprises counts the runs that did not go as expected.
func (r Results) Surprises() (n int) {
	for _, run := range r.Runs {
		if run.Surprise() {
			n++
		}
	}
	return n
}

// LongestOutage names the run in which buyers went unserved for longest, of those that passed through a fault. It is empty without one.
func (r Results) LongestOutage() string {
	faults := runs(r.Runs).where(func(run Run) bool { return run.Fault != nil && run.Fault.Outage > 0 && run.Verdict == check.Passed })
	if len(faults) == 0 {
		return ""
	}
	run := slices.MaxFunc(faults, func(a, b Run) int { return cmp.Compare(a.Fault.Outage, b.Fault.Outage) })
	return fmt.Sprintf("A fault left buyers unserved for up to %s, with %s in the scenario %s. A lock could be kept for %s without renewal.",
		took(run.Fault.Outage/1000), run.Strategy, run.Scenario, took(run.Fault.LockTTL/1000))
}

// groupBy keeps the order in which keys first appear.
func groupBy[R any, K comparable](runs []R, key func(R) K) (groups [][]R) {
	index := map[K]int{}
	for _, run := range runs {
		i, ok := index[key(run)]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[key(run)] = i
		}
		groups[i] = append(groups[i], run)
	}
	return groups
}
