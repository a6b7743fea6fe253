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

// unusedChoiceWarnings names the chosen scenarios and strategies that have no job.
func (o DemoOptions) unusedChoiceWarnings(jobs []scenario.Job) (warnings []string) {
	chosen := o.ChosenScenarios()
	for _, s := range chosen {
		if !slices.ContainsFunc(jobs, func(j scenario.Job) bool { return j.Scenario.Name == s.Name }) {
			warnings = append(warnings, fmt.Sprintf(
				"The scenario %s does not apply to %s, and was not run: it needs %s.",
				s.Name, english.WordSeries(o.Strategies.Names(), "or"), s.Needs.Description))
		}
	}
	unused := o.Strategies.Where(func(strategy cluster.Strategy) bool {
		return !slices.ContainsFunc(chosen, func(s scenario.Scenario) bool { return s.Needs.IsMetBy(strategy) })
	})
	if len(unused) > 0 && o.HasFlag("strategies") {
		warnings = append(warnings,
			"No chosen scenario applies to the strategy "+english.WordSeries(unused.Names(), "or")+".")
	}
	return warnings
}

// ignoredFlagWarnings has a warning for each flag that the user typed and the jobs ignore.
func (o DemoOptions) ignoredFlagWarnings(jobs []scenario.Job) (warnings []string) {
	// warn appends why directly to "--flag is ignored", so why starts with a colon or a space.
	warn := func(why string, flags ...string) {
		for _, flag := range flags {
			if o.HasFlag(flag) {
				warnings = append(warnings, fmt.Sprintf("--%s is ignored%s.", flag, why))
			}
		}
	}
	anyJob := func(matches func(scenario.Job) bool) bool { return slices.ContainsFunc(jobs, matches) }

	for _, s := range scenario.Table {
		if !anyJob(func(j scenario.Job) bool { return j.Scenario.Name == s.Name }) {
			warn(": only the scenario "+s.Name+" uses it", s.Flags...)
		}
	}

	usesWorkload := anyJob(takesWorkload)
	if usesWorkload {
		if !anyJob(func(j scenario.Job) bool { return !j.Strategy.NeverBatches }) {
			warn(": the strategy “none” makes no batches", "batch-max")
		}
		if o.OwnServers["DATABASE_URL"] != "" {
			warn(" for your own PostgreSQL, whose round trip is measured instead", "db-rtt")
		}
		if !anyJob(func(j scenario.Job) bool { return j.Strategy.HasLockServer() }) {
			warn(": these strategies use only PostgreSQL, so use --db-rtt instead", "lock-rtt")
		}
	} else {
		warn(": only the scenarios sale and throughput use it",
			"shape", "products", "cart-size", "skew", "rate", "duration",
			"work", "work-per-order", "lock-rtt", "db-rtt", "batch-max")
	}

	for _, server := range cluster.LockServers {
		addressFlag := strings.ToLower(strings.ReplaceAll(server.AddressVariable(), "_", "-"))
		isUsed := anyJob(func(j scenario.Job) bool { return j.Strategy.Server == server })
		if !isUsed {
			warn(": none of these strategies uses "+string(server), addressFlag)
		} else if usesWorkload && o.HasFlag(addressFlag) {
			warn(" for your own "+string(server)+", whose round trip is measured instead", "lock-rtt")
		}
	}

	for _, j := range jobs {
		if ttl := j.Scenario.TTL(o.LockTTL); ttl != o.LockTTL {
			why := fmt.Sprintf(" in the scenario %s, which uses %s, the nearest value that its fault allows",
				j.Scenario.Name, ttl)
			warn(why, "lock-ttl")
		}
	}
	return slices.Compact(warnings)
}

// longWorkWarnings warns if the simulated work is so long that a strategy that locks within a transaction cannot sell.
func (o DemoOptions) longWorkWarnings(jobs []scenario.Job) (warnings []string) {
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
