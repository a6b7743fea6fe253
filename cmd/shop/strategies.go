package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"shop/internal/guard"
	"shop/internal/lock"
	"shop/internal/lock/redisfair"
	"shop/internal/lock/redislock"
	"shop/internal/postgres"
)

// strategies is the one list of them. The lab, the benchmark and the tests get it as `shop strategies` prints it.
// Each has its recipe in a few words, for the table of results, and then in a sentence.
var strategies = []strategy{
	unbatched(builtIn("none", controlKind, guard.Unguarded, "no lock, no check",
		"No lock at all. It oversells.")),
	builtIn("local", controlKind, guard.Unguarded, "a mutex in each instance",
		"A mutex within each instance. It oversells with two of them."),
	lease("redis", "Redis", onRedis(redislock.New), "SET NX PX",
		"A lease on one Redis: a key for each product, taken with SET NX PX."),
	lease("redis-fair", "Redis", onRedis(redisfair.New), "a queue in Redis",
		"A lease on one Redis: a queue of waiters, first come, first served."),
	lease("redlock", "Redlock", (*lockServers).redlock, "SET NX PX on a majority of 5",
		"A lease taken with SET NX PX on a majority of five Redis servers."),
	lease("etcd", "etcd", (*lockServers).etcd, "lowest revision",
		"A lease in etcd: each waiter has a key, and the lowest revision holds the lock."),
	session(lease("zookeeper", "ZooKeeper", (*lockServers).zookeeper, "ephemeral sequential nodes",
		"A lease in ZooKeeper: each waiter has an ephemeral sequential node, and the lowest holds the lock.")),
	lease("pg-lease", "", (*lockServers).pgLease, "a unique row with an expiry",
		"A lease in PostgreSQL: a unique row for each product, with an expiry."),
	builtIn("pg-row", transactionKind, guard.Row, "SELECT FOR UPDATE",
		"PostgreSQL locks the product's row until the write commits."),
	builtIn("pg-advisory", transactionKind, guard.Advisory, "an advisory lock",
		"PostgreSQL holds an advisory lock on the SKU until the write commits."),
	builtIn("atomic", conditionalKind, guard.Atomic, "no lock: conditional UPDATE",
		"No lock: the write subtracts where enough is left."),
	builtIn("optimistic", optimisticKind, guard.Optimistic, "no lock: version check",
		"No lock: it writes only where the version is unchanged, and otherwise tries again."),
}

// A strategyKind is a way of keeping writers apart.
type strategyKind string

const (
	controlKind     strategyKind = "control" // it can oversell, to show that the load test can fail
	conditionalKind strategyKind = "conditional"
	optimisticKind  strategyKind = "optimistic"
	transactionKind strategyKind = "transaction"
	leaseKind       strategyKind = "lease"
)

// A strategy is a value of LOCK_STRATEGY. It has either a backend, if it is a lease, or a guard.
type strategy struct {
	Name string       `json:"name"`
	Kind strategyKind `json:"kind"`
	// LockServer is empty if PostgreSQL is all that it needs.
	LockServer string `json:"server"`
	Recipe     string `json:"lock"`
	About      string `json:"about"`
	// Session says that the lock lasts as long as its client's session, so that the watchdog cannot be turned off.
	Session bool `json:"session"`
	// Unbatched serves each request alone, since batching would itself keep one instance's writers apart.
	Unbatched bool `json:"unbatched"`

	backend opener
	guard   func() guard.Guard
}

type opener func(*lockServers, postgres.Database, lock.Config) (lock.Backend, error)

func lease(name, lockServer string, open opener, recipe, about string) strategy {
	return strategy{Name: name, Kind: leaseKind, LockServer: lockServer, Recipe: recipe, About: about, backend: open}
}

func builtIn(name string, kind strategyKind, newGuard func() guard.Guard, recipe, about string) strategy {
	return strategy{Name: name, Kind: kind, Recipe: recipe, About: about, guard: newGuard}
}

func unbatched(s strategy) strategy {
	s.Unbatched = true
	return s
}

func session(s strategy) strategy {
	s.Session = true
	return s
}

func (s strategy) isLease() bool { return s.Kind == leaseKind }

// server is where the strategy keeps its locks, as /readyz names it.
func (s strategy) server() string { return cmp.Or(strings.ToLower(s.LockServer), "postgres") }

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
	accepted := strings.Join(strategyNames(filter), ", ")
	return strategy{}, badSetting(setting, fmt.Sprintf("must be one of %s; not %q", accepted, name))
}

type strategiesCmd struct{}

func (strategiesCmd) Run() error { return printStrategies(os.Stdout) }

func printStrategies(w io.Writer) error { return json.NewEncoder(w).Encode(strategies) }
