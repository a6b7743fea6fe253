package outside

import (
	"context"
	"fmt"
	"slices"
	"time"

	"shop/loadtest/internal/fault"
	"shop/loadtest/internal/wire"
)

// This file finds out why instance B sold nothing. Waiting for a row lock is correct behaviour. Waiting for a lease
// that is longer than the pause proves nothing, because the lease has not expired yet.

// waitedOn lists B's messages since the last Watch that belong to an order or have no reply yet.
func (t *trial) waitedOn() []wire.Observation {
	return slices.DeleteFunc(t.b.network.Observations(), func(seen wire.Observation) bool {
		return !seen.Answered.IsZero() && !t.isOfAnOrder(seen)
	})
}

func (t *trial) isOfAnOrder(seen wire.Observation) bool {
	return slices.ContainsFunc(t.steps, func(step wire.Observation) bool {
		alike := func(s wire.Step) bool { return s.Server == step.Step.Server && s.Shape == step.Step.Shape }
		return slices.ContainsFunc(seen.Steps, alike)
	})
}

// bWaitsInDatabase reports whether a statement of B's order has gone unanswered for so long that it must be blocked.
func (t *trial) bWaitsInDatabase() bool {
	const longestStatement = 2 * time.Second
	return slices.ContainsFunc(t.b.network.Observations(), func(seen wire.Observation) bool {
		isDatabase := seen.Protocol == wire.Opaque || seen.Protocol == wire.Postgres
		return isDatabase && seen.Answered.IsZero() && time.Since(seen.Sent) > longestStatement && t.isOfAnOrder(seen)
	})
}

// requireDatabaseWait reports a missed fault, unless the database kept B from selling. A's order must still be held.
func (t *trial) requireDatabaseWait(ctx context.Context) error {
	locked, err := t.servers.databaseIsLocked(ctx)
	if err != nil {
		return err
	}
	seen := t.waitedOn()
	if len(seen) == 0 {
		return fault.Missed(fmt.Sprintf("B sold nothing in %s, and was not seen to wait for a server. "+
			"Does it reach its lock server past the check's proxies?", t.Pause))
	}
	last := seen[len(seen)-1]
	// A lease is polled or watched. A statement that stays without a reply is waiting for another session.
	blocked := func(s wire.Observation) bool {
		waited := time.Since(s.Sent)
		if !s.Answered.IsZero() {
			waited = s.Answered.Sub(s.Sent)
		}
		isDatabase := s.Protocol == wire.Opaque || s.Protocol == wire.Postgres && locked
		return isDatabase && waited > min(time.Second, t.Pause/4)
	}
	if slices.ContainsFunc(seen, blocked) || locked && last.Protocol == wire.Postgres {
		return nil
	}
	return fault.Missed(t.adviceToRaisePause(last.Step.Server))
}

// leaseOutlastsPause returns advice to raise --pause if B was last refused by a lock that may still expire.
// Otherwise it returns an empty string.
func (t *trial) leaseOutlastsPause(ctx context.Context) string {
	seen := t.waitedOn()
	if len(seen) == 0 {
		return ""
	}
	last := seen[len(seen)-1]
	switch last.Protocol {
	case wire.Etcd, wire.ZooKeeper:
		return t.adviceToRaisePause(last.Step.Server)
	case wire.Redis:
		expires, stays := t.servers.lifetimes(ctx, last.Message.Keys)
		onlyRedis := !slices.ContainsFunc(seen, func(s wire.Observation) bool { return s.Protocol != wire.Redis })
		if expires || onlyRedis && !stays {
			return t.adviceToRaisePause(last.Step.Server)
		}
	default:
	}
	return ""
}

func (t *trial) adviceToRaisePause(server string) string {
	return fmt.Sprintf("B waited on %s for the whole %s, so no lease was seen to run out. "+
		"Raise --pause above the length of the service's lease", server, t.Pause)
}
