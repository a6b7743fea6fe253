package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"shop/internal/guard"
	"shop/internal/lock"
	"shop/internal/lock/redisfair"
	"shop/internal/lock/redislock"
	"shop/internal/postgres"
	"shop/loadtest/cluster"
)

// strategies is the one list of them. The service, the lab, the benchmark and the tests all read it.
// Each has its recipe in a few words, for the table of results, and then in a sentence.
var strategies = []strategy{
	unbatched(builtIn("none", cluster.Control, guard.Control, "no lock, no check", "No lock at all. It oversells.")),
	builtIn("local", cluster.Control, guard.Control, "a mutex in each instance", "A mutex within each instance. It oversells with two of them."),
	lease("redis", cluster.Redis, onRedis(redislock.New), "SET NX PX", "A lease on one Redis: a key for each product, taken with SET NX PX."),
	lease("redis-fair", cluster.Redis, onRedis(redisfair.New), "a queue in Redis", "A lease on one Redis: a queue of waiters, first come, first served."),
	lease("redlock", cluster.Redlock, (*lockServers).redlock, "SET NX PX on a majority of 5", "A lease taken with SET NX PX on a majority of five Redis servers."),
	lease("etcd", cluster.Etcd, (*lockServers).etcd, "lowest revision", "A lease in etcd: each waiter has a key, and the lowest revision holds the lock."),
	session(lease("zookeeper", cluster.ZooKeeper, (*lockServers).zookeeper, "ephemeral sequential nodes", "A lease in ZooKeeper: each waiter has an ephemeral sequential node, and the lowest holds the lock.")),
	lease("pg-lease", "", (*lockServers).pgLease, "a unique row with an expiry", "A lease in PostgreSQL: a unique row for each product, with an expiry."),
	builtIn("pg-row", cluster.Transaction, guard.Row, "SELECT FOR UPDATE", "PostgreSQL locks the product's row until the write commits."),
	builtIn("pg-advisory", cluster.Transaction, guard.Advisory, "an advisory lock", "PostgreSQL holds an advisory lock on the SKU until the write commits."),
	builtIn("atomic", cluster.Conditional, guard.Atomic, "no lock: conditional UPDATE", "No lock: the write subtracts where enough is left."),
	builtIn("optimistic", cluster.Optimistic, guard.Optimistic, "no lock: version check", "No lock: it writes only where the version is unchanged, and otherwise tries again."),
}

// A strategy has either a backend, if it is a lease, or a guard.
type strategy struct {
	cluster.Strategy
	backend opener
	guard   func() guard.Guard
}

type opener func(*lockServers, postgres.Database, lock.Config) (lock.Backend, error)

func lease(name string, server cluster.Server, open opener, recipe, about string) strategy {
	return strategy{Strategy: cluster.Strategy{Name: name, Kind: cluster.Lease, Server: server, Lock: recipe, About: about}, backend: open}
}

func builtIn(name string, kind cluster.Kind, newGuard func() guard.Guard, recipe, about string) strategy {
	return strategy{Strategy: cluster.Strategy{Name: name, Kind: kind, Lock: recipe, About: about}, guard: newGuard}
}

func unbatched(s strategy) strategy {
	s.Unbatched = true
	return s
}

func session(s strategy) strategy {
	s.Session = true
	return s
}

// server is where the strategy keeps its locks, as /readyz names it.
func (s strategy) server() string { return cmp.Or(strings.ToLower(string(s.Server)), "postgres") }

// strategyNames lists those that pass the filter, which may be nil.
func strategyNames(filter func(strategy) bool) []string {
	var names []string
	for _, s := range strategies {
		if filter == nil || filter(s) {
			names = append(names, s.Name)
		}
	}
	return names
}

func findStrategy(setting, name string, filter func(strategy) bool) (strategy, error) {
	for _, s := range strategies {
		if strings.EqualFold(s.Name, strings.TrimSpace(name)) && (filter == nil || filter(s)) {
			return s, nil
		}
	}
	return strategy{}, badSetting(setting, fmt.Sprintf("must be one of %s; not %q", strings.Join(strategyNames(filter), ", "), name))
}

// describe is what the lab may know of some strategies.
func describe(names []string) (described cluster.Strategies) {
	for _, s := range strategies {
		if slices.Contains(names, s.Name) {
			described = append(described, s.Strategy)
		}
	}
	return described
}

// strategiesCmd prints the list for the benchmark and the end-to-end tests, which are other programs.
type strategiesCmd struct{}

func (strategiesCmd) Run() error {
	return json.NewEncoder(os.Stdout).Encode(describe(strategyNames(nil)))
}
