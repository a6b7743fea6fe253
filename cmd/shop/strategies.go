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
		Name:         "none",
		Kind:         controlKind,
		Summary:      "no lock, no check",
		About:        "No lock at all. It oversells.",
		NeverBatches: true,
		newGuard:     guard.Unguarded,
	},
	{
		// The guard locks nothing. Package batch acts as the mutex: it serializes the batches of each product.
		Name:     "local",
		Kind:     controlKind,
		Summary:  "a mutex in each instance",
		About:    "A mutex within each instance. It oversells with two or more instances.",
		newGuard: guard.Unguarded,
	},
	{
		Name:        "redis",
		Kind:        leaseKind,
		LockServer:  "Redis",
		Summary:     "SET NX PX",
		About:       "A lease on one Redis: a Redis key for each product, taken with SET NX PX.",
		openBackend: redisOpener(redislock.New),
	},
	{
		Name:        "redis-fair",
		Kind:        leaseKind,
		LockServer:  "Redis",
		Summary:     "a queue in Redis",
		About:       "A lease on one Redis: a queue of waiters, first come, first served.",
		openBackend: redisOpener(redisfair.New),
	},
	{
		Name:        "redlock",
		Kind:        leaseKind,
		LockServer:  "Redlock",
		Summary:     "SET NX PX on a majority of 5",
		About:       "A lease taken with SET NX PX on a majority of five Redis servers.",
		openBackend: (*lockServerSettings).openRedlock,
	},
	{
		Name:        "etcd",
		Kind:        leaseKind,
		LockServer:  "etcd",
		Summary:     "lowest revision",
		About:       "A lease in etcd: each waiter has an etcd key, and the lowest revision holds the lock.",
		openBackend: (*lockServerSettings).openEtcd,
	},
	{
		Name:       "zookeeper",
		Kind:       leaseKind,
		LockServer: "ZooKeeper",
		Summary:    "ephemeral sequential nodes",
		About: "A lease in ZooKeeper: each waiter has an ephemeral sequential node, " +
			"and the lowest holds the lock.",
		UsesSession: true,
		openBackend: (*lockServerSettings).openZooKeeper,
	},
	{
		Name:        "pg-lease",
		Kind:        leaseKind,
		Summary:     "a unique row with an expiry",
		About:       "A lease in PostgreSQL: a unique row for each product, with an expiry.",
		openBackend: (*lockServerSettings).openPGLease,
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
		About:    "No lock: the UPDATE subtracts only if enough units are left.",
		newGuard: guard.Atomic,
	},
	{
		Name:     "optimistic",
		Kind:     optimisticKind,
		Summary:  "no lock: version check",
		About:    "No lock: it writes only if the row's version is unchanged, and otherwise retries.",
		newGuard: guard.Optimistic,
	},
}

// A strategyKind is a way of preventing conflicting writes.
type strategyKind string

const (
	// controlKind can oversell. It is the control group, which shows that the load test detects overselling.
	controlKind strategyKind = "control"
	// conditionalKind takes no lock, and subtracts units only if enough are available.
	conditionalKind strategyKind = "conditional"
	// optimisticKind takes no lock, and writes only if the row is unchanged since it was read.
	optimisticKind strategyKind = "optimistic"
	// transactionKind takes a PostgreSQL lock that lasts until its transaction ends.
	transactionKind strategyKind = "transaction"
	// leaseKind takes a distributed lock that expires unless it is renewed.
	leaseKind strategyKind = "lease"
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
	// UsesSession says that a lock lasts as long as its client's session. The watchdog then cannot be turned off.
	UsesSession bool `json:"session"`
	// NeverBatches says that each request is served alone. The strategy "none" needs this, because batching would
	// serialize an instance's writes even without a lock.
	NeverBatches bool `json:"unbatched"`

	// A lease strategy has openBackend. Every other kind of strategy has newGuard.
	openBackend backendOpener
	newGuard    func() guard.Guard
}

// A backendOpener connects to the server in which a lease strategy keeps its locks.
type backendOpener func(*lockServerSettings, postgres.Database, lock.Config) (lock.Backend, error)

// anyStrategy is the filter that accepts every strategy.
func anyStrategy(strategy) bool { return true }

func (s strategy) isLease() bool { return s.Kind == leaseKind }

// serverName returns the name, as /readyz shows it, of the server in which the strategy keeps its locks.
func (s strategy) serverName() string { return cmp.Or(strings.ToLower(s.LockServer), "postgres") }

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
	return strategy{}, settingError(setting, fmt.Sprintf("must be one of %s; not %q", accepted, name))
}

type strategiesCmd struct{}

func (strategiesCmd) Run() error { return printStrategies(os.Stdout) }

func printStrategies(w io.Writer) error { return json.NewEncoder(w).Encode(strategies) }
