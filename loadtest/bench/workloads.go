package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"shop/internal/stack"
)

// The peers.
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
	peers         = []string{update, forUpdate, redsyncOne, redsyncFive, etcdMutex, zkLock, script, ceiling}
	strategies    = []string{"redis", "redis-fair", "redlock", "etcd", "zookeeper", "pg-lease", "pg-row", "pg-advisory", "atomic"}
	besideUpdate  = append(slices.Clone(strategies), update)
	hotProduct    = []string{"hot"}
	usualInFlight = 256
)

const (
	ample = 1_000_000_000
	// others is how many products stand beside the hot one.
	others = 1000
)

// A workload is one kind of load. Its zero fields mean 2 instances, and the usual buyers of one hot product with ample stock.
type workload struct {
	name     string
	entrants []string
	settings stack.Settings

	instances int
	// crowds buy at the same time, and are measured apart.
	crowds []crowd
	// pinned gives each instance a share of the buyers, so that a starved one shows.
	pinned bool
	// stock, if set, is so small that the refusals are measured.
	stock int64
	// delay is added to every round trip to PostgreSQL and Redis.
	delay time.Duration
	// peerPool is the connections of a peer's instance.
	peerPool int
	// length, if set, replaces the measured time, and the workload runs once.
	length time.Duration
}

type crowd struct {
	inFlight int
	cart     func(uint64) []string
}

func single(uint64) []string { return hotProduct }

func other(among int) string { return fmt.Sprint("other-", rand.N(among)) }

// The hot product sorts first, which is the worse order: it is held while the other is awaited.
func cart(uint64) []string { return []string{hotProduct[0], other(100)} }

func anyOther(uint64) []string { return []string{other(others)} }

var (
	delays       = []time.Duration{time.Millisecond, 5 * time.Millisecond}
	delayBatches = []int{1, 16, 512}
)

func delayed(delay time.Duration, batch int) string {
	return fmt.Sprintf("delay-%s-batch-%d", delay, batch)
}

func workloads() []workload {
	all := []workload{
		{name: "hot", entrants: slices.Concat(strategies, peers)},
		{name: "unbatched", entrants: strategies, settings: stack.Settings{"BATCH_MAX": "1"}},
		{name: "sold-out", entrants: strategies, stock: 100},
		{name: "eight", entrants: strategies, instances: 8, pinned: true},
		{name: "crowd", entrants: strategies, crowds: []crowd{{10 * usualInFlight, single}}},
		{name: "carts", entrants: besideUpdate, crowds: []crowd{{usualInFlight, cart}}},
		{name: "mixed", entrants: besideUpdate, crowds: []crowd{{usualInFlight / 2, single}, {usualInFlight / 2, cart}}},
		{name: "spread", entrants: besideUpdate, crowds: []crowd{{usualInFlight, anyOther}}, peerPool: 8},
		{name: "lone", entrants: besideUpdate, crowds: []crowd{{1, single}}},
	}
	for _, delay := range delays {
		for _, batch := range delayBatches {
			w := workload{name: delayed(delay, batch), entrants: []string{"redis", "pg-row"}, delay: delay, peerPool: 8}
			if w.settings = (stack.Settings{"BATCH_MAX": fmt.Sprint(batch)}); batch == 1 {
				w.entrants = append(w.entrants, update)
			}
			all = append(all, w)
		}
	}
	return append(all, workload{name: "memory", entrants: []string{"redis"}, crowds: []crowd{{10 * usualInFlight, single}}, length: 5 * time.Minute})
}
