package main

import (
	"context"
	"slices"

	"shop/loadtest/cluster"
)

// A subject is what a trial measures: a strategy of shop, or a baseline.
type subject struct {
	name string
	// kind and server say which lock the subject takes. Subjects that agree in both take the same lock.
	kind   cluster.Kind
	server cluster.Server
	// keepsLedger says that its orders are in PostgreSQL, where they can be judged.
	keepsLedger bool
	// triesPools says that the subject's speed depends on its pool size, so several sizes are tried.
	triesPools bool
	// repeated says that a full run measures it in every round, and not only in the first.
	repeated bool
	// routes serves a baseline. It is nil for a strategy, which the shop binary serves.
	routes routes
}

func (s subject) isBaseline() bool { return s.routes != nil }

// reference is the baseline that every figure is set against.
var reference = subject{
	name: "conditional-update", kind: cluster.Conditional, keepsLedger: true, triesPools: true, repeated: true,
	routes: sellingRoutes(func(_ *serveCmd, db tables) (seller, error) { return db.conditionalUpdate, nil }),
}

// baselines are what a user would write instead of shop.
var baselines = []subject{
	reference,
	{
		name: "select-for-update", kind: cluster.Transaction, keepsLedger: true,
		routes: sellingRoutes(func(_ *serveCmd, db tables) (seller, error) { return db.selectForUpdate, nil }),
	},
	{
		name: "redsync", kind: cluster.Lease, server: cluster.Redis, keepsLedger: true,
		routes: sellingRoutes(func(c *serveCmd, db tables) (seller, error) { return c.redsync(db, c.RedisURL) }),
	},
	{
		name: "redsync-5", kind: cluster.Lease, server: cluster.Redlock, keepsLedger: true,
		routes: sellingRoutes(func(c *serveCmd, db tables) (seller, error) { return c.redsync(db, c.RedlockURLs...) }),
	},
	{
		name: "etcd-mutex", kind: cluster.Lease, server: cluster.Etcd, keepsLedger: true,
		routes: sellingRoutes((*serveCmd).etcdMutex),
	},
	{
		name: "zk-lock", kind: cluster.Lease, server: cluster.ZooKeeper, keepsLedger: true,
		routes: sellingRoutes((*serveCmd).zkLock),
	},
	{
		name: "redis-script", server: cluster.Redis, repeated: true,
		routes: sellingRoutes(func(c *serveCmd, _ tables) (seller, error) { return c.redisScript() }),
	},
	{name: "gin", routes: noOpRoutes},
}

// strategies are the safe ones of the binary under test. readStrategies sets them before anything is planned.
var strategies []subject

func readStrategies(shop string) error {
	known, err := cluster.ReadStrategies(context.Background(), shop)
	strategies = nil
	for _, s := range known.Where(cluster.Strategy.IsSafe) {
		strategies = append(strategies, subject{
			name: s.Name, kind: s.Kind, server: s.Server, keepsLedger: true, repeated: true,
		})
	}
	return err
}

func allSubjects() []subject { return slices.Concat(strategies, baselines) }

// withReference adds the reference to some strategies.
func withReference(some []subject) []subject { return append(slices.Clone(some), reference) }

func leases() []subject {
	return slices.DeleteFunc(slices.Clone(strategies), func(s subject) bool { return s.kind != cluster.Lease })
}

// oneOfEach is the first strategy of each kind, for the workloads in which it can stand for the others.
func oneOfEach(kinds ...cluster.Kind) (chosen []subject) {
	for _, kind := range kinds {
		i := slices.IndexFunc(strategies, func(s subject) bool { return s.kind == kind })
		if i >= 0 {
			chosen = append(chosen, strategies[i])
		}
	}
	return chosen
}

// sameLock finds the baseline that takes a strategy's lock with a common library or plain SQL.
func sameLock(strategy subject) (baseline subject, found bool) {
	for _, b := range baselines {
		if !strategy.isBaseline() && b.kind == strategy.kind && b.server == strategy.server {
			return b, true
		}
	}
	return subject{}, false
}

// withSameLocks returns the strategies, and each baseline that takes the same lock as a strategy.
func withSameLocks() []subject {
	all := slices.Clone(strategies)
	for _, s := range strategies {
		b, found := sameLock(s)
		if found && !b.isIn(all) {
			all = append(all, b)
		}
	}
	return all
}

func (s subject) isIn(some []subject) bool { return slices.Contains(namesOf(some), s.name) }

func namesOf(some []subject) (names []string) {
	for _, s := range some {
		names = append(names, s.name)
	}
	return names
}
