package redislock_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/redislock"
	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	stacktest.Main(m)
}

// inspect fills in the part of a target that looks at the servers that hold the keys.
func inspect(t *testing.T, target locktest.Target, holders ...string) locktest.Target {
	t.Helper()
	var nodes []*redis.Client
	for _, addr := range holders {
		node := redis.NewClient(&redis.Options{Addr: addr})
		t.Cleanup(func() { _ = node.Close() })
		nodes = append(nodes, node)
	}
	each := func(t *testing.T, prefix string, visit func(node *redis.Client, key string)) {
		t.Helper()
		for _, node := range nodes {
			for _, key := range stacktest.Must(node.Keys(t.Context(), prefix+":*").Result())(t) {
				if !strings.HasSuffix(key, "}:token") {
					visit(node, key)
				}
			}
		}
	}
	target.Entries = func(t *testing.T, prefix string) (attempts int) {
		t.Helper()
		each(t, prefix, func(node *redis.Client, key string) {
			for _, field := range stacktest.Must(node.HKeys(t.Context(), key).Result())(t) {
				if strings.HasSuffix(field, "/names") {
					attempts++
				}
			}
		})
		return attempts
	}
	target.Stored = func(t *testing.T, prefix string) (keys int) {
		t.Helper()
		each(t, prefix, func(*redis.Client, string) { keys++ })
		return keys
	}
	target.Erase = func(t *testing.T, prefix string) {
		t.Helper()
		each(t, prefix, func(node *redis.Client, key string) { node.Del(t.Context(), key) })
	}
	return target
}

// oneRedis connects as the manual's user, whom the test must allow.
func oneRedis(fair bool, mode redislock.Mode, addr, query string) locktest.Target {
	const user = "shop:secret@"
	open := redislock.New
	if fair {
		open = redislock.NewFair
	}
	return locktest.Target{
		Servers: []string{addr}, Fair: fair, Discovers: mode != redislock.Single,
		Open: func(t *testing.T, servers []string, config lock.Config) lock.Backend {
			t.Helper()
			return stacktest.Must(open(redislock.Server{URL: "redis://" + user + servers[0] + query, Mode: mode}, config))(t)
		},
	}
}

func plainAndFair(t *testing.T, mode redislock.Mode, addr, query string, holders ...string) {
	t.Helper()
	t.Run("plain", func(t *testing.T) { locktest.Run(t, inspect(t, oneRedis(false, mode, addr, query), holders...)) })
	t.Run("fair", func(t *testing.T) { locktest.Run(t, inspect(t, oneRedis(true, mode, addr, query), holders...)) })
}

func TestSingle(t *testing.T) {
	allowUser(t, documentedACL(t), stacktest.Redis(t))
	addr := stacktest.Redis(t).Addr
	plainAndFair(t, redislock.Single, addr, "", addr)
}

func TestSentinel(t *testing.T) {
	s := stacktest.Must(stacktest.New(t).RedisSentinel(t.Context()))(t)
	// The stack's Sentinel is quick to fail over, which a busy test machine must not trigger.
	stacktest.Must(stack.RedisDo(t.Context(), s.Monitor.Addr, "SENTINEL", "SET", "shop", "down-after-milliseconds", "30000"))(t)
	allowUser(t, documentedACL(t), s.Primary)
	plainAndFair(t, redislock.Sentinel, s.Monitor.Addr, "?master_name=shop", s.Primary.Addr)
}

func TestCluster(t *testing.T) {
	nodes := stacktest.Must(stacktest.New(t).RedisCluster(t.Context(), nil))(t)
	allowUser(t, documentedACL(t), nodes...)
	plainAndFair(t, redislock.Cluster, nodes[0].Addr, "", nodes.Addrs()...)
	t.Run("ReleaseWakesOneWhereverItListens", func(t *testing.T) {
		published := func() (n int) {
			for _, node := range nodes {
				_, stats, _ := strings.Cut(stacktest.Must(stack.RedisDo(t.Context(), node.Addr, "INFO", "commandstats"))(t), "cmdstat_publish:calls=")
				calls, _, _ := strings.Cut(stats, ",")
				count, _ := strconv.Atoi(calls) // absent before the first
				n += count
			}
			return n
		}
		const clients, holds = 8, 10
		before := published()
		var running sync.WaitGroup
		for range clients {
			config := lock.Config{Prefix: "the-herd", TTL: time.Minute}
			locker := lock.New(oneRedis(false, redislock.Cluster, "", "").Open(t, nodes.Addrs(), config), lock.Options{Config: config})
			defer locker.Close()
			running.Go(func() {
				for range holds {
					lease, err := locker.Acquire(t.Context(), "a")
					if err != nil {
						t.Error(err)
						return
					}
					time.Sleep(5 * time.Millisecond)
					_ = lease.Release()
				}
			})
		}
		running.Wait()
		if woken := published() - before; woken == 0 || woken > clients*holds {
			t.Fatalf("%d releases woke %d waiters", clients*holds, woken)
		}
	})
}

