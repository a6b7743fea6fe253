// Package scenario defines the scenarios of `shop demo`. Each scenario is a value in Table, which determines its runs,
// their expected verdicts, and their workload and faults. No code in this package branches on the name of a scenario.
//
// Choices.Plan turns the user's options into Jobs, one for each run. Runner.Run executes a Job: it starts the
// instances, passes the scenario's workload and faults to lab.Run, and has lab.Judge give the verdict.
//
// Many faults must be injected between a lock holder's read and its write. The lab can make an instance wait at that
// point, which is called the barrier.
package scenario

import (
	"context"
	"fmt"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/check"
	"shop/loadtest/internal/lab"
	"shop/loadtest/internal/workload"
)

// A Scenario is a load and a fault, with the verdicts that are expected of each strategy.
type Scenario struct {
	Name, About string
	// Title is the heading for the scenario's runs while they are in progress. Scenarios without a title are shown
	// together.
	Title string
	// Column and Cause are as in lab.Description.
	Column lab.Column
	Cause  string
	// Needs says which strategies the scenario applies to.
	Needs Requirement
	// TakesWorkload says that the user chooses the traffic.
	TakesWorkload bool
	// Flags lists the flags that only this scenario uses.
	Flags []string
	// Deployments has a phrase for each lock server that this scenario replicates, for the report's description of the
	// set-up.
	Deployments map[cluster.Server]string

	// listJobs lists the runs. If it is nil, each strategy has one run for each repeat, or several if oversellsUnfenced
	// is set.
	listJobs func(Scenario, Choices) []Job
	// describeChoices, if set, describes the user's choices in sentences that follow About.
	describeChoices func(Choices, []Job) string
	// prepare starts the servers and instances of a run, and returns its workload and faults.
	prepare func(*trial, context.Context) (preparedRun, error)

	// shape and batchMax, if set, override the default shape and batch size.
	shape    workload.Shape
	batchMax int
	// isFaultless says that the scenario only sends buyers, and injects no fault. The fencing check must then refuse
	// nothing, and throughput must be sustained. The overload scenario is faultless too, although it records the
	// period of overload in History.Fault.
	isFaultless bool
	// oversellsUnfenced reports whether a lease strategy is expected to oversell with fencing off. The argument renew
	// is the value of LOCK_RENEW. If the function is nil, the fault runs with fencing on only.
	oversellsUnfenced func(s cluster.Strategy, renew bool) bool
	// alsoRunsWithoutWatchdog adds runs with LOCK_RENEW=false.
	alsoRunsWithoutWatchdog bool
	// losesOrders marks a fault that the invariants do not cover. Its runs are expected to fail.
	losesOrders bool
	// bounds limits how long the fault may stop or delay sales.
	bounds boundsInTTLs
	// testedInvariant is the invariant that the scenario exists to test, if it has one.
	testedInvariant check.Invariant
	// restartsLockServer says that a lock server must restart or fail over before a lease expires.
	restartsLockServer bool
	// disruptsServers says that the fault affects a server or its network. Such a scenario is skipped on the user's own
	// servers.
	disruptsServers bool
}

// A Requirement is a condition that a strategy must meet for a scenario to apply to it.
type Requirement struct {
	// Description completes the sentence "The scenario needs ...".
	Description string
	IsMetBy     func(cluster.Strategy) bool
}

var (
	anyStrategy        = Requirement{"a strategy", func(cluster.Strategy) bool { return true }}
	safeStrategy       = Requirement{"a safe strategy", cluster.Strategy.IsSafe}
	leaseStrategy      = Requirement{"a lease", cluster.Strategy.IsLease}
	lockServerStrategy = Requirement{"a lock server", cluster.Strategy.HasLockServer}
	redlockStrategy    = Requirement{"Redlock's five servers", usesRedlock}
)

func usesRedlock(s cluster.Strategy) bool { return s.Server == cluster.Redlock }

