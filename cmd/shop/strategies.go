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

// strategies is the only list of strategies. The lab, the benchmark and the tests read it from `shop strategies`.
var strategies = []strategy{
	{
		Name:      "none",
		Kind:      controlKind,
		Summary:   "no lock, no check",
		About:     "No lock at all. It oversells.",
		Unbatched: true,
		newGuard:  guard.Unguarded,
	},
	{
		Name:     "local",
		Kind:     controlKind,
		Summary:  "a mutex in each instance",
		About:    "A mutex within each instance. It oversells with two of them.",
		newGuard: guard.Unguarded,
	},
	{
		Name:        "redis",
		Kind:        leaseKind,
		LockServer:  "Redis",
		Summary:     "SET NX PX",
		About:       "A lease on one Redis: a key for each product, taken with SET NX PX.",
		openBackend: onRedis(redislock.New),
	},
	{
		Name:        "redis-fair",
		Kind:        leaseKind,
		LockServer:  "Redis",
		Summary:     "a queue in Redis",
		About:       "A lease on one Redis: a queue of waiters, first come, first served.",
		openBackend: onRedis(redisfair.New),
	},
	{
		Name:        "redlock",
		Kind:        leaseKind,
		LockServer:  "Redlock",
		Summary:     "SET NX PX on a majority of 5",
		About:       "A lease taken with SET NX PX on a majority of five Redis servers.",
		openBackend: (*lockServers).redlock,
	},
	{
		Name:        "etcd",
		Kind:        leaseKind,
		LockServer:  "etcd",
		Summary:     "lowest revision",
		About:       "A lease in etcd: each waiter has a key, and the lowest revision holds the lock.",
		openBackend: (*lockServers).etcd,
	},
	{
		Name:       "zookeeper",
		Kind:       leaseKind,
		LockServer: "ZooKeeper",
		Summary:    "ephemeral sequential nodes",
		About: "A lease in ZooKeeper: each waiter has an ephemeral sequential node, " +
			"and the lowest holds the lock.",
		Session:     true,
		openBackend: (*lockServers).zookeeper,
	},
	{
		Name:        "pg-lease",
		Kind:        leaseKind,
		Summary:     "a unique row with an expiry",
		About:       "A lease in PostgreSQL: a unique row for each product, with an expiry.",
		openBackend: (*lockServers).pgLease,
	},
	{
		Name:     "pg-row",
		Kind:     transactionKind,
		Summary:  "SELECT FOR UPDATE",
		About:    "PostgreSQL locks the product's row until the write commits.",
		newGuard: guard.Row,
	},
	{
		Name:     "pg-advisory",
		Kind:     transactionKind,
		Summary:  "an advisory lock",
		About:    "PostgreSQL holds an advisory lock on the SKU until the write commits.",
		newGuard: guard.Advisory,
	},
	{
		Name:     "atomic",
		Kind:     conditionalKind,
		Summary:  "no lock: conditional UPDATE",
		About:    "No lock: the write subtracts where enough is left.",
		newGuard: guard.Atomic,
	},
	{
		Name:     "optimistic",
		Kind:     optimisticKind,
		Summary:  "no lock: version check",
		About:    "No lock: it writes only where the version is unchanged, and otherwise tries again.",
		newGuard: guard.Optimistic,
	},
}

// A strategyKind is a way of preventing conflicting writes.
type strategyKind string

const (
	controlKind     strategyKind = "control" // A control can oversell, which shows that the load test can fail.
	conditionalKind strategyKind = "conditional"
	optimisticKind  strategyKind = "optimistic"
	transactionKind strategyKind = "transaction"
	leaseKind       strategyKind = "lease"
)

// A strategy is a value of LOCK_STRATEGY.
type strategy struct {
	Name string       `json:"name"`
	Kind strategyKind `json:"kind"`
	// LockServer is empty if the strategy needs only PostgreSQL.
	LockServer string `json:"server"`
	// Summary says how the strategy works in a few words, for the table of results. About is the longer description.
	Summary string `json:"lock"`
	About   string `json:"about"`
	// Session says that the lock lasts as long as its client's session. The watchdog then cannot be turned off.
	Session bool `json:"session"`
	// Unbatched serves each request alone. Batching would serialize an instance's writes even without a lock.
	Unbatched bool `json:"unbatched"`

	// A lease strategy has openBackend. Every other kind of strategy has newGuard.
	openBackend backendOpener
	newGuard    func() guard.Guard
}

type backendOpener func(*lockServers, postgres.Database, lock.Config) (lock.Backend, error)

// anyStrategy is the filter that accepts every strategy.
func anyStrategy(strategy) bool { return true }

func (s strategy) isLease() bool { return s.Kind == leaseKind }

// server is where the strategy keeps its locks, as /readyz names it.
func (s strategy) server() string { return cmp.Or(strings.ToLower(s.LockServer), "postgres") }

// strategyNames lists the names of the strategies that pass the filter.
func strategyNames(filter func(strategy) bool) []string {
	var names []string
	for _, s := range strategies {
		if filter(s) {
			names = append(names, s.Name)
		}
	}
	return names
}

// findStrategy looks a name up among the strategies that pass the filter. Its error names the setting.
func findStrategy(setting, name string, filter func(strategy) bool) (strategy, error) {
	for _, s := range strategies {
		if strings.EqualFold(s.Name, strings.TrimSpace(name)) && filter(s) {
			return s, nil
		}
	}
	accepted := strings.Join(strategyNames(filter), ", ")
	return strategy{}, badSetting(setting, fmt.Sprintf("must be one of %s; not %q", accepted, name))
}

type strategiesCmd struct{}

func (strategiesCmd) Run() error { return printStrategies(os.Stdout) }

func printStrategies(w io.Writer) error { return json.NewEncoder(w).Encode(strategies) }
