package main

import (
	"fmt"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack"
)

const (
	ampleStock    = 1_000_000_000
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

// A benchmark is one workload: a shape of traffic, and the conditions under which it is sent.
// Its zero fields mean reservations, 2 instances, 256 requests in flight and ample stock.
type benchmark struct {
	name     string
	shape    workload.Shape
	subjects []subject
	settings stack.Settings
	action   action

	instances, inFlight int
	// mixed has half the buyers ask for the hot product alone. They are measured apart from the rest.
	mixed bool
	// pinned gives each instance its own share of the buyers, so that a starved instance shows in the figures.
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
	// pools are the pool sizes for a baseline that tries several. The fastest counts. Other baselines use 2.
	pools []int
	// length, if set, replaces the measured time, and the benchmark runs once.
	length time.Duration
	// extra says that the benchmark runs only if --only names it.
	extra bool
}

var (
	delays       = []time.Duration{time.Millisecond, 5 * time.Millisecond}
	delayBatches = []int{1, 16, 512}
)

func delayed(delay time.Duration, batch int) string {
	return fmt.Sprintf("delay-%s-batch-%d", delay, batch)
}

// nameOnShape names a condition on a shape: "crowd-store", or just "crowd" on the hot product.
func nameOnShape(condition string, shape workload.Shape) string {
	if shape == workload.Hot {
		return condition
	}
	return condition + "-" + shape.Name
}

// otherBuildOf names the other build's trials of a workload, after the flag that asks for them.
func otherBuildOf(name string) string { return "baseline-" + name }

func checkoutOn(shape workload.Shape) string { return "checkout-" + shape.Name }

// benchmarkGroups lists all benchmarks. Those whose figures are compared share a group, so they run close in time.
func benchmarkGroups() (all [][]benchmark) {
	hot := workload.Hot
	usual := withReference(strategies)
	for _, shape := range workload.Shapes {
		all = append(all, benchmarksOn(shape))
	}
	for _, shape := range []workload.Shape{hot, workload.Store} {
		all = append(all, []benchmark{
			{
				name: checkoutOn(shape), shape: shape, subjects: usual, action: checkingOut,
				compared: true, pools: poolsOn(shape),
			},
		})
	}

	// A read takes no lock, so two strategies stand for all.
	readers := withReference(oneOfEach(cluster.Lease, cluster.Conditional))
	all = append(all, []benchmark{
		{name: "read", shape: hot, subjects: readers, action: reading, pools: []int{2, 4, 8, 16, 32}},
		{
			name: "read-x10", shape: hot, subjects: readers, action: reading,
			inFlight: crowdInFlight, pools: []int{4, 16},
		},
	})
	all = append(all, []benchmark{
		{name: "lone", shape: hot, subjects: usual, inFlight: 1, compared: true, pools: []int{2}},
	})

	for _, delay := range delays {
		for _, batch := range delayBatches {
			subjects := oneOfEach(cluster.Lease, cluster.Transaction)
			if batch == 1 {
				subjects = withReference(subjects)
			}
			all = append(all, []benchmark{{
				name: delayed(delay, batch), shape: hot, subjects: subjects, delay: delay,
				settings: stack.Settings{"BATCH_MAX": fmt.Sprint(batch)}, pools: []int{8}, extra: true,
			}})
		}
	}
	return append(all, []benchmark{{
		name: "memory", shape: hot, subjects: oneOfEach(cluster.Lease),
		inFlight: crowdInFlight, length: 5 * time.Minute, extra: true,
	}})
}

// poolsOn has smaller pools where every order wants one row, since many connections then only wait for each other.
func poolsOn(shape workload.Shape) []int {
	if shape == workload.Hot || shape == workload.Carts {
		return []int{1, 2, 4, 8}
	}
	return []int{2, 4, 8, 16, 32}
}

func benchmarksOn(shape workload.Shape) []benchmark {
	subjects := withReference(strategies)
	if shape == workload.Hot {
		subjects = allSubjects()
	}
	all := []benchmark{
		{name: shape.Name, shape: shape, subjects: subjects, compared: true, pools: poolsOn(shape)},
		{
			name: nameOnShape("unfenced", shape), shape: shape, subjects: leases(),
			settings: stack.Settings{"FENCING": "false", "ALLOW_OVERSELL": "true"}, extra: shape != workload.Hot,
		},
		{name: nameOnShape("feed", shape), shape: shape, subjects: strategies, followed: true},
		{name: nameOnShape("crowd", shape), shape: shape, subjects: strategies, inFlight: crowdInFlight},
		{name: nameOnShape("eight", shape), shape: shape, subjects: strategies, instances: 8, pinned: true},
	}
	switch shape {
	case workload.Hot:
		sizes := workload.Spread
		sizes.Products = 12
		return append(all,
			benchmark{name: "group", shape: sizes, subjects: strategies, grouped: true},
			benchmark{
				name: "unbatched", shape: shape, subjects: withSameLocks(),
				settings: stack.Settings{"BATCH_MAX": "1"}, compared: true, pools: poolsOn(shape),
			},
			benchmark{name: "sold-out", shape: shape, subjects: strategies, stock: 100, extra: true})
	case workload.Carts:
		return append(all,
			benchmark{name: "mixed", shape: shape, subjects: subjects, mixed: true, pools: []int{2, 4}, extra: true})
	}
	return all
}
