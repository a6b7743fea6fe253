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
// that is longer than Subject.Pause proves nothing, because the lease has not expired yet.

// possibleWaitsOfB lists B's recorded messages that belong to an order or have no reply yet.
func (t *trial) possibleWaitsOfB() []wire.Observation {
	return slices.DeleteFunc(t.b.network.Observations(), func(seen wire.Observation) bool {
		return !seen.Answered.IsZero() && !t.belongsToOrder(seen)
	})
}

// belongsToOrder reports whether a message has the server and the shape of one of an order's steps.
func (t *trial) belongsToOrder(seen wire.Observation) bool {
	return slices.ContainsFunc(t.steps, func(step wire.Observation) bool {
		alike := func(s wire.Step) bool { return s.Server == step.MainStep.Server && s.Shape == step.MainStep.Shape }
		return slices.ContainsFunc(seen.Steps, alike)
	})
}

// bIsBlockedInDatabase reports whether a statement of B's order has been unanswered for so long that it must be waiting
// for a lock.
func (t *trial) bIsBlockedInDatabase() bool {
	const longestStatement = 2 * time.Second
	return slices.ContainsFunc(t.b.network.Observations(), func(seen wire.Observation) bool {
		isDatabase := seen.Protocol == wire.Opaque || seen.Protocol == wire.Postgres
		isOverdue := seen.Answered.IsZero() && time.Since(seen.Sent) > longestStatement
		return isDatabase && isOverdue && t.belongsToOrder(seen)
	})
}

// requireDatabaseWait returns nil if a lock in the database kept B from selling. Otherwise it returns an error that
// makes the trial inconclusive. Call it while A's order is still held.
func (t *trial) requireDatabaseWait(ctx context.Context) error {
	hasLockHolder, err := t.servers.hasIdleLockHolder(ctx)
	if err != nil {
		return err
	}
	seen := t.possibleWaitsOfB()
	if len(seen) == 0 {
		return fault.Missed(fmt.Sprintf("B sold nothing in %s, and was not seen to wait for a server. "+
			"Does it connect to its lock server directly, bypassing the check's proxies?", t.Pause))
	}
	last := seen[len(seen)-1]
	// A client waits for a lease by polling or watching, and those requests are answered quickly. So a statement with a
	// long delay was waiting for another session's lock.
	wasBlocked := func(s wire.Observation) bool {
		waited := time.Since(s.Sent)
		if !s.Answered.IsZero() {
			waited = s.Answered.Sub(s.Sent)
		}
		isDatabase := s.Protocol == wire.Opaque || s.Protocol == wire.Postgres && hasLockHolder
		return isDatabase && waited > min(time.Second, t.Pause/4)
	}
	if slices.ContainsFunc(seen, wasBlocked) || hasLockHolder && last.Protocol == wire.Postgres {
		return nil
	}
	return fault.Missed(t.adviceToRaisePause(last.MainStep.Server))
}

// adviceIfLeaseOutlastsPause returns advice to raise --pause if B was last refused because of a lease that may still
// expire. Otherwise it returns "".
func (t *trial) adviceIfLeaseOutlastsPause(ctx context.Context) string {
	seen := t.possibleWaitsOfB()
	if len(seen) == 0 {
		return ""
	}
	last := seen[len(seen)-1]
	switch last.Protocol {
	case wire.Etcd, wire.ZooKeeper:
		return t.adviceToRaisePause(last.MainStep.Server)
	case wire.Redis:
		// A Redis key with a TTL may be a lease. If B talked only to Redis, a lease is also assumed unless B's last
		// message named a Redis key that never expires.
		anyExpires, anyPersists := t.servers.inspectTTLs(ctx, last.Message.RedisKeys)
		onlyRedis := !slices.ContainsFunc(seen, func(s wire.Observation) bool { return s.Protocol != wire.Redis })
		if anyExpires || onlyRedis && !anyPersists {
			return t.adviceToRaisePause(last.MainStep.Server)
		}
	default:
	}
	return ""
}

func (t *trial) adviceToRaisePause(server string) string {
	return fmt.Sprintf("B waited on %s for the whole %s, so the check never saw a lease expire. "+
		"Raise --pause above the length of the service's lease", server, t.Pause)
}
