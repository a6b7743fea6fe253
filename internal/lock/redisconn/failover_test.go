package redisconn_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisconn/redistest"
	"shop/internal/lock/redlock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

const shortTTL = 2 * time.Second

// awaitLocking waits until each locker can take a lock, and has subscribed on master.
func awaitLocking(t *testing.T, master *stack.Process, lockers ...*lock.Locker) {
	t.Helper()
	for _, locker := range lockers {
		stacktest.Eventually(t, "a lock is taken", func() bool {
			lease, err := locker.AcquireMany(testContext(t), []string{"x", "y"}, 100*time.Millisecond)
			return err == nil && lease.Release() == nil && len(lease.Tokens()) == 2
		})
	}
	stacktest.Eventually(t, "all have subscribed", func() bool {
		return strings.Count(redistest.Do(t, master, "CLIENT", "LIST", "TYPE", "pubsub"), " sub=1 ") >= len(lockers)
	})
}

// The master's host hangs, and with it the Sentinel that the clients have been asking.
func TestSentinelReplacesAFrozenHost(t *testing.T) {
	t.Parallel()
	testStack := stacktest.New(t)
	s := stacktest.Must(testStack.RedisSentinel(t.Context()))(t)
	redistest.Do(t, s.Sentinel, "SENTINEL", "SET", "shop", "down-after-milliseconds", "30000")
	first, second := stacktest.Proxy(t, s.Sentinel.Addr), stacktest.Proxy(t, s.Sentinel.Addr)
	second.Set(stack.Down)
	url := "redis://" + first.Addr + "?master_name=shop&addr=" + second.Addr
	server := redisconn.Server{URL: url, Mode: redisconn.Sentinel}
	a, b := newLockers(t, server, shortTTL), newLockers(t, server, shortTTL)
	awaitLocking(t, s.Primary, a[0], a[1], b[0], b[1])

	second.Set(stack.Up)
	first.Set(stack.Stalled)
	s.Primary.Freeze()
	redistest.Do(t, s.Sentinel, "SENTINEL", "SET", "shop", "down-after-milliseconds", "1000")
	stacktest.Check(t, s.AwaitPromotion(t.Context()))
	awaitLocking(t, s.Replica, a[0], a[1], b[0], b[1])
	first.Set(stack.Up)
}

func TestClusterReplacesAFrozenMaster(t *testing.T) {
	t.Parallel()
	testStack := stacktest.New(t)
	nodes := stacktest.Must(stacktest.RedisCluster(t.Context(), testStack, nil))(t)
	var master *stack.Process
	for _, node := range nodes {
		if _, err := stack.RedisDo(t.Context(), node.Addr, "EXISTS", "{shop}"); err == nil {
			master = node
		}
	}
	replica := stacktest.Must(stacktest.RedisClusterReplica(t.Context(), testStack, nodes, master))(t)
	redistest.AllowUser(t, redistest.DocumentedACL(t), append(nodes, replica)...)
	// The URL names only the node that will freeze.
	server := redisconn.Server{URL: "redis://shop:secret@" + master.Addr, Mode: redisconn.Cluster}
	a, b := newLockers(t, server, shortTTL), newLockers(t, server, shortTTL)
	awaitLocking(t, master, a[0], a[1], b[0], b[1])
	stacktest.Check(t, stack.AwaitRedis(t.Context(), replica.Addr, "db0:", "INFO", "keyspace"))

	master.Freeze()
	for _, node := range append(nodes, replica) {
		if node != master {
			redistest.Do(t, node, "CONFIG", "SET", "cluster-node-timeout", "2000")
		}
	}
	stacktest.Check(t, stack.AwaitRedis(t.Context(), replica.Addr, "role:master", "INFO", "replication"))
	awaitLocking(t, replica, a[0], a[1], b[0], b[1])
}

// The connection stays open but delivers nothing more, as when a firewall has dropped its state.
func TestSilentSubscriptionIsReplaced(t *testing.T) {
	t.Parallel()
	server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
	proxy := stacktest.Proxy(t, server.Addr)
	lockers := newLockers(t, redisconn.Server{URL: "redis://" + proxy.Addr}, shortTTL)
	awaitLocking(t, server, lockers[:]...)
	subscribers := func() []string {
		clients := redistest.Do(t, server, "CLIENT", "LIST", "TYPE", "pubsub")
		return regexp.MustCompile(`(?m)^id=\d+ `).FindAllString(clients, -1)
	}
	var silenced []string
	stacktest.Eventually(t, "both subscribe", func() bool {
		silenced = subscribers()
		return len(silenced) == 2
	})
	proxy.BlackholeOpenConnections()
	stacktest.Eventually(t, "both subscribe anew", func() bool {
		return len(slices.DeleteFunc(subscribers(), func(id string) bool { return slices.Contains(silenced, id) })) >= 2
	})
	awaitLocking(t, server, lockers[:]...)
}

func TestRedlockWorksWhileAMinorityIsFrozen(t *testing.T) {
	t.Parallel()
	nodes := stacktest.Must(stacktest.New(t).RedisNodes(t.Context(), 5))(t)
	config := lock.Config{Prefix: "shop", TTL: shortTTL}
	var servers []redisconn.Server
	for _, addr := range nodes.Addrs() {
		servers = append(servers, redisconn.Server{URL: "redis://" + addr})
	}
	var lockers []*lock.Locker
	for range 2 {
		locker := lock.New(stacktest.Must(redlock.New(servers, config))(t), lock.Options{Config: config, Renew: true})
		t.Cleanup(func() { _ = locker.Close() })
		lockers = append(lockers, locker)
	}
	// A server that is thawed has an outdated token counter, and executes the requests that reached it while frozen.
	// The next round needs that server for its majority.
	for _, frozen := range []stack.Group{nodes[:2], nodes[2:4], nodes[:2]} {
		for _, node := range frozen {
			node.Freeze()
		}
		awaitLocking(t, nodes[4], lockers...)
		for _, node := range frozen {
			node.Thaw()
		}
	}
	for _, node := range nodes[:3] {
		node.Freeze()
	}
	_, acquireErr := lockers[0].Acquire(testContext(t), "a")
	for _, err := range []error{acquireErr, lockers[0].Ping(testContext(t))} {
		if err == nil || !strings.Contains(err.Error(), "fewer than 3") {
			t.Errorf("without a majority, got %v", err)
		}
	}
	nodes[0].Thaw()
	awaitLocking(t, nodes[0], lockers...)
}
