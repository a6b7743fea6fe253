package loadtest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/scenario"
)

// leftOut has a warning for each chosen scenario, and for the chosen strategies, that no job is of.
func (o DemoOptions) leftOut(jobs []scenario.Job) (warnings []string) {
	chosen := o.Chosen()
	for _, s := range chosen {
		if !slices.ContainsFunc(jobs, func(j scenario.Job) bool { return j.Scenario.Name == s.Name }) {
			warnings = append(warnings, fmt.Sprintf(
				"The scenario %s does not apply to %s, and was not run: it needs %s.",
				s.Name, english.WordSeries(o.Strategies.Names(), "or"), s.Needs.Words))
		}
	}
	unused := o.Strategies.Where(func(strategy cluster.Strategy) bool {
		return !slices.ContainsFunc(chosen, func(s scenario.Scenario) bool { return s.Needs.MetBy(strategy) })
	})
	if len(unused) > 0 && o.HasFlag("strategies") {
		warnings = append(warnings,
			"No chosen scenario applies to the strategy "+english.WordSeries(unused.Names(), "or")+".")
	}
	return warnings
}

// ignoredFlags has a warning for each flag that the jobs do not follow.
func (o DemoOptions) ignoredFlags(jobs []scenario.Job) (warnings []string) {
	warn := func(ignored bool, why string, flags ...string) {
		for _, flag := range flags {
			if ignored && o.HasFlag(flag) {
				warnings = append(warnings, fmt.Sprintf("--%s is ignored%s.", flag, why))
			}
		}
	}
	none := func(uses func(scenario.Job) bool) bool { return !slices.ContainsFunc(jobs, uses) }
	untimed := none(func(j scenario.Job) bool { return j.Scenario.TakesWorkload })

	for _, s := range scenario.Table {
		unused := none(func(j scenario.Job) bool { return j.Scenario.Name == s.Name })
		warn(unused, ": only the scenario "+s.Name+" uses it", s.Flags...)
	}
	warn(untimed, ": only the scenarios sale and throughput use it",
		"shape", "products", "cart-size", "skew", "rate", "duration",
		"work", "work-per-order", "lock-rtt", "db-rtt", "batch-max")
	warn(!untimed && none(func(j scenario.Job) bool { return !j.Strategy.Unbatched }),
		": the strategy none makes no batches", "batch-max")
	warn(!untimed && o.Own["DATABASE_URL"] != "",
		" for your own PostgreSQL, whose round trip is measured instead", "db-rtt")
	warn(!untimed && none(func(j scenario.Job) bool { return j.Strategy.HasLockServer() }),
		": these strategies have no lock server but PostgreSQL; see --db-rtt", "lock-rtt")
	for _, kind := range cluster.LockServers {
		flag := strings.ToLower(strings.ReplaceAll(kind.Variable(), "_", "-"))
		unused := none(func(j scenario.Job) bool { return j.Strategy.Server == kind })
		warn(unused, ": none of these strategies uses "+string(kind), flag)
		warn(!untimed && !unused && o.HasFlag(flag),
			" for your own "+string(kind)+", whose round trip is measured instead", "lock-rtt")
	}
	for _, j := range jobs {
		if ttl := j.Scenario.TTL(o.LockTTL); ttl != o.LockTTL {
			why := fmt.Sprintf(" in %s, which runs with %s, the nearest that its fault allows", j.Scenario.Name, ttl)
			warn(true, why, "lock-ttl")
		}
	}
	return slices.Compact(warnings)
}

// foreseen has a warning for each way in which the jobs cannot answer the user's question.
func (o DemoOptions) foreseen(jobs []scenario.Job) (warnings []string) {
	ttl := cmp.Or(o.LockTTL, lab.DefaultLockTTL)
	for _, j := range jobs {
		inTransaction := j.Strategy.Kind == cluster.Transaction
		if work := j.Workload.Work + j.Workload.WorkPerOrder; inTransaction && work >= ttl {
			return append(warnings, fmt.Sprintf(
				"pg-row and pg-advisory cannot sell with %s of work: "+
					"PostgreSQL ends a transaction that idles for LOCK_TTL, here %s. Raise --lock-ttl.", work, ttl))
		}
	}
	return warnings
}
