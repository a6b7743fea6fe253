package main

import (
	"fmt"
	"time"

	"shop/loadtest/cluster"
	"shop/loadtest/internal/workload"
	"shop/loadtest/stack"
)

const (
	// ampleStock is more units than any trial can sell.
	ampleStock      = 1_000_000_000
	defaultInFlight = 256
	crowdInFlight   = 10 * defaultInFlight
)

// An action is what one buyer does.
type action int

const (
	reserving action = iota
	// checkingOut is reserving, and then confirming the order.
	checkingOut
	// reading is a GET request for the most popular product.
	reading
)

// A benchmark is one workload: a shape of traffic, and the conditions under which it is sent. By default, buyers make
// reservations on 2 instances, with 256 requests in flight and ample stock.
type benchmark struct {
	name     string
	shape    workload.Shape
	subjects []subject
	settings stack.Settings
	action   action

	instances, inFlight int
	// mixesSinglesAndCarts makes half the buyers order only the hot product. They are measured separately from the
	// buyers of carts.
	mixesSinglesAndCarts bool
	// pinsBuyers gives each instance its own share of the buyers, so that the figures show if an instance rarely gets
	// the lock.
	pinsBuyers bool
	// stock, if set, replaces ampleStock. The product then sells out, and refusals are measured instead of orders.
	stock int64
	// delay is added to every round trip to PostgreSQL and the lock servers.
	delay time.Duration
	// followsFeed adds a reader that follows the feed of events.
	followsFeed bool
	// usesLimitGroup puts all products in one limit group.
	usesLimitGroup bool
	// comparesBuilds also runs the strategies of the other build, which --baseline names.
	comparesBuilds bool
	// poolSizes are the pool sizes to try for a baseline whose speed depends on its pool size. The fastest is reported.
	// Other baselines use a pool of 2 connections.
	poolSizes []int
	// duration, if set, overrides --length and limits the benchmark to one round.
	duration time.Duration
	// runsOnlyIfNamed is true if the benchmark runs only when --only selects it.
	runsOnlyIfNamed bool
}

// The delay benchmarks combine each of these network delays with each of these values of BATCH_MAX.
var (
	delays          = []time.Duration{time.Millisecond, 5 * time.Millisecond}
	delayBatchSizes = []int{1, 16, 512}
)

func delayBenchmarkName(delay time.Duration, batch int) string {
	return fmt.Sprintf("delay-%s-batch-%d", delay, batch)
}

// variantName returns the name of a variant of a shape's benchmark, such as "crowd-store". The shape "hot" is left
// out, as in "crowd".
func variantName(variant string, shape workload.Shape) string {
	if shape == workload.Hot {
		return variant
	}
	return variant + "-" + shape.Name
}

// otherBuildName returns the name under which the other build's results on a workload are stored. The prefix is the
// name of the flag --baseline.
func otherBuildName(name string) string { return "baseline-" + name }

func checkoutName(shape workload.Shape) string { return "checkout-" + shape.Name }

// benchmarkGroups lists all benchmarks. Those whose figures are compared share a group, so they run close in time.
func benchmarkGroups() (all [][]benchmark) {
	hot := workload.Hot
	strategiesAndReference := withReference(strategies)
	for _, shape := range workload.Shapes {
		all = append(all, benchmarksOn(shape))
	}
	for _, shape := range []workload.Shape{hot, workload.Store} {
		all = append(all, []benchmark{
			{
				name: checkoutName(shape), shape: shape, subjects: strategiesAndReference, action: checkingOut,
				comparesBuilds: true, poolSizes: poolSizesFor(shape),
			},
		})
	}

	// A read takes no lock, so two strategies are enough.
	readSubjects := withReference(firstStrategyOfEach(cluster.Lease, cluster.Conditional))
	all = append(all, []benchmark{
		{name: "read", shape: hot, subjects: readSubjects, action: reading, poolSizes: []int{2, 4, 8, 16, 32}},
		{
			name: "read-x10", shape: hot, subjects: readSubjects, action: reading,
			inFlight: crowdInFlight, poolSizes: []int{4, 16},
		},
	})
	all = append(all, []benchmark{
		{
			name: "lone", shape: hot, subjects: strategiesAndReference, inFlight: 1,
			comparesBuilds: true, poolSizes: []int{2},
		},
	})

	for _, delay := range delays {
		for _, batch := range delayBatchSizes {
			subjects := firstStrategyOfEach(cluster.Lease, cluster.Transaction)
			if batch == 1 {
				subjects = withReference(subjects)
			}
			all = append(all, []benchmark{{
				name: delayBenchmarkName(delay, batch), shape: hot, subjects: subjects, delay: delay,
				settings: stack.Settings{"BATCH_MAX": fmt.Sprint(batch)}, poolSizes: []int{8}, runsOnlyIfNamed: true,
			}})
		}
	}
	return append(all, []benchmark{{
		name: "memory", shape: hot, subjects: firstStrategyOfEach(cluster.Lease),
		inFlight: crowdInFlight, duration: 5 * time.Minute, runsOnlyIfNamed: true,
	}})
}

// poolSizesFor returns the pool sizes to try on a shape. They are smaller if every order updates the same row, because
// additional connections would only wait for that row's lock.
func poolSizesFor(shape workload.Shape) []int {
	if shape == workload.Hot || shape == workload.Carts {
		return []int{1, 2, 4, 8}
	}
	return []int{2, 4, 8, 16, 32}
}

// benchmarksOn returns the group of benchmarks that are compared with the plain benchmark of a shape.
func benchmarksOn(shape workload.Shape) []benchmark {
	subjects := withReference(strategies)
	if shape == workload.Hot {
		subjects = allSubjects()
	}
	all := []benchmark{
		{name: shape.Name, shape: shape, subjects: subjects, comparesBuilds: true, poolSizes: poolSizesFor(shape)},
		{
			name: variantName("unfenced", shape), shape: shape, subjects: leaseStrategies(),
			settings:        stack.Settings{"FENCING": "false", "ALLOW_OVERSELL": "true"},
			runsOnlyIfNamed: shape != workload.Hot,
		},
		{name: variantName("feed", shape), shape: shape, subjects: strategies, followsFeed: true},
		{name: variantName("crowd", shape), shape: shape, subjects: strategies, inFlight: crowdInFlight},
		{name: variantName("eight", shape), shape: shape, subjects: strategies, instances: 8, pinsBuyers: true},
	}
	switch shape {
	case workload.Hot:
		twelveProducts := workload.Spread
		twelveProducts.Products = 12
		return append(all,
			benchmark{name: "group", shape: twelveProducts, subjects: strategies, usesLimitGroup: true},
			benchmark{
				name: "unbatched", shape: shape, subjects: strategiesAndSameLockBaselines(),
				settings: stack.Settings{"BATCH_MAX": "1"}, comparesBuilds: true, poolSizes: poolSizesFor(shape),
			},
			benchmark{name: "sold-out", shape: shape, subjects: strategies, stock: 100, runsOnlyIfNamed: true})
	case workload.Carts:
		return append(all,
			benchmark{
				name: "mixed", shape: shape, subjects: subjects, mixesSinglesAndCarts: true,
				poolSizes: []int{2, 4}, runsOnlyIfNamed: true,
			})
	}
	return all
}
