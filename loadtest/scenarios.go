// Package loadtest judges the shop from outside. It starts real processes,
// speaks HTTP, sends signals, follows the trace and reads the books with its own
// SQL. It imports none of the code that it judges. It records, then judges, then draws.
package loadtest

import (
	"context"
	"slices"

	"shop/loadtest/internal/audit"
	"shop/loadtest/internal/report"
)

// A serverKind is a lock server that a strategy needs besides PostgreSQL.
type serverKind string

const (
	noServer      serverKind = ""
	redisServer   serverKind = "Redis"
	redlockServer serverKind = "Redlock"
	etcdServer    serverKind = "etcd"
	zooServer     serverKind = "ZooKeeper"
)

type strategy struct {
	name, about    string
	server         serverKind
	lease, control bool
}

var strategies = []strategy{
	{name: "none", control: true, about: "No guard at all. It oversells."},
	{name: "local", control: true, about: "A mutex in each process. It oversells with two instances."},
	{name: "redis", server: redisServer, lease: true, about: "SET NX PX on one Redis, with a watchdog."},
	{name: "redis-fair", server: redisServer, lease: true, about: "A queue in Redis: first come, first served."},
	{name: "redlock", server: redlockServer, lease: true, about: "A majority of five Redis servers."},
	{name: "etcd", server: etcdServer, lease: true, about: "The oldest leased key in etcd."},
	{name: "zookeeper", server: zooServer, lease: true, about: "The lowest ephemeral node in ZooKeeper."},
	{name: "pg-lease", lease: true, about: "A row with a holder and an expiry."},
	{name: "pg-row", about: "SELECT FOR UPDATE in the writing transaction."},
	{name: "pg-advisory", about: "An advisory lock in the writing transaction."},
	{name: "atomic", about: "No lock: the write subtracts where enough is left."},
}

// strategyNamed takes a name that it does not know for a safe strategy.
func strategyNamed(name string) strategy {
	if i := slices.IndexFunc(strategies, func(s strategy) bool { return s.name == name }); i >= 0 {
		return strategies[i]
	}
	return strategy{name: name}
}

type scenario struct {
	name, about string
	applies     func(strategy) bool
	// breaks says whether a lease must break a promise with the fence off. It is nil without a fault.
	breaks func(s strategy, renew bool) bool
	// harms says that the fault touches a server or its network, and so needs servers of its own.
	harms bool
	run   func(*trial, context.Context) error
}

func every(strategy) bool        { return true }
func safe(s strategy) bool       { return !s.control }
func leased(s strategy) bool     { return s.lease }
func remote(s strategy) bool     { return s.server != noServer }
func always(strategy, bool) bool { return true }
func never(strategy, bool) bool  { return false }

// scenarios holds the expected verdicts: with the fence on, every safe strategy holds everywhere.
var scenarios = []scenario{
	{
		name: "sale", applies: every, run: (*trial).sale,
		about: "Far more buyers than units, all at once, with 20 ms of work between each read and its write.",
	},
	{
		name: "throughput", applies: every, run: (*trial).throughput,
		about: "Ample stock and 256 requests in flight: one order a hold (BATCH_MAX=1) beside all that are waiting.",
	},
	{
		name: "pause", applies: safe, breaks: always, run: (*trial).pause,
		about: "The holder is frozen (SIGSTOP) between its read and its write, until another instance has sold.",
	},
	{
		name: "slow", applies: safe, breaks: func(_ strategy, renew bool) bool { return !renew }, run: (*trial).slow,
		about: "On one instance the work outlasts the lease, with the watchdog on and off.",
	},
	{
		name: "crash", applies: safe, breaks: never, run: (*trial).crash,
		about: "The holder gets kill -9 between its read and its write.",
	},
	{
		name: "partition", applies: remote, breaks: always, harms: true, run: (*trial).partition,
		about: "The holder is cut off from the lock server while it works, but not from PostgreSQL.",
	},
	{
		name: "failover", applies: remote, breaks: func(s strategy, _ bool) bool { return s.server == redisServer }, harms: true, run: (*trial).failover,
		about: "During a hold, part of a replicated lock server is killed; each run says which. Where the lock survives, the next sale waits for the end of that hold.",
	},
	{
		name: "clock", applies: func(s strategy) bool { return s.server == redlockServer }, breaks: always, harms: true, run: (*trial).clock,
		about: "Simulated: the holder's keys expire early on three of Redlock's five servers, as after a clock jump.",
	},
	{
		name: "wipe", applies: leased, breaks: always, harms: true, run: (*trial).wipe,
		about: "During a hold, the lock server comes back empty, so tokens go backwards.",
	},
	{
		name: "db-crash", applies: safe, breaks: never, harms: true, run: (*trial).dbCrash,
		about: "The reply to a commit is lost, then PostgreSQL gets kill -9 in mid-sale and restarts.",
	},
	{
		name: "switch", applies: safe, breaks: always, run: (*trial).rollingSwitch,
		about: "A rolling restart onto another strategy under load, so that two locks guard one product for a while.",
	},
}

// Scenarios lists the names that Demo takes.
func Scenarios() []string {
	names := make([]string, len(scenarios))
	for i, s := range scenarios {
		names[i] = s.name
	}
	return names
}

// A job is one run to make.
type job struct {
	report.Case
	scenario scenario
	strategy strategy
}

const defaultBatch = 512

// plan lists the runs in the order of the report.
func plan(o DemoOptions) (jobs []job) {
	for _, sc := range scenarios {
		for range o.Repeat { // repeats are interleaved, so that a slow minute touches every strategy
			for _, st := range strategies {
				if slices.Contains(o.Scenarios, sc.name) && slices.Contains(o.Strategies, st.name) && sc.applies(st) {
					for _, c := range cases(sc, st, o.Instances) {
						jobs = append(jobs, job{c, sc, st})
					}
				}
			}
		}
	}
	return jobs
}

func cases(sc scenario, st strategy, instances int) []report.Case {
	usual := report.Case{
		Scenario: sc.name, Strategy: st.name, Lease: st.lease, Fencing: !st.control, Renew: true, BatchMax: defaultBatch, Expected: audit.Held,
	}
	if st.name == "none" || st.name == "local" && instances > 1 {
		usual.Expected = audit.Violated
	}
	single := usual
	single.BatchMax = 1
	switch {
	case st.name == "none": // it has no queue to batch
		return []report.Case{single}
	case sc.name == "throughput":
		return []report.Case{single, usual}
	case sc.breaks == nil || !st.lease:
		return []report.Case{usual}
	}

	var all []report.Case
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
