package fault

import (
	"context"

	"shop/loadtest/stack"
)

// KillLeader kills the leader of a replicated lock server, and waits until another member leads. The argument is a
// function that waits until there is a leader, and returns that leader.
func KillLeader(leader func(context.Context) (*stack.Process, error)) Fault {
	return Fault{Inject: func(ctx context.Context) error {
		old, err := leader(ctx)
		if err != nil {
			return err
		}
		old.Kill()
		_, err = leader(ctx)
		return err
	}}
}

// FailOverRedis has Sentinel promote a replica that never got the holder's lock.
func FailOverRedis(redis *stack.SentinelGroup) Fault {
	return Fault{
		Prepare: func(ctx context.Context) error {
			// Replication is cut, and the frozen replica cannot reconnect.
			redis.Replica.Freeze()
			_, err := stack.RedisDo(ctx, redis.Primary.Addr, "CLIENT", "KILL", "TYPE", "replica")
			return err
		},
		Inject: func(ctx context.Context) error {
			redis.Primary.Kill()
			redis.Replica.Thaw()
			return redis.AwaitPromotion(ctx)
		},
	}
}

// JumpClock imitates a clock that jumps forward on some Redis servers, by deleting every Redis key that has a TTL.
// Setting a very short TTL would not be reliable, since a waiter's poll could extend it before it expires.
func JumpClock(servers ...*stack.Process) Fault {
	const expire = `for _, key in ipairs(redis.call('KEYS', '*')) do
		if redis.call('PTTL', key) > 0 then redis.call('DEL', key) end
	end return 1`
	return Fault{Inject: inParallel(servers, func(server *stack.Process, ctx context.Context) error {
		_, err := stack.RedisDo(ctx, server.Addr, "EVAL", expire, "0")
		return err
	})}
}

// RaiseTokenCounters raises the counters of fencing tokens on some Redis servers, as a long time in service would.
func RaiseTokenCounters(servers ...*stack.Process) Phase {
	const raise = `for _, key in ipairs(redis.call('KEYS', '*:token')) do ` +
		`redis.call('INCRBY', key, 100000) end return 1`
	return inParallel(servers, func(server *stack.Process, ctx context.Context) error {
		_, err := stack.RedisDo(ctx, server.Addr, "EVAL", raise, "0")
		return err
	})
}

// Wipe restarts a lock server with none of its data.
func Wipe(members ...*stack.Process) Fault {
	return Fault{Inject: func(ctx context.Context) error {
		for _, member := range members {
			member.Kill() // All members are killed first, so that none can replicate its data to a wiped one.
		}
		return inParallel(members, (*stack.Process).Wipe)(ctx)
	}}
}
