package loadtest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// defaultTTL is the service's own LOCK_TTL.
const defaultTTL = 5 * time.Second

func (o DemoOptions) gave(flag string) bool { return slices.Contains(o.Given, flag) }

// ignoredFlags has a warning for each flag that the jobs do not follow.
func (o DemoOptions) ignoredFlags(jobs []job) (warnings []string) {
	warn := func(ignored bool, why string, flags ...string) {
		for _, flag := range flags {
			if ignored && o.gave(flag) {
				warnings = append(warnings, fmt.Sprintf("--%s is ignored%s.", flag, why))
			}
		}
	}
	none := func(uses func(job) bool) bool { return !slices.ContainsFunc(jobs, uses) }
	untimed := none(func(j job) bool { return j.scenario.takesWorkload })

	warn(none(func(j job) bool { return j.Scenario == "sale" }), ": only the scenario sale uses it", "stock", "buyers")
	warn(untimed, ": only the scenarios sale and throughput use it",
		"shape", "products", "cart-size", "skew", "rate", "duration", "work", "work-per-order", "lock-rtt", "db-rtt", "batch-max")
	warn(!untimed && none(func(j job) bool { return j.Strategy != "none" }), ": the strategy none makes no batches", "batch-max")
	warn(!untimed && o.Own["DATABASE_URL"] != "", " for your own PostgreSQL, whose round trip is measured instead", "db-rtt")
	warn(!untimed && none(func(j job) bool { return remote(j.strategy) }), ": these strategies have no lock server but PostgreSQL; see --db-rtt", "lock-rtt")
	for _, kind := range lockServers {
		flag := strings.ToLower(strings.ReplaceAll(kind.variable(), "_", "-"))
		unused := none(func(j job) bool { return j.strategy.server == kind })
		warn(unused, ": none of these strategies uses "+string(kind), flag)
		warn(!untimed && !unused && o.gave(flag), " for your own "+string(kind)+", whose round trip is measured instead", "lock-rtt")
	}
	for _, j := range jobs {
		if ttl := j.scenario.ttl(o.LockTTL); ttl != o.LockTTL {
			warn(true, fmt.Sprintf(" in %s, which runs with %s, the nearest that its fault allows", j.Scenario, ttl), "lock-ttl")
		}
	}
	return slices.Compact(warnings)
}

// foreseen has a warning for each way in which the jobs cannot answer the user's question.
func (o DemoOptions) foreseen(jobs []job) (warnings []string) {
	advised := slices.ContainsFunc(jobs, func(j job) bool { return j.Scenario == "throughput" && safe(j.strategy) })
	if !advised && slices.ContainsFunc(jobs, func(j job) bool { return j.scenario.takesWorkload }) && o.Workload != (Workload{Seed: o.Workload.Seed}) {
		warnings = append(warnings, "There will be no advice, which takes the scenario throughput and a safe strategy.")
	}
	ttl := cmp.Or(o.LockTTL, defaultTTL)
	for _, j := range jobs {
		inTransaction := j.Strategy == "pg-row" || j.Strategy == "pg-advisory"
		if work := j.workload.Work + j.workload.WorkPerOrder; inTransaction && work >= ttl {
			return append(warnings, fmt.Sprintf(
				"pg-row and pg-advisory cannot sell with %s of work: PostgreSQL ends a transaction that idles for LOCK_TTL, here %s. Raise --lock-ttl.", work, ttl))
		}
	}
	return warnings
}
