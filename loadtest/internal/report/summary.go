package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"shop/loadtest/internal/audit"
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

// Recovery says which run took longest to sell again, of those that held. It is empty without faults.
func (r Results) Recovery() string {
	leases := func(run Run) float64 { return run.Fault.Recovery / run.Fault.LockTTL }
	faults := slices.DeleteFunc(slices.Clone(r.Runs), func(run Run) bool { return run.Fault == nil || run.Fault.LockTTL == 0 || run.Verdict != audit.Held })
	if len(faults) == 0 {
		return ""
	}
	run := slices.MaxFunc(faults, func(a, b Run) int { return cmp.Compare(leases(a), leases(b)) })
	return fmt.Sprintf("In the runs that held, the longest wait for a sale after a fault was %.2f × LOCK_TTL (%s, with %s in %s).",
		leases(run), millis(run.Fault.Recovery), run.Strategy, run.Scenario)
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
