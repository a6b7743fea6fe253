// Package cluster runs shop as a system under test: PostgreSQL, the lock servers, the network links to them, and the
// instances.
//
// A Fleet is a set of instances that the lab starts. A Scratch is a Fleet that lasts for one run. A Remote is a set of
// instances that were started outside the lab.
package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
)

// A Kind classifies strategies by how they prevent conflicting writes.
type Kind string

// The kinds of strategy.
const (
	// Control strategies are unsafe on purpose. Like an experiment's control group, they show that the lab detects
	// overselling.
	Control Kind = "control"
	// Conditional strategies take no lock. Their UPDATE checks that enough units are available.
	Conditional Kind = "conditional"
	// Optimistic strategies take no lock. They write only if the row's version is unchanged, and otherwise try again.
	Optimistic Kind = "optimistic"
	// Transaction strategies take a lock that is released when the writing transaction ends.
	Transaction Kind = "transaction"
	// Lease strategies take a lock that can expire and that comes with a fencing token.
	Lease Kind = "lease"
)

// A Strategy is what the lab knows of a value of LOCK_STRATEGY.
type Strategy struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Server is the strategy's lock server. It is empty if the strategy needs only PostgreSQL.
	Server Server `json:"server"`
	// Lock describes the lock in a few words, and About describes the strategy in a sentence.
	Lock  string `json:"lock"`
	About string `json:"about"`
	// IsSessionBound is true if the lock lasts as long as its client's session. The watchdog of such a lock cannot be
	// turned off.
	IsSessionBound bool `json:"session"`
	// NeverBatches is true if the strategy does not batch, whatever BATCH_MAX is. The strategy "none" is meant to let
	// writes race, and batching would serialize an instance's writes even without a lock.
	NeverBatches bool `json:"unbatched"`
}

// IsLease reports whether the strategy's lock is a lease. Fencing and the watchdog apply only to leases.
func (s Strategy) IsLease() bool { return s.Kind == Lease }

// IsSafe reports whether the strategy must never oversell, with fencing on.
func (s Strategy) IsSafe() bool { return s.Kind != Control }

// TakesLock reports whether the strategy takes a lock that excludes other instances.
func (s Strategy) TakesLock() bool { return s.Kind == Lease || s.Kind == Transaction }

// HasLockServer reports whether the strategy needs a server besides PostgreSQL.
func (s Strategy) HasLockServer() bool { return s.Server != "" }

// Strategies is a list of strategies, in the order in which reports show them.
type Strategies []Strategy

// ReadStrategies runs `shop strategies` with the binary at the path shop, and returns the strategies that it lists.
func ReadStrategies(ctx context.Context, shop string) (all Strategies, err error) {
	text, err := exec.CommandContext(ctx, shop, "strategies").Output()
	if err != nil {
		return nil, fmt.Errorf("%s strategies: %w", shop, err)
	}
	err = json.Unmarshal(text, &all)
	return all, err
}

// Named returns the strategy with that name. For an unknown name it returns a Strategy with only Name set, for which
// IsSafe is true.
func (all Strategies) Named(name string) Strategy {
	if i := slices.IndexFunc(all, func(s Strategy) bool { return s.Name == name }); i >= 0 {
		return all[i]
	}
	return Strategy{Name: name}
}

// Where returns the strategies for which keep is true.
func (all Strategies) Where(keep func(Strategy) bool) Strategies {
	return slices.DeleteFunc(slices.Clone(all), func(s Strategy) bool { return !keep(s) })
}

// Names lists the strategies' names.
func (all Strategies) Names() (names []string) {
	for _, s := range all {
		names = append(names, s.Name)
	}
	return names
}