func openRedlock(t *testing.T, addrs []string, config lock.Config) lock.Backend {
	t.Helper()
	var servers []redislock.Server
	for _, addr := range addrs {
		servers = append(servers, redislock.Server{URL: "redis://" + addr})
	}
	return stacktest.Must(redislock.NewRedlock(servers, config))(t)
}

func TestRedlock(t *testing.T) {
	addrs := stacktest.Redlock(t).Addrs()
	locktest.Run(t, inspect(t, locktest.Target{Servers: addrs, Open: openRedlock}, addrs...))
}

// redlockBehindProxies returns a Redlock whose links to the five servers can each fail.
func redlockBehindProxies(t *testing.T, ttl time.Duration) (*lock.Locker, []*stack.Proxy) {
	t.Helper()
	var proxies []*stack.Proxy
	var addrs []string
	for _, addr := range stacktest.Redlock(t).Addrs() {
		proxy := stacktest.Proxy(t, addr)
		proxies, addrs = append(proxies, proxy), append(addrs, proxy.Addr)
	}
	config := lock.Config{Prefix: t.Name(), TTL: ttl}
	locker := lock.New(openRedlock(t, addrs, config), lock.Options{Config: config, Renew: true})
	t.Cleanup(func() {
		setLinks(proxies, stack.Up, 0, 1, 2, 3, 4)
		_ = locker.Close()
	})
	return locker, proxies
}

func setLinks(proxies []*stack.Proxy, link stack.Link, which ...int) {
	for _, i := range which {
		proxies[i].Set(link)
	}
}

// Waiting for the stalled server even once in ten holds would outlast the context.
func TestRedlockDoesNotWaitForAStalledServer(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	setLinks(proxies, stack.Stalled, 2)
	ctx, cancel := context.WithTimeout(t.Context(), stacktest.Patience)
	defer cancel()
	for range 100 {
		stacktest.Check(t, stacktest.Must(locker.Acquire(ctx, "a"))(t).Release())
	}
}

func TestRedlockWithoutAMajorityFailsAndLeavesNoKeys(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	setLinks(proxies, stack.Down, 0, 1, 2)
	if _, err := locker.Acquire(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "fewer than 3") {
		t.Fatalf("Acquire returned %v", err)
	}
	target := inspect(t, locktest.Target{}, stacktest.Redlock(t).Addrs()...)
	stacktest.Eventually(t, "no key is left", func() bool { return target.Stored(t, t.Name()) == 0 })
}

// With counters of (1000,0,0,0,0), the first majority gives over 1000. The second lacks that server.
func TestRedlockTokensRiseAcrossMajorities(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	first := stacktest.Redlock(t)[0].Addr
	stacktest.Must(stack.RedisDo(t.Context(), first, "SET", fmt.Sprintf("%s:{%[1]s}:token", t.Name()), "1000"))(t)
	setLinks(proxies, stack.Down, 3, 4)
	before := stacktest.Must(locker.Acquire(t.Context(), "a"))(t)
	stacktest.Check(t, before.Release())
	setLinks(proxies, stack.Up, 3, 4)
	setLinks(proxies, stack.Down, 0, 1)
	var after *lock.Lease
	stacktest.Eventually(t, "the other majority answers", func() bool {
		after, _ = locker.Acquire(t.Context(), "a")
		return after != nil
	})
	defer after.Release()
	if before.Token() <= 1000 || after.Token() <= before.Token() {
		t.Fatalf("the tokens were %d, then %d", before.Token(), after.Token())
	}
}

// Two quick servers still have the lease. The three that lost it are slow, but for one.
func TestRedlockHearsOfALossFromSlowServers(t *testing.T) {
	t.Parallel()
	nodes, config := stacktest.Redlock(t), lock.Config{Prefix: t.Name(), TTL: time.Minute}
	addrs := nodes.Addrs()
	for i := range 2 {
		slow := stacktest.Proxy(t, addrs[i])
		slow.Delay(200 * time.Millisecond)
		addrs[i] = slow.Addr
	}
	backend := openRedlock(t, addrs, config)
	defer backend.Close()
	contender := backend.Contender([]string{"a"})
	stacktest.Must(contender.Acquire(t.Context(), lock.Forever))(t)
	all := inspect(t, locktest.Target{}, nodes.Addrs()...)
	stacktest.Eventually(t, "all five have the lease", func() bool { return all.Stored(t, t.Name()) == 5 })
	inspect(t, locktest.Target{}, nodes[:3].Addrs()...).Erase(t, t.Name())
	if err := contender.Renew(t.Context()); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("Renew returned %v", err)
	}
}

func TestRedlockRenewsAfterLosingPartOfItsMajority(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, 3*time.Second)
	setLinks(proxies, stack.Down, 3, 4)
	lease := stacktest.Must(locker.Acquire(t.Context(), "a"))(t)
	defer lease.Release()
	time.Sleep(300 * time.Millisecond) // until go-redis has stopped resending to those two
	setLinks(proxies, stack.Up, 3, 4)
	setLinks(proxies, stack.Down, 0, 1)
	select {
	case <-lease.Lost():
		t.Fatal("the lease was lost, though a majority of servers was there")
	case <-time.After(4 * time.Second):
	}
}
