// Package scenario has the table of scenarios. Each is a value that gives its own cases, their expected verdicts,
// and the workload and faults of a run. No code asks for a scenario's name.
package scenario

import (
	"context"
	"fmt"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/workload"
)

// A Scenario is a row of the table.
type Scenario struct {
	Name, About string
	// Title is the heading for the scenario's runs while they are in progress. Scenarios without a title are shown
	// together.
	Title string
	// Column and Cause are as in lab.Description.
	Column lab.Column
	Cause  string
	// Needs says which strategies the scenario applies to.
	Needs Need
	// TakesWorkload says that the user chooses the traffic.
	TakesWorkload bool
	// Flags lists the flags that only this scenario uses.
	Flags []string
	// Replicated says how the scenario deploys each lock server that is not the usual single server.
	Replicated map[cluster.Server]string

	// jobs lists the runs. If jobs is nil, each strategy has one run for each repeat, or several if breaks is set.
	jobs func(Scenario, Choices) []Job
	// details returns a sentence to follow About, which describes the user's choices.
	details func(Choices, []Job) string
	// prepare starts the servers and instances of a run, and says what is to happen to them.
	prepare func(*trial, context.Context) (script, error)

	// shape and batchMax, if set, override the default shape and batch size.
	shape    workload.Shape
	batchMax int
	// faultless says that no process or link fails. The fencing check must then refuse nothing, and throughput must be
	// sustained.
	faultless bool
	// breaks says whether a lease must oversell with fencing off. If it is nil, a fault runs with fencing on only.
	breaks func(s cluster.Strategy, renew bool) bool
	// triesWithoutWatchdog adds runs with LOCK_RENEW=false.
	triesWithoutWatchdog bool
	// losesOrders marks a fault that the invariants do not cover. Its runs are expected to fail.
	losesOrders bool
	bounds      bounds
	// testedInvariant is the invariant that the scenario exists to test, if it has one.
	testedInvariant check.Invariant
	// restarts says that a lock server must come back before a lease runs out.
	restarts bool
	// harms says that the fault affects a server or its network. Such a scenario is skipped on the user's own servers.
	harms bool
}

// A Need is a condition that a strategy must meet, with a description of the condition.
type Need struct {
	Words string
	MetBy func(cluster.Strategy) bool
}

var (
	anyStrategy = Need{"a strategy", func(cluster.Strategy) bool { return true }}
	safe        = Need{"a safe strategy", cluster.Strategy.IsSafe}
	lease       = Need{"a lease", cluster.Strategy.IsLease}
	lockServer  = Need{"a lock server", cluster.Strategy.HasLockServer}
	majority    = Need{"Redlock's five servers", func(s cluster.Strategy) bool { return s.Server == cluster.Redlock }}
)

// These functions are the values of Scenario.breaks.
func always(cluster.Strategy, bool) bool                  { return true }
func never(cluster.Strategy, bool) bool                   { return false }
func withoutWatchdog(_ cluster.Strategy, renew bool) bool { return !renew }
func onOneRedis(s cluster.Strategy, _ bool) bool          { return s.Server == cluster.Redis }

