package loadtest

import (
	"fmt"
	"slices"
	"strings"
)

func (o DemoOptions) gave(flag string) bool { return slices.Contains(o.Given, flag) }

// ignoredFlags has a warning for each flag that the jobs do not follow.
func (o DemoOptions) ignoredFlags(jobs []job) (warnings []string) {
	warn := func(ignored bool, why string, flags ...string) {
		for _, flag := range flags {
			if ignored && o.gave(flag) {
				warnings = append(warnings, fmt.Sprintf("--%s is ignored: %s.", flag, why))
			}
		}
	}
	none := func(uses func(job) bool) bool { return !slices.ContainsFunc(jobs, uses) }
	untimed := none(func(j job) bool { return j.scenario.takesWorkload })

	warn(none(func(j job) bool { return j.Scenario == "sale" }), "only the scenario sale uses it", "stock", "buyers")
	warn(untimed, "only the scenarios sale and throughput use it",
		"shape", "products", "cart-size", "skew", "rate", "duration", "work", "work-per-order", "lock-rtt", "db-rtt", "batch-max")
	warn(!untimed && o.Own["DATABASE_URL"] != "", "nothing is added to your own PostgreSQL's round trip, which is measured instead", "db-rtt")
	warn(!untimed && none(func(j job) bool { return remote(j.strategy) }), "these strategies have no lock server but PostgreSQL; see --db-rtt", "lock-rtt")
	for _, kind := range lockServers {
		flag := strings.ToLower(strings.ReplaceAll(kind.variable(), "_", "-"))
		unused := none(func(j job) bool { return j.strategy.server == kind })
		warn(unused, "none of these strategies uses "+string(kind), flag)
		warn(!untimed && !unused && o.gave(flag), "nothing is added to your own "+string(kind)+"'s round trip, which is measured instead", "lock-rtt")
	}
	for _, j := range jobs {
		if ttl := j.scenario.ttl(o.LockTTL); ttl != o.LockTTL {
			warn(true, fmt.Sprintf("%s runs with %s, the nearest that its fault allows", j.Scenario, ttl), "lock-ttl")
		}
	}
	return slices.Compact(warnings)
}
