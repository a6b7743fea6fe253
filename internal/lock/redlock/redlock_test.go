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
	target := redistest.NewInspector(t, addrs...).KeyLockTarget()
	target.Servers = addrs
	target.Open = openRedlock
	locktest.RunWhiteBox(t, target)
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

func setLinks(proxies []*stack.Proxy, link stack.LinkState, indexes ...int) {
	for _, i := range indexes {
		proxies[i].Set(link)
	}
}

// If even one acquisition in ten waited for the stalled server's request timeout, the context would expire.
func TestDoesNotWaitForAStalledServer(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	setLinks(proxies, stack.Stalled, 2)
	ctx, cancel := context.WithTimeout(t.Context(), stacktest.WaitTimeout)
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
	inspector := redistest.NewInspector(t, stacktest.Redlock(t).Addrs()...)
	stacktest.Eventually(t, "no key is left", func() bool { return inspector.Count(t, t.Name()) == 0 })
}

// The servers' counters start at (1000,0,0,0,0). The first majority includes the first server, so its token is over
// 1000. The second majority does not include that server, and must still produce a higher token.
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

// Two fast servers still have the lease. Three servers have lost it, and two of those are slow, so Renew must wait for
// them to learn of the loss.
func TestRenewWaitsForSlowServersToReportALoss(t *testing.T) {
	t.Parallel()
	nodes := stacktest.Redlock(t)
	config := lock.Config{Prefix: t.Name(), TTL: time.Minute}
	addrs := nodes.Addrs()
	for i := range 2 {
		slow := stacktest.Proxy(t, addrs[i])
		slow.SetDelay(200 * time.Millisecond)
		addrs[i] = slow.Addr
	}
	backend := openRedlock(t, addrs, config)
	defer backend.Close()
	attempt := backend.NewAttempt([]string{"a"})
	stacktest.Must(attempt.Acquire(t.Context(), lock.Forever))(t)
	all := redistest.NewInspector(t, nodes.Addrs()...)
	stacktest.Eventually(t, "all five have the lease", func() bool { return all.Count(t, t.Name()) == 5 })
	redistest.NewInspector(t, nodes[:3].Addrs()...).Erase(t, t.Name())
	if err := attempt.Renew(t.Context()); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("Renew returned %v", err)
	}
}

func TestRenewsAfterLosingPartOfItsMajority(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, 3*time.Second)
	setLinks(proxies, stack.Down, 3, 4)
	lease := stacktest.Must(locker.Acquire(t.Context(), "a"))(t)
	defer lease.Release()
	time.Sleep(300 * time.Millisecond) // until go-redis has stopped resending to servers 3 and 4
	setLinks(proxies, stack.Up, 3, 4)
	setLinks(proxies, stack.Down, 0, 1)
	select {
	case <-lease.Lost():
		t.Fatal("the lease was lost, though a majority of the servers was reachable")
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
	ownerIDs := map[string]bool{}
	for _, await := range monitors {
		ownerIDs[await(`"SET" "\S+:lock:product/cap" "(\S+)" "NX" "PX" "60000"`)[0]] = true
		await(`"DEL" "\S+:lock:product/cap"`)
	}
	if len(ownerIDs) != 1 {
		t.Fatalf("the servers were given the owners %v", ownerIDs)
	}
}

// Another program holds the key "a" on servers 0 and 1, "b" on servers 3 and 4, and "c" on servers 0, 1 and 2. So "a"
// and "b" are each free on a majority, although only server 2 has both free.
func TestVotesAreCountedForEachKey(t *testing.T) {
	locker, _ := redlockBehindProxies(t, time.Minute)
	nodes := stacktest.Redlock(t)
	lockPrefix := fmt.Sprintf("%s:{%[1]s}:lock:", t.Name())
	for key, servers := range map[string][]int{"a": {0, 1}, "b": {3, 4}, "c": {0, 1, 2}} {
		for _, i := range servers {
			redistest.Do(t, nodes[i], "SET", lockPrefix+key, "theirs")
		}
	}
	lease := stacktest.Must(locker.AcquireMany(t.Context(), []string{"a", "b", "c"}, 200*time.Millisecond))(t)
	if tokens := lease.Tokens(); len(tokens) != 2 || tokens["c"] != 0 {
		t.Fatalf("the lease has %v", tokens)
	}
	inspector := redistest.NewInspector(t, nodes.Addrs()...)
	stacktest.Eventually(t, "c is released on the two servers that granted it", func() bool {
		return inspector.Count(t, t.Name()) == 5+5+3 // the servers that have "a", "b" and "c"
	})
	stacktest.Check(t, lease.Release())
	stacktest.Eventually(t, "only the other program's keys are left", func() bool {
		return inspector.Count(t, t.Name()) == 2+2+3
	})
}

// With one server stalled, the other four can repeatedly split their votes evenly between two clients.
func TestClientsTakeTurnsWhileAServerIsStalled(t *testing.T) {
	var lockers []*lock.Locker
	var links [][]*stack.Proxy
	for range 3 {
		locker, proxies := redlockBehindProxies(t, time.Minute)
		lockers = append(lockers, locker)
		links = append(links, proxies)
	}
	locktest.CheckLockingResumes(t, lockers, func() {
		for _, proxies := range links {
			setLinks(proxies, stack.Stalled, 2)
		}
	}, stacktest.WaitTimeout)
}

// Servers 3 and 4 respond too late for the first vote, but in time for the write-back. They have granted the key "b",
// so "b" has a majority in the write-back only.
func TestAKeyWithAMajorityOnlyInTheWriteBackIsNotAcquired(t *testing.T) {
	locker, proxies := redlockBehindProxies(t, time.Minute)
	stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "warm"))(t).Release())
	nodes := stacktest.Redlock(t)
	keyPrefix := fmt.Sprintf("%s:{%[1]s}:", t.Name())
	redistest.Do(t, nodes[0], "SET", keyPrefix+"token", "1000")
	redistest.Do(t, nodes[0], "SET", keyPrefix+"lock:b", "theirs")
	setLinks(proxies, stack.Stalled, 3, 4)
	proxies[2].SetDelay(time.Second)
	awaitCommand := redistest.Monitor(t, nodes[1])
	leases := make(chan *lock.Lease, 1)
	go func() {
		lease, _ := locker.AcquireMany(t.Context(), []string{"a", "b"}, 0)
		leases <- lease
	}()
	// The token is 1002 if the request for "warm" reached server 0 after that server's counter was set to 1000.
	awaitCommand(`"SET" "\S+:token" "100[12]"`)
	setLinks(proxies, stack.Up, 3, 4)
	lease := stacktest.Receive(t, "the lease", leases)
	if lease == nil || len(lease.Tokens()) != 1 || lease.Tokens()["a"] <= 1000 {
		t.Fatalf("the try acquired %v", lease)
	}
	stacktest.Check(t, lease.Release())
}
