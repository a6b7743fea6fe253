package main

import (
	"context"
	"slices"

	"shop/loadtest/cluster"
)

// A subject is what a trial measures: a baseline, or one of shop's strategies.
type subject struct {
	name string
	// kind and server say which lock the subject takes. Subjects that agree in both count as taking the same lock,
	// although the algorithms may differ.
	kind   cluster.Kind
	server cluster.Server
	// keepsLedger is true if the subject stores its orders in PostgreSQL, where they can be checked.
	keepsLedger bool
	// dependsOnPoolSize is true if the subject's speed depends on its pool size, so that several sizes are tried.
	dependsOnPoolSize bool
	// isInEveryRound is true if a run without --only measures the subject in every round, and not only in the first.
	isInEveryRound bool
	// addRoutes adds a baseline's HTTP handlers. It is nil for a strategy, which the shop binary serves.
	addRoutes addRoutesFunc
}

func (s subject) isBaseline() bool { return s.addRoutes != nil }

// reference is the main baseline. The tables of shapes, checkouts and reads compare each subject with it.
var reference = subject{
	name: "conditional-update", kind: cluster.Conditional, keepsLedger: true,
	dependsOnPoolSize: true, isInEveryRound: true,
	addRoutes: sellingRoutes(func(_ *serveCmd, db shopDB) (seller, error) { return db.conditionalUpdate, nil }),
}

// baselines are what a user would write instead of shop.
var baselines = []subject{
	reference,
	{
		name: "select-for-update", kind: cluster.Transaction, keepsLedger: true,
		addRoutes: sellingRoutes(func(_ *serveCmd, db shopDB) (seller, error) { return db.selectForUpdate, nil }),
	},
	{
		name: "redsync", kind: cluster.Lease, server: cluster.Redis, keepsLedger: true,
		addRoutes: sellingRoutes(func(c *serveCmd, db shopDB) (seller, error) {
			return c.redsyncSeller(db, c.RedisURL)
		}),
	},
	{
		name: "redsync-5", kind: cluster.Lease, server: cluster.Redlock, keepsLedger: true,
		addRoutes: sellingRoutes(func(c *serveCmd, db shopDB) (seller, error) {
			return c.redsyncSeller(db, c.RedlockURLs...)
		}),
	},
	{
		name: "etcd-mutex", kind: cluster.Lease, server: cluster.Etcd, keepsLedger: true,
		addRoutes: sellingRoutes((*serveCmd).etcdMutexSeller),
	},
	{
		name: "zk-lock", kind: cluster.Lease, server: cluster.ZooKeeper, keepsLedger: true,
		addRoutes: sellingRoutes((*serveCmd).zkLockSeller),
	},
	{
		name: "redis-script", server: cluster.Redis, isInEveryRound: true,
		addRoutes: sellingRoutes(func(c *serveCmd, _ shopDB) (seller, error) { return c.redisScriptSeller() }),
	},
	{name: "gin", addRoutes: noOpRoutes},
}

// strategies are the safe strategies of the shop binary under test. readStrategies sets them before any trial is
// planned.
var strategies []subject

func readStrategies(shop string) error {
	known, err := cluster.ReadStrategies(context.Background(), shop)
	strategies = nil
	for _, s := range known.Where(cluster.Strategy.IsSafe) {
		strategies = append(strategies, subject{
			name: s.Name, kind: s.Kind, server: s.Server, keepsLedger: true, isInEveryRound: true,
		})
	}
	return err
}

func allSubjects() []subject { return slices.Concat(strategies, baselines) }

// withReference returns a copy of subjects with the reference baseline appended.
func withReference(subjects []subject) []subject { return append(slices.Clone(subjects), reference) }

func leaseStrategies() []subject {
	return slices.DeleteFunc(slices.Clone(strategies), func(s subject) bool { return s.kind != cluster.Lease })
}

// firstStrategyOfEach returns the first strategy of each kind. It is for workloads in which one strategy is
// representative of its kind.
func firstStrategyOfEach(kinds ...cluster.Kind) (chosen []subject) {
	for _, kind := range kinds {
		i := slices.IndexFunc(strategies, func(s subject) bool { return s.kind == kind })
		if i >= 0 {
			chosen = append(chosen, strategies[i])
		}
	}
	return chosen
}

// sameLockBaseline returns the baseline that takes the same kind of lock as a strategy, on the same server.
func sameLockBaseline(strategy subject) (baseline subject, found bool) {
	for _, b := range baselines {
		if !strategy.isBaseline() && b.kind == strategy.kind && b.server == strategy.server {
			return b, true
		}
	}
	return subject{}, false
}

// strategiesAndSameLockBaselines returns the strategies, and each baseline that takes the same lock as a strategy.
func strategiesAndSameLockBaselines() []subject {
	all := slices.Clone(strategies)
	for _, s := range strategies {
		b, found := sameLockBaseline(s)
		if found && !b.isIn(all) {
			all = append(all, b)
		}
	}
	return all
}

func (s subject) isIn(subjects []subject) bool { return slices.Contains(namesOf(subjects), s.name) }

func namesOf(subjects []subject) (names []string) {
	for _, s := range subjects {
		names = append(names, s.name)
	}
	return names
}
