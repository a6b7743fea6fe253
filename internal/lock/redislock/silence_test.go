package redislock_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/redislock"
	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

const shortTTL = 2 * time.Second

// awaitResumed waits until each locker can take a lock, and has subscribed on master.
func awaitResumed(t *testing.T, master *stack.Process, lockers ...*lock.Locker) {
	t.Helper()
	for _, locker := range lockers {
		stacktest.Eventually(t, "a lock is taken", func() bool {
			lease, err := locker.Take(patient(t), []string{"x", "y"}, 100*time.Millisecond)
			return err == nil && lease.Release() == nil && len(lease.Tokens()) == 2
		})
	}
	stacktest.Eventually(t, "all have subscribed", func() bool {
		return strings.Count(do(t, master, "PUBSUB", "CHANNELS", "shop:*"), ":wake:") == len(lockers)
	})
}

// A host that hangs takes its Sentinel along, and that is the one which the clients have been asking.
func TestSentinelReplacesAFrozenHost(t *testing.T) {
	t.Parallel()
	own := stacktest.New(t)
	s := stacktest.Must(own.RedisSentinel(t.Context()))(t)
	do(t, s.Monitor, "SENTINEL", "SET", "shop", "down-after-milliseconds", "30000")
	first, second := stacktest.Proxy(t, s.Monitor.Addr), stacktest.Proxy(t, s.Monitor.Addr)
	second.Set(stack.Down)
	server := redislock.Server{URL: "redis://" + first.Addr + "?master_name=shop&addr=" + second.Addr, Mode: redislock.Sentinel}
	a, b := newLocker(t, server, shortTTL), newLocker(t, server, shortTTL)
	awaitResumed(t, s.Primary, a, b)

	second.Set(stack.Up)
	first.Set(stack.Stalled)
	s.Primary.Freeze()
	do(t, s.Monitor, "SENTINEL", "SET", "shop", "down-after-milliseconds", "1000")
	stacktest.Check(t, s.AwaitPromotion(t.Context()))
	awaitResumed(t, s.Replica, a, b)
	first.Set(stack.Up)
}

func TestClusterReplacesAFrozenMaster(t *testing.T) {
	t.Parallel()
	own := stacktest.New(t)
	nodes := stacktest.Must(own.RedisCluster(t.Context(), nil))(t)
	var master *stack.Process
	for _, node := range nodes {
		if _, err := stack.RedisDo(t.Context(), node.Addr, "EXISTS", "{shop}"); err == nil {
			master = node
		}
	}
	replica := stacktest.Must(own.RedisClusterReplica(t.Context(), nodes, master))(t)
	allowUser(t, documentedACL(t), append(nodes, replica)...)
	// The URL names only the node that will freeze.
	server := redislock.Server{URL: "redis://shop:secret@" + master.Addr, Mode: redislock.Cluster}
	a, b := newLocker(t, server, shortTTL), newLocker(t, server, shortTTL)
	awaitResumed(t, master, a, b)
	stacktest.Check(t, stack.AwaitRedis(t.Context(), replica.Addr, "db0:", "INFO", "keyspace"))

	master.Freeze()
	for _, node := range append(nodes, replica) {
		if node != master {
			do(t, node, "CONFIG", "SET", "cluster-node-timeout", "2000")
		}
	}
	stacktest.Check(t, stack.AwaitRedis(t.Context(), replica.Addr, "role:master", "INFO", "replication"))
	awaitResumed(t, replica, a, b)
}

// The connection stays open and carries nothing more, as when a firewall has forgotten it.
func TestSilentSubscriptionIsReplaced(t *testing.T) {
	t.Parallel()
	server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
	proxy := stacktest.Proxy(t, server.Addr)
	locker := newLocker(t, redislock.Server{URL: "redis://" + proxy.Addr}, shortTTL)
	awaitResumed(t, server, locker)
	subscribers := func() []string {
		return regexp.MustCompile(`(?m)^id=\d+ `).FindAllString(do(t, server, "CLIENT", "LIST", "TYPE", "pubsub"), -1)
	}
	var silenced []string
	stacktest.Eventually(t, "there is a subscriber", func() bool { silenced = subscribers(); return len(silenced) == 1 })
	proxy.Forget()
	stacktest.Eventually(t, "there is another", func() bool {
		now := subscribers()
		return len(now) > 1 || len(now) == 1 && now[0] != silenced[0]
	})
	awaitResumed(t, server, locker)
}

func TestRedlockGoesOnPastFrozenServers(t *testing.T) {
	t.Parallel()
	nodes := stacktest.Must(stacktest.New(t).RedisNodes(t.Context(), 5))(t)
	config := lock.Config{Prefix: "shop", TTL: shortTTL}
	var lockers []*lock.Locker
	for range 2 {
		locker := lock.New(openRedlock(t, nodes.Addrs(), config), lock.Options{Config: config, Renew: true})
		t.Cleanup(func() { _ = locker.Close() })
		lockers = append(lockers, locker)
	}
	// Those that thaw have missed tickets, run old requests, and are then needed for the majority.
	for _, frozen := range []stack.Group{nodes[:2], nodes[2:4], nodes[:2]} {
		for _, node := range frozen {
			node.Freeze()
		}
		awaitResumed(t, nodes[4], lockers...)
		for _, node := range frozen {
			node.Thaw()
		}
	}
	for _, node := range nodes[:3] {
		node.Freeze()
	}
	_, refusal := lockers[0].Acquire(patient(t), "a")
	for _, err := range []error{refusal, lockers[0].Ping(patient(t))} {
		if err == nil || !strings.Contains(err.Error(), "fewer than 3") {
			t.Errorf("without a majority, got %v", err)
		}
	}
	nodes[0].Thaw()
	awaitResumed(t, nodes[0], lockers...)
}