// These functions are the values of Scenario.oversellsUnfenced.
func alwaysOversells(cluster.Strategy, bool) bool                  { return true }
func neverOversells(cluster.Strategy, bool) bool                   { return false }
func oversellsWithoutWatchdog(_ cluster.Strategy, renew bool) bool { return !renew }
func oversellsWithSentinel(s cluster.Strategy, _ bool) bool        { return s.Server == cluster.Redis }

// Table lists the scenarios, with their expected verdicts. With fencing on, every safe strategy must pass
// in each scenario that does not set losesOrders.
var Table = []Scenario{
	{
		Name:            "sale",
		Title:           "Flash sale",
		Column:          lab.SaleColumn,
		Needs:           anyStrategy,
		About:           "There are more buyers than a product has units.",
		TakesWorkload:   true,
		Flags:           []string{"stock", "buyers"},
		isFaultless:     true,
		listJobs:        saleJobs,
		describeChoices: saleDetails,
		prepare:         (*trial).prepareSale,
	},
	{
		Name:            "throughput",
		Title:           "Throughput",
		Column:          lab.ThroughputColumn,
		Needs:           anyStrategy,
		About:           "Speed is measured with stock that never runs out.",
		TakesWorkload:   true,
		isFaultless:     true,
		listJobs:        throughputJobs,
		describeChoices: throughputDetails,
		prepare:         (*trial).prepareThroughput,
	},
	Pause,
	{
		Name:  "slow",
		Needs: safeStrategy,
		About: "The holder works for longer than LOCK_TTL. This is run with the watchdog on and off.",
		Cause: "It works for longer than its lease lasts. " +
			"With the watchdog off nothing renews the lease, so the lease expires.",
		oversellsUnfenced:       oversellsWithoutWatchdog,
		alsoRunsWithoutWatchdog: true,
		prepare:                 atHolder((*trial).slowWork),
	},
	{
		Name:              "crash",
		Needs:             safeStrategy,
		About:             "The holder gets kill -9 between its read and its write.",
		oversellsUnfenced: neverOversells,
		prepare:           atHolder((*trial).killHolder),
	},
	{
		Name:              "partition",
		Needs:             lockServerStrategy,
		About:             "The holder is cut off from the lock server while it works, but not from PostgreSQL.",
		Cause:             "It is cut off from the lock server. It cannot renew its lease, so the lease expires.",
		oversellsUnfenced: alwaysOversells,
		bounds:            boundsInTTLs{outage: 5},
		disruptsServers:   true,
		prepare:           atHolder((*trial).cutOffLockServer),
	},
	{
		Name:  "failover",
		Needs: lockServerStrategy,
		About: "While the lock is held, part of a replicated lock server is killed. Each run says which part. " +
			"If the lock survives, the next sale waits until the holder releases it.",
		Cause: "The lock server fails over, and the lease does not survive that.",
		Deployments: map[cluster.Server]string{
			cluster.Redis:     "Redis has a replica and a Sentinel",
			cluster.Etcd:      "etcd has three members",
			cluster.ZooKeeper: "ZooKeeper has three members",
		},
		oversellsUnfenced:  oversellsWithSentinel,
		restartsLockServer: true,
		disruptsServers:    true,
		prepare:            atHolder((*trial).failOverLockServer),
	},
	{
		Name:  "clock",
		Needs: redlockStrategy,
		About: "A clock jump is simulated: the holder's Redis keys expire early " +
			"on three of Redlock's five servers.",
		Cause:             "Its lease expires early on a majority of the servers, as after a jump of their clocks.",
		oversellsUnfenced: alwaysOversells,
		disruptsServers:   true,
		prepare:           atHolder((*trial).jumpClocks),
	},
	{
		Name:  "wipe",
		Needs: leaseStrategy,
		About: "While the lock is held, the lock server restarts without its data, " +
			"so fencing tokens go backwards.",
		Cause:              "The lock server restarts without its data, so the lease is lost.",
		oversellsUnfenced:  alwaysOversells,
		restartsLockServer: true,
		disruptsServers:    true,
		prepare:            atHolder((*trial).wipeLockServer),
	},
	{
		Name:              "db-crash",
		Needs:             safeStrategy,
		About:             "The reply to a commit is lost. PostgreSQL then gets kill -9 during the sale, and restarts.",
		oversellsUnfenced: neverOversells,
		disruptsServers:   true,
		prepare:           atHolder((*trial).loseCommitAndCrash),
	},
	{
		Name:  "switch",
		Needs: safeStrategy,
		About: "The instances are restarted one by one onto another strategy, under load. " +
			"For a while, two different locks guard the same product.",
		Cause:             "During the switch the instances take different locks, so neither excludes the other.",
		oversellsUnfenced: alwaysOversells,
		prepare:           (*trial).prepareSwitch,
	},
	{
		Name:  "stuck",
		Needs: safeStrategy,
		About: "Another session locks one product's row. Many different carts include that product, and must wait. " +
			"Other buyers order only another product from those carts, or an unrelated product, and must not wait.",
		shape:           stuckShape,
		bounds:          boundsInTTLs{othersLatency: 0.5},
		testedInvariant: check.KeepsSelling,
		prepare:         (*trial).prepareStuck,
	},
	{
		Name:  "overload",
		Needs: safeStrategy,
		About: "After a light load, far more buyers arrive than can be served, for 7.5 s. " +
			"The instances run unbatched, with 20 ms of work for each order and LOCK_WAIT=2s.",
		isFaultless:     true,
		batchMax:        1,
		testedInvariant: check.KeepsSelling,
		prepare:         (*trial).prepareOverload,
	},
	{
		Name:  "db-partition",
		Needs: safeStrategy,
		About: "The holder is silently cut off from PostgreSQL, but not from the lock server, " +
			"and it keeps receiving orders.",
		Cause:           "It is cut off from PostgreSQL, so its write is delayed, and its lease expires.",
		bounds:          boundsInTTLs{outage: 5},
		disruptsServers: true,
		prepare:         atHolder((*trial).cutOffDatabase),
	},
	{
		Name:  "db-failover",
		Needs: safeStrategy,
		About: "While the lock is held, PostgreSQL's primary stops responding permanently, " +
			"and its synchronous standby is promoted.",
		bounds:          boundsInTTLs{resume: 10},
		disruptsServers: true,
		prepare:         atHolder((*trial).failOverDatabase),
	},
	{
		Name:  "db-failover-lagging",
		Needs: safeStrategy,
		About: "PostgreSQL's primary is killed, and a lagging standby is promoted. The invariants do not cover " +
			"this fault, so the run is expected to fail by losing acknowledged orders.",
		losesOrders:     true,
		bounds:          boundsInTTLs{resume: 10},
		disruptsServers: true,
		prepare:         (*trial).prepareLaggingFailover,
	},
	Chaos,
}

