package redisconn_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"shop/internal/lock"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisconn/redistest"
	"shop/internal/lock/redisfair"
	"shop/internal/lock/redislock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	stacktest.Main(m)
}

// A lockerPair has a redislock and a redisfair Locker on one server, in that order. Most tests use both.
type lockerPair [2]*lock.Locker

func newLockers(t *testing.T, server redisconn.Server, ttl time.Duration) lockerPair {
	t.Helper()
	config := lock.Config{Prefix: "shop", TTL: ttl}
	var both lockerPair
	plain := stacktest.Must(redislock.New(server, config))(t)
	fair := stacktest.Must(redisfair.New(server, config))(t)
	for i, backend := range []lock.Backend{plain, fair} {
		both[i] = lock.New(backend, lock.Options{Config: config, Renew: true})
		t.Cleanup(func() { _ = both[i].Close() })
	}
	return both
}

func testContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), stacktest.WaitTimeout)
	t.Cleanup(cancel)
	return ctx
}

func awaitReady(t *testing.T, lockers lockerPair) {
	t.Helper()
	for _, locker := range lockers {
		stacktest.Check(t, stack.Await(testContext(t), "Ping to pass", locker.Ping))
	}
}

// checkHandOver makes each of holders lock two keys while its counterpart in waiters waits for them.
// It fails the test unless the waiter acquires the keys after their release.
func checkHandOver(t *testing.T, holders, waiters lockerPair) {
	t.Helper()
	for i := range holders {
		held := stacktest.Must(holders[i].AcquireMany(testContext(t), []string{"x", "y"}, lock.Forever))(t)
		released := make(chan error, 1)
		time.AfterFunc(100*time.Millisecond, func() { released <- held.Release() })
		next := stacktest.Must(waiters[i].AcquireMany(testContext(t), []string{"y", "x"}, lock.Forever))(t)
		stacktest.Check(t, <-released)
		stacktest.Check(t, next.Release())
	}
}

func TestPingFailsWhileNoLockCanBeTaken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, fault, fix, wantErr string }{
		{"full", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM"},
		{"replica", "REPLICAOF 127.0.0.1 MASTER", "REPLICAOF NO ONE", "READONLY"},
		{"short of replicas", "CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "NOREPLICAS"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
			lockers := newLockers(t, redisconn.Server{URL: "redis://" + server.Addr}, time.Minute)
			awaitReady(t, lockers)
			if keys := redistest.Do(t, server, "KEYS", "*"); keys != "[]" {
				t.Errorf("Ping left %s", keys)
			}
			master := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
			redistest.Do(t, server, strings.Fields(strings.Replace(c.fault, "MASTER", portOf(master.Addr), 1))...)
			_, plainErr := lockers[0].Acquire(testContext(t), "a")
			_, fairErr := lockers[1].Acquire(testContext(t), "a")
			for _, err := range []error{plainErr, fairErr, lockers[0].Ping(testContext(t))} {
				if err == nil || !strings.Contains(err.Error(), c.wantErr) {
					t.Errorf("got %v, want %s", err, c.wantErr)
				}
			}
			redistest.Do(t, server, strings.Fields(c.fix)...)
			awaitReady(t, lockers)
			checkHandOver(t, lockers, lockers)
		})
	}
}

func portOf(addr string) string { return strings.TrimPrefix(addr, "127.0.0.1:") }

// This test shows that each rule is needed. The conformance suite runs under the rules, and shows that they suffice.
func TestPingNeedsEachRuleOfTheDocumentedACL(t *testing.T) {
	t.Parallel()
	server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
	rules := redistest.DocumentedACL(t)
	asShopUser := redisconn.Server{URL: "redis://shop:secret@" + server.Addr}
	// Only a Cluster needs the cluster commands. resetchannels grants nothing, and TestTheDocumentedACLsSuitRedis62
	// covers it.
	rules = slices.DeleteFunc(rules, func(rule string) bool {
		return strings.HasPrefix(rule, "+cluster") || rule == "resetchannels"
	})
	for i, rule := range rules {
		t.Run("without "+rule, func(t *testing.T) {
			redistest.AllowUser(t, slices.Delete(slices.Clone(rules), i, i+1), server)
			lockers := newLockers(t, asShopUser, time.Minute)
			stacktest.Eventually(t, "Ping fails", func() bool {
				return lockers[0].Ping(testContext(t)) != nil && lockers[1].Ping(testContext(t)) != nil
			})
			redistest.AllowUser(t, rules, server)
			awaitReady(t, lockers)
			checkHandOver(t, lockers, lockers)
		})
	}
}

func TestLocksWorkAfterScriptFlush(t *testing.T) {
	t.Parallel()
	testStack := stacktest.New(t)
	for mode, nodes := range map[redisconn.Mode]stack.Group{
		redisconn.Single:  stacktest.Must(testStack.RedisNodes(t.Context(), 1))(t),
		redisconn.Cluster: stacktest.Must(stacktest.RedisCluster(t.Context(), testStack, nil))(t),
	} {
		redistest.AllowUser(t, redistest.DocumentedACL(t), nodes...)
		lockers := newLockers(t, redisconn.Server{URL: "redis://shop:secret@" + nodes[0].Addr, Mode: mode}, time.Minute)
		flush := func() {
			for _, node := range nodes {
				redistest.Do(t, node, "SCRIPT", "FLUSH")
			}
		}
		for _, locker := range slices.Concat(lockers[:], lockers[:]) {
			held := stacktest.Must(locker.AcquireMany(testContext(t), []string{"x", "y"}, 0))(t)
			if len(held.Tokens()) != 2 {
				t.Fatalf("%s: a try acquired %v", mode, held.Tokens())
			}
			flush()
			stacktest.Check(t, held.Release())
			flush()
		}
		stacktest.Check(t, lockers[0].Ping(testContext(t)))
	}
}
