package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack"
)

// The baselines.
const (
	update      = "conditional-update"
	forUpdate   = "select-for-update"
	redsyncOne  = "redsync"
	redsyncFive = "redsync-5"
	etcdMutex   = "etcd-mutex"
	zkLock      = "zk-lock"
	script      = "redis-script"
	ceiling     = "gin"
)

var (
	baselines = []string{update, forUpdate, redsyncOne, redsyncFive, etcdMutex, zkLock, script, ceiling}
	// readers are the entrants that serve reads. A read takes no lock, so two strategies stand for all.
	readers = []string{"redis", "atomic", update}
)

// These are the safe strategies of the binary under test. readStrategies sets them before anything is planned.
var (
	known                            cluster.Strategies
	strategies, leases, besideUpdate []string
)

func readStrategies(shop string) (err error) {
	known, err = cluster.ReadStrategies(context.Background(), shop)
	strategies, leases = known.Where(cluster.Strategy.IsSafe).Names(), known.Where(cluster.Strategy.IsLease).Names()
	besideUpdate = append(slices.Clone(strategies), update)
	return err
}

const (
	ample         = 1_000_000_000
	usualInFlight = 256
	crowdInFlight = 10 * usualInFlight
)

// An action is what one buyer does.
type action int

const (
	reserving action = iota
	// checkingOut is reserving, and then confirming the order.
	checkingOut
	// reading is asking for the most popular product.
	reading
)

// A contest is what entrants compete in: a shape of traffic, and the conditions under which it is sent.
// Its zero fields mean reservations, 2 instances, 256 requests in flight and ample stock. Flags and figures call it a workload.
type contest struct {
	name     string
	shape    workload.Shape
	entrants []string
	settings stack.Settings
	action   action

	instances, inFlight int
	// mixed has half the buyers ask for the hot product alone. They are measured apart from the rest.
	mixed bool
	// pinned gives each instance a share of the buyers, so that a starved one shows.
	pinned bool
	// stock, if set, is so small that the refusals are measured.
	stock int64
	// delay is added to every round trip to PostgreSQL and Redis.
	delay time.Duration
	// followed has a reader follow the feed of events.
	followed bool
	// grouped puts all products in one limit group.
	grouped bool
	// compared also runs the strategies of the other build, which --baseline names.
	compared bool
	// pools are the connections to try for each instance of the conditional UPDATE. Its best counts. Other baselines have 2.
	pools []int
	// length, if set, replaces the measured time, and the contest runs once.
	length time.Duration
	// extra runs only if --only names it.
	extra bool
}

var (
	delays       = []time.Duration{time.Millisecond, 5 * time.Millisecond}
	delayBatches = []int{1, 16, 512}
)

func delayed(delay time.Duration, batch int) string {
	return fmt.Sprintf("delay-%s-batch-%d", delay, batch)
}

// on names a condition on a shape: "crowd-store", or just "crowd" on the hot product.
func on(condition string, shape workload.Shape) string {
	if shape == workload.Hot {
		return condition
	}
	return condition + "-" + shape.Name
}

// otherBuildOf names the other build's trials of a workload, after the flag that asks for them.
func otherBuildOf(name string) string { return "baseline-" + name }

func checkoutOn(shape workload.Shape) string { return "checkout-" + shape.Name }

// heats groups the contests whose figures are set against each other, so that they run close in time.
func heats() (all [][]contest) {
	for _, shape := range workload.Shapes {
		all = append(all, contestsOn(shape))
	}
	all = append(all,
		[]contest{{name: checkoutOn(workload.Hot), shape: workload.Hot, entrants: besideUpdate, action: checkingOut, pools: []int{1, 2, 4, 8}}},
		[]contest{{name: checkoutOn(workload.Store), shape: workload.Store, entrants: besideUpdate, action: checkingOut, pools: []int{2, 4, 8, 16, 32}}},
		[]contest{
			{name: "read", shape: workload.Hot, entrants: readers, action: reading, pools: []int{2, 4, 8, 16, 32}},
			{name: "read-x10", shape: workload.Hot, entrants: readers, action: reading, inFlight: crowdInFlight, pools: []int{4, 16}},
		})
	all = append(all, []contest{{name: "lone", shape: workload.Hot, entrants: besideUpdate, inFlight: 1, compared: true, pools: []int{2}}})
	for _, delay := range delays {
		for _, batch := range delayBatches {
			e := contest{name: delayed(delay, batch), shape: workload.Hot, entrants: []string{"redis", "pg-row"}, delay: delay, pools: []int{8}, extra: true}
			if e.settings = (stack.Settings{"BATCH_MAX": fmt.Sprint(batch)}); batch == 1 {
				e.entrants = append(e.entrants, update)
			}
			all = append(all, []contest{e})
		}
	}
	return append(all, []contest{{name: "memory", shape: workload.Hot, entrants: []string{"redis"}, inFlight: crowdInFlight, length: 5 * time.Minute, extra: true}})
}

func contestsOn(shape workload.Shape) []contest {
	plain := contest{name: shape.Name, shape: shape, entrants: besideUpdate, compared: true, pools: []int{2, 4, 8, 16, 32}}
	if shape == workload.Hot || shape == workload.Carts { // on one row, many connections only wait for each other
		plain.pools = []int{1, 2, 4, 8}
	}
	if shape == workload.Hot {
		plain.entrants = slices.Concat(strategies, baselines)
	}
	contests := []contest{
		plain,
		{name: on("feed", shape), shape: shape, entrants: strategies, followed: true},
		{name: on("crowd", shape), shape: shape, entrants: strategies, inFlight: crowdInFlight},
		{name: on("eight", shape), shape: shape, entrants: strategies, instances: 8, pinned: true},
	}
	unfenced := contest{name: on("unfenced", shape), shape: shape, entrants: leases, settings: stack.Settings{"FENCING": "false", "ALLOW_OVERSELL": "true"}}
	unfenced.extra = shape != workload.Hot
	switch contests = slices.Insert(contests, 1, unfenced); shape {
	case workload.Hot:
		sizes := workload.Spread
		sizes.Products = 12
		return append(contests,
			contest{name: "group", shape: sizes, entrants: strategies, grouped: true},
			contest{
				name: "unbatched", shape: shape, entrants: slices.AppendSeq(slices.Clone(strategies), maps.Values(sameLock)),
				settings: stack.Settings{"BATCH_MAX": "1"}, compared: true, pools: plain.pools,
			},
			contest{name: "sold-out", shape: shape, entrants: strategies, stock: 100, extra: true})
	case workload.Carts:
		return append(contests, contest{name: "mixed", shape: shape, entrants: besideUpdate, mixed: true, pools: []int{2, 4}, extra: true})
	}
	return contests
}