// Pause is the scenario that freezes the lock holder. The dashboard uses its Cause to explain a freeze.
var Pause = Scenario{
	Name:   "pause",
	Title:  "Frozen holder",
	Column: lab.FrozenColumn,
	Needs:  safeStrategy,
	About: fmt.Sprintf("The holder of the lock is frozen (SIGSTOP) between its read and its write, "+
		"until the other instances have sold %d units.", BuyersWhileFrozen),
	Cause:             "It is frozen before it can write. A frozen process renews nothing, so its lease runs out.",
	oversellsUnfenced: alwaysOversells,
	bounds:            boundsInTTLs{outage: 5},
	prepare:           (*trial).preparePause,
}

// Chaos is the scenario that `shop soak` repeats.
var Chaos = Scenario{
	Name:  "chaos",
	Needs: safeStrategy,
	About: "Three instances serve every kind of request while random faults overlap. The seed determines their " +
		"strategies. The responses, the events and the ledger must agree.",
	bounds:          boundsInTTLs{resume: 10, outage: 4},
	disruptsServers: true,
	listJobs:        chaosJobs,
	prepare:         (*trial).prepareChaos,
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
	if s.describeChoices != nil {
		about += " " + s.describeChoices(choices, jobs)
	}
	bounds := s.describeBounds(s.TTL(choices.LockTTL))
	return lab.Description{Name: s.Name, About: about, Column: s.Column, Cause: s.Cause, Bounds: bounds}
}