// Table lists the scenarios, with their expected verdicts. With fencing on, every safe strategy must pass
// in each scenario that does not set losesOrders.
var Table = []Scenario{
	{
		Name:          "sale",
		Title:         "Flash sale",
		Column:        lab.SaleColumn,
		Needs:         anyStrategy,
		About:         "More buyers than a product has units.",
		TakesWorkload: true,
		Flags:         []string{"stock", "buyers"},
		faultless:     true,
		jobs:          saleJobs,
		details:       saleDetails,
		prepare:       (*trial).sale,
	},
	{
		Name:          "throughput",
		Title:         "Throughput",
		Column:        lab.ThroughputColumn,
		Needs:         anyStrategy,
		About:         "Ample stock, to measure speed.",
		TakesWorkload: true,
		faultless:     true,
		jobs:          throughputJobs,
		details:       throughputDetails,
		prepare:       (*trial).throughput,
	},
	Pause,
	{
		Name:  "slow",
		Needs: safe,
		About: "The holder's work outlasts its lease, with the watchdog on and off.",
		Cause: "It works for longer than its lease lasts. " +
			"With the watchdog off nothing renews the lease, so it runs out.",
		breaks:               withoutWatchdog,
		triesWithoutWatchdog: true,
		prepare:              atHolder((*trial).slowWork),
	},
	{
		Name:    "crash",
		Needs:   safe,
		About:   "The holder gets kill -9 between its read and its write.",
		breaks:  never,
		prepare: atHolder((*trial).killHolder),
	},
	{
		Name:    "partition",
		Needs:   lockServer,
		About:   "The holder is cut off from the lock server while it works, but not from PostgreSQL.",
		Cause:   "It is cut off from the lock server. It cannot renew its lease, so the lease runs out.",
		breaks:  always,
		bounds:  bounds{outage: 5},
		harms:   true,
		prepare: atHolder((*trial).cutOffLockServer),
	},
	{
		Name:  "failover",
		Needs: lockServer,
		About: "While the lock is held, part of a replicated lock server is killed; each run says which. " +
			"Where the lock survives, the next sale waits for its holder.",
		Cause: "The lock server fails over, and the lease does not survive that.",
		Replicated: map[cluster.Server]string{
			cluster.Redis:     "Redis has a replica and a Sentinel",
			cluster.Etcd:      "etcd has three members",
			cluster.ZooKeeper: "ZooKeeper has three members",
		},
		breaks:   onOneRedis,
		restarts: true,
		harms:    true,
		prepare:  atHolder((*trial).failOverLockServer),
	},
	{
		Name:    "clock",
		Needs:   majority,
		About:   "Simulated: the holder's keys expire early on three of Redlock's five servers, as after a clock jump.",
		Cause:   "Its lease runs out early on a majority of the servers, as after a jump of their clocks.",
		breaks:  always,
		harms:   true,
		prepare: atHolder((*trial).jumpClocks),
	},
	{
		Name:     "wipe",
		Needs:    lease,
		About:    "While the lock is held, the lock server comes back empty, so fencing tokens go backwards.",
		Cause:    "The lock server comes back empty, and knows nothing of the lease.",
		breaks:   always,
		restarts: true,
		harms:    true,
		prepare:  atHolder((*trial).wipeLockServer),
	},
	{
		Name:    "db-crash",
		Needs:   safe,
		About:   "The reply to a commit is lost, then PostgreSQL gets kill -9 in mid-sale and restarts.",
		breaks:  never,
		harms:   true,
		prepare: atHolder((*trial).loseCommitAndCrash),
	},
	{
		Name:    "switch",
		Needs:   safe,
		About:   "A rolling restart onto another strategy under load, so that two locks guard one product for a while.",
		Cause:   "In the middle of the switch the instances take different locks, so this lock keeps nobody out.",
		breaks:  always,
		prepare: (*trial).rollingSwitch,
	},
	{
		Name:  "stuck",
		Needs: safe,
		About: "Another session locks one product's row. Many different carts wait for it, while other buyers " +
			"want only what else is in those carts, or another product altogether.",
		shape:           stuckShape,
		bounds:          bounds{othersLatency: 0.5},
		testedInvariant: check.KeepsSelling,
		prepare:         (*trial).stuck,
	},
	{
		Name:  "overload",
		Needs: safe,
		About: "After a calm start, far more buyers come than can be served, for 7.5 s: a lock for each order, " +
			"20 ms of work in each, and LOCK_WAIT=2s.",
		faultless:       true,
		batchMax:        1,
		testedInvariant: check.KeepsSelling,
		prepare:         (*trial).overload,
	},
	{
		Name:  "db-partition",
		Needs: safe,
		About: "The holder is silently cut off from PostgreSQL, but not from the lock server, " +
			"and buyers keep coming to it.",
		Cause:   "It is cut off from PostgreSQL, so its write is delayed, and its lease ends.",
		bounds:  bounds{outage: 5},
		harms:   true,
		prepare: atHolder((*trial).cutOffDatabase),
	},
	{
		Name:  "db-failover",
		Needs: safe,
		About: "While the lock is held, PostgreSQL's primary goes silent for good, " +
			"and its synchronous standby is promoted.",
		bounds:  bounds{resume: 10},
		harms:   true,
		prepare: atHolder((*trial).failOverDatabase),
	},
	{
		Name:  "db-failover-lagging",
		Needs: safe,
		About: "A control that shows where the invariants end: the primary dies, and a standby that lags is " +
			"promoted. Orders that buyers were told of must be seen to be lost.",
		losesOrders: true,
		bounds:      bounds{resume: 10},
		harms:       true,
		prepare:     (*trial).promoteLaggingStandby,
	},
	Chaos,
}

// Pause is the scenario that freezes the lock holder. The dashboard uses its Cause to explain a freeze.
var Pause = Scenario{
	Name:   "pause",
	Title:  "Frozen holder",
	Column: lab.FrozenColumn,
	Needs:  safe,
	About: fmt.Sprintf("The holder of the lock is frozen (SIGSTOP) between its read and its write, "+
		"until the other instances have sold %d units.", BuyersWhileFrozen),
	Cause:   "It is frozen before it can write. A frozen process renews nothing, so its lease runs out.",
	breaks:  always,
	bounds:  bounds{outage: 5},
	prepare: (*trial).pause,
}

// Chaos is the scenario that a soak repeats.
var Chaos = Scenario{
	Name:  "chaos",
	Needs: safe,
	About: "Three instances, on strategies drawn by the seed, serve every kind of request while random faults " +
		"overlap. Answers, events and ledger must agree.",
	bounds:  bounds{resume: 10, outage: 4},
	harms:   true,
	jobs:    chaosJobs,
	prepare: (*trial).prepareChaos,
}

// Names lists the scenarios.
func Names() (names []string) {
	for _, s := range Table {
		names = append(names, s.Name)
	}
	return names
}

// Describe returns the description of the scenario that is stored with the results.
func (s Scenario) Describe(choices Choices, jobs []Job) lab.Description {
	about := s.About
	if s.details != nil {
		about += " " + s.details(choices, jobs)
	}
	bounds := s.describeBounds(s.TTL(choices.LockTTL))
	return lab.Description{Name: s.Name, About: about, Column: s.Column, Cause: s.Cause, Bounds: bounds}
}
