package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisconn/redistest"
	"shop/internal/lock/redlock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	stacktest.Main(m)
}

func openRedlock(t *testing.T, addrs []string, config lock.Config) lock.Backend {
	t.Helper()
	var servers []redisconn.Server
	for _, addr := range addrs {
		servers = append(servers, redisconn.Server{URL: "redis://" + addr})
	}
	return stacktest.Must(redlock.New(servers, config))(t)
}

func TestConformance(t *testing.T) {
	addrs := stacktest.Redlock(t).Addrs()
	target := redistest.KeysOn(t, addrs...).KeyLock()
	target.Servers = addrs
	target.Open = openRedlock
	locktest.RunFromInside(t, target)
}

// redlockBehindProxies returns a Redlock whose links to the five servers can each fail.
func redlockBehindProxies(t *testing.T, ttl time.Duration) (*lock.Locker, []*stack.Proxy) {
	t.Helper()
	var proxies []*stack.Proxy
	var addrs []string
	for _, addr := range stacktest.Redlock(t).Addrs() {
		proxy := stacktest.Proxy(t, addr)
		proxies = append(proxies, proxy)
		addrs = append(addrs, proxy.Addr)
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
func TestDoesNotWaitForAStalledServer(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	setLinks(proxies, stack.Stalled, 2)
	ctx, cancel := context.WithTimeout(t.Context(), stacktest.Patience)
	defer cancel()
	for range 100 {
		stacktest.Check(t, stacktest.Must(locker.Acquire(ctx, "a"))(t).Release())
	}
}

func TestWithoutAMajorityFailsAndLeavesNoKeys(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	setLinks(proxies, stack.Down, 0, 1, 2)
	if _, err := locker.Acquire(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "fewer than 3") {
		t.Fatalf("Acquire returned %v", err)
	}
	target := redistest.KeysOn(t, stacktest.Redlock(t).Addrs()...)
	stacktest.Eventually(t, "no key is left", func() bool { return target.Count(t, t.Name()) == 0 })
}

// With counters of (1000,0,0,0,0), the first majority gives over 1000. The second lacks that server.
func TestTokensRiseAcrossMajorities(t *testing.T) {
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

// Two quick servers still have the lease. Of the three servers that have lost it, two are slow.
func TestHearsOfALossFromSlowServers(t *testing.T) {
	t.Parallel()
	nodes := stacktest.Redlock(t)
	config := lock.Config{Prefix: t.Name(), TTL: time.Minute}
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
	all := redistest.KeysOn(t, nodes.Addrs()...)
	stacktest.Eventually(t, "all five have the lease", func() bool { return all.Count(t, t.Name()) == 5 })
	redistest.KeysOn(t, nodes[:3].Addrs()...).Erase(t, t.Name())
	if err := contender.Renew(t.Context()); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("Renew returned %v", err)
	}
}

func TestRenewsAfterLosingPartOfItsMajority(t *testing.T) {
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

func TestMonitorShowsOneOwnerOnEveryServer(t *testing.T) {
	locker, _ := redlockBehindProxies(t, time.Minute)
	var monitors []func(string) []string
	for _, node := range stacktest.Redlock(t) {
		monitors = append(monitors, redistest.Monitor(t, node))
	}
	stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "product/cap"))(t).Release())
	owners := map[string]bool{}
	for _, await := range monitors {
		owners[await(`"SET" "\S+:lock:product/cap" "(\S+)" "NX" "PX" "60000"`)[0]] = true
		await(`"DEL" "\S+:lock:product/cap"`)
	}
	if len(owners) != 1 {
		t.Fatalf("the servers were given the owners %v", owners)
	}
}

// Another program has a on servers 0 and 1, b on 3 and 4, and c on 0, 1 and 2. Only server 2 has both a and b free.
func TestVotesAreCountedForEachKey(t *testing.T) {
	locker, _ := redlockBehindProxies(t, time.Minute)
	nodes := stacktest.Redlock(t)
	key := fmt.Sprintf("%s:{%[1]s}:lock:", t.Name())
	for name, servers := range map[string][]int{"a": {0, 1}, "b": {3, 4}, "c": {0, 1, 2}} {
		for _, i := range servers {
			redistest.Do(t, nodes[i], "SET", key+name, "theirs")
		}
	}
	lease := stacktest.Must(locker.Take(t.Context(), []string{"a", "b", "c"}, 200*time.Millisecond))(t)
	if tokens := lease.Tokens(); len(tokens) != 2 || tokens["c"] != 0 {
		t.Fatalf("the lease has %v", tokens)
	}
	keys := redistest.KeysOn(t, nodes.Addrs()...)
	stacktest.Eventually(t, "c is given back on its minority", func() bool { return keys.Count(t, t.Name()) == 5+5+3 })
	stacktest.Check(t, lease.Release())
	stacktest.Eventually(t, "only the other program's keys are left", func() bool {
		return keys.Count(t, t.Name()) == 2+2+3
	})
}

// Four servers can split their votes two and two, again and again.
func TestContendersTakeTurnsPastAStalledServer(t *testing.T) {
	var lockers []*lock.Locker
	var links [][]*stack.Proxy
	for range 3 {
		locker, proxies := redlockBehindProxies(t, time.Minute)
		lockers = append(lockers, locker)
		links = append(links, proxies)
	}
	locktest.ResumeAfter(t, lockers, func() {
		for _, proxies := range links {
			setLinks(proxies, stack.Stalled, 2)
		}
	}, stacktest.Patience)
}

// Servers 3 and 4 answer too late for the first vote, but in time for the write-back. By then they have given b too.
func TestANameThatOnlyTheWriteBackGivesIsNotWon(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "warm"))(t).Release())
	nodes := stacktest.Redlock(t)
	stem := fmt.Sprintf("%s:{%[1]s}:", t.Name())
	redistest.Do(t, nodes[0], "SET", stem+"token", "1000")
	redistest.Do(t, nodes[0], "SET", stem+"lock:b", "theirs")
	setLinks(proxies, stack.Stalled, 3, 4)
	proxies[2].Delay(time.Second)
	writtenBack := redistest.Monitor(t, nodes[1])
	leases := make(chan *lock.Lease, 1)
	go func() {
		lease, _ := locker.Take(t.Context(), []string{"a", "b"}, 0)
		leases <- lease
	}()
	writtenBack(`"SET" "\S+:token" "100[12]"`) // the first lock may have reached that server late
	setLinks(proxies, stack.Up, 3, 4)
	lease := stacktest.Receive(t, "the lease", leases)
	if lease == nil || len(lease.Tokens()) != 1 || lease.Tokens()["a"] <= 1000 {
		t.Fatalf("the try won %v", lease)
	}
	stacktest.Check(t, lease.Release())
}
