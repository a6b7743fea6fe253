// Package loadtest judges the shop from outside. It starts real processes,
// speaks HTTP, sends signals, follows the trace and reads the books with its own
// SQL. It imports none of the code that it judges. It records, then judges, then draws.
package loadtest

import (
	"context"
	"fmt"
	"slices"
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
	// lock is the recipe in a few words, for the table of results, and about says it in full.
	name, lock, about string
	server            serverKind
	lease, control    bool
}

var strategies = []strategy{
	{name: "none", control: true, lock: "no lock, no check", about: "No guard at all. It oversells."},
	{name: "local", control: true, lock: "a mutex in each instance", about: "A mutex within each instance. It oversells with two of them."},
	{
		name: "redis", server: redisServer, lease: true, lock: "SET NX PX",
		about: "A lease on one Redis: a key for each product, taken with SET NX PX.",
	},
	{
		name: "redis-fair", server: redisServer, lease: true, lock: "a queue in Redis",
		about: "A lease on one Redis: a queue of waiters, first come, first served.",
	},
	{
		name: "redlock", server: redlockServer, lease: true, lock: "SET NX PX on a majority of 5",
		about: "A lease taken with SET NX PX on a majority of five Redis servers.",
	},
	{
		name: "etcd", server: etcdServer, lease: true, lock: "lowest revision",
		about: "A lease in etcd: each waiter has a key, and the lowest revision holds the lock.",
	},
	{
		name: "zookeeper", server: zooServer, lease: true, lock: "ephemeral sequential nodes",
		about: "A lease in ZooKeeper: each waiter has an ephemeral sequential node, and the lowest holds the lock.",
	},
	{name: "pg-lease", lease: true, lock: "a unique row with an expiry", about: "A lease in PostgreSQL: a unique row for each product, with an expiry."},
	{name: "pg-row", lock: "SELECT FOR UPDATE", about: "PostgreSQL locks the product's row until the write commits."},
	{name: "pg-advisory", lock: "an advisory lock", about: "PostgreSQL holds an advisory lock on the SKU until the write commits."},
	{name: "atomic", lock: "no lock: conditional UPDATE", about: "No lock: the write subtracts where enough is left."},
}

// simplestFirst orders the safe strategies by what one must run and understand: no lock, then
// the locks that live in a transaction, then leases by the servers that they add.
var simplestFirst = []string{"atomic", "pg-row", "pg-advisory", "pg-lease", "redis", "redis-fair", "etcd", "zookeeper", "redlock"}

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
	// faultless says that nothing fails, so the fence must have nothing to do and sales must keep their pace.
	faultless bool
	// takesWorkload says that the traffic is the user's to choose. Otherwise shape and batchMax may replace the usual ones.
	takesWorkload bool
	shape         Shape
	batchMax      int

	// breaks says whether a lease must break a promise with the fence off. Without it, a fault runs with the fence on only.
	breaks func(s strategy, renew bool) bool
	// losesOrders marks a fault that is past the promises, and must be seen to break them.
	losesOrders bool
	bounds      bounds
	// restarts says that a lock server must come back within a hold.
	restarts bool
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
		name: "sale", applies: every, faultless: true, takesWorkload: true, run: (*trial).sale,
		about: "More buyers than a product has units.",
	},
	{
		name: "throughput", applies: every, faultless: true, takesWorkload: true, run: (*trial).throughput,
		about: "Ample stock, to measure speed.",
	},
	{
		name: "pause", applies: safe, breaks: always, bounds: bounds{outage: 5}, run: (*trial).pause,
		about: fmt.Sprintf("The holder is frozen (SIGSTOP) between its read and its write, until the other instances have sold %d units.", buyersWhileFrozen),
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
		name: "partition", applies: remote, breaks: always, bounds: bounds{outage: 5}, harms: true, run: (*trial).partition,
		about: "The holder is cut off from the lock server while it works, but not from PostgreSQL.",
	},
	{
		name: "failover", applies: remote, breaks: func(s strategy, _ bool) bool { return s.server == redisServer }, restarts: true, harms: true, run: (*trial).failover,
		about: "During a hold, part of a replicated lock server is killed; each run says which. Where the lock survives, the next sale waits for the end of that hold.",
	},
	{
		name: "clock", applies: func(s strategy) bool { return s.server == redlockServer }, breaks: always, harms: true, run: (*trial).clock,
		about: "Simulated: the holder's keys expire early on three of Redlock's five servers, as after a clock jump.",
	},
	{
		name: "wipe", applies: leased, breaks: always, restarts: true, harms: true, run: (*trial).wipe,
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
	{
		name: "stuck", applies: safe, shape: stuckShape, bounds: bounds{bystander: 0.5}, run: (*trial).stuck,
		about: "Another session locks one product's row. Many different carts wait for it, while other buyers want only what else is in those carts, or another product altogether.",
	},
	{
		name: "overload", applies: safe, faultless: true, batchMax: 1, run: (*trial).overload,
		about: "After a calm start, far more buyers come than can be served, for 7.5 s: one order a hold, 20 ms of work in each, and LOCK_WAIT=2s.",
	},
	{
		name: "db-partition", applies: safe, bounds: bounds{outage: 5}, harms: true, run: (*trial).dbPartition,
		about: "The holder is silently cut off from PostgreSQL, but not from the lock server, and buyers keep coming to it.",
	},
	{
		name: "db-failover", applies: safe, bounds: bounds{resume: 10}, harms: true, run: (*trial).dbFailover,
		about: "During a hold, PostgreSQL's primary goes silent for good, and its synchronous standby is promoted.",
	},
	{
		name: "db-failover-lagging", applies: safe, losesOrders: true, bounds: bounds{resume: 10}, harms: true, run: (*trial).dbFailoverLagging,
		about: "A control that shows where the promises end: the primary dies, and a standby that lags is promoted. Orders that buyers were told of must be seen to be lost.",
	},
	{
		name: "chaos", applies: safe, bounds: bounds{resume: 10, outage: 4}, harms: true,
		about: "Three instances, on strategies drawn by the seed, serve every kind of request while random faults overlap. Answers, feed and books must tell one story.",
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
