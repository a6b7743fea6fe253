// Package redistest has helpers for the tests of redislock, redisfair and redlock.
package redistest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/redisconn"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// Do sends one command, and returns its reply as text.
func Do(t *testing.T, server *stack.Process, command ...string) string {
	t.Helper()
	return stacktest.Must(stack.RedisDo(t.Context(), server.Addr, command...))(t)
}

// DocumentedACL returns the ACL rules that the manual gives the user "shop".
func DocumentedACL(t *testing.T) (rules []string) {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	page := stacktest.Must(os.ReadFile(filepath.Join(here, "../../../../../docs/3-operate/4-lock-servers.md")))(t)
	for _, line := range regexp.MustCompile(`(?m)^ACL SETUSER shop (.*)$`).FindAllSubmatch(page, -1) {
		rules = append(rules, strings.Fields(string(line[1]))...)
	}
	if len(rules) == 0 {
		t.Fatal("the manual has no ACL")
	}
	return rules
}

// AllowUser resets the user "shop" to rules, and also lets that user access the Redis keys and channels of package
// locktest, whose names all begin with "t".
func AllowUser(t *testing.T, rules []string, servers ...*stack.Process) {
	t.Helper()
	reset := []string{"ACL", "SETUSER", "shop", "reset", "resetchannels"}
	command := slices.Concat(reset, rules, []string{"~t*", "&t*"})
	for _, server := range servers {
		Do(t, server, command...)
	}
}

// An Inspector reads and changes the Redis keys on some servers. It ignores the counters of fencing tokens.
type Inspector []*redis.Client

// NewInspector returns an Inspector for the servers at addrs. Its connections close when the test ends.
func NewInspector(t *testing.T, addrs ...string) (inspector Inspector) {
	t.Helper()
	for _, addr := range addrs {
		node := redis.NewClient(&redis.Options{Addr: addr})
		t.Cleanup(func() { _ = node.Close() })
		inspector = append(inspector, node)
	}
	return inspector
}

// Each calls f for every Redis key of a prefix, except the token counter.
func (in Inspector) Each(t *testing.T, prefix string, f func(node *redis.Client, key string)) {
	t.Helper()
	for _, node := range in {
		for _, key := range stacktest.Must(node.Keys(t.Context(), prefix+":*").Result())(t) {
			if !strings.HasSuffix(key, "}:token") {
				f(node, key)
			}
		}
	}
}

// Count counts the Redis keys of a prefix. It serves as locktest.Target.CountStored.
func (in Inspector) Count(t *testing.T, prefix string) (n int) {
	t.Helper()
	in.Each(t, prefix, func(*redis.Client, string) { n++ })
	return n
}

// Erase deletes the Redis keys of a prefix. It serves as locktest.Target.Erase.
func (in Inspector) Erase(t *testing.T, prefix string) {
	t.Helper()
	in.Each(t, prefix, func(node *redis.Client, key string) { node.Del(t.Context(), key) })
}

// KeyLockTarget returns a Target with only the inspection functions set, for redislock and redlock.
func (in Inspector) KeyLockTarget() locktest.Target {
	setClockBack := func(t *testing.T, prefix string, by time.Duration) {
		t.Helper()
		in.Each(t, prefix, func(node *redis.Client, key string) { node.PExpire(t.Context(), key, by) })
	}
	return locktest.Target{CountEntries: in.Count, CountStored: in.Count, Erase: in.Erase, SetClockBack: setClockBack}
}

// A LockType is a lock that runs on one Redis deployment: redislock or redisfair.
type LockType struct {
	Open func(redisconn.Server, lock.Config) (lock.Backend, error)
	// Inspect returns a Target with only the inspection functions and the backend's properties set.
	Inspect func(Inspector) locktest.Target
}

// target returns a Target that connects to addr as the user that the manual describes. It first creates that user on
// masters, which are the servers that store the locks.
func (lt LockType) target(
	t *testing.T, mode redisconn.Mode, addr, query string, masters ...*stack.Process,
) locktest.Target {
	t.Helper()
	AllowUser(t, DocumentedACL(t), masters...)
	target := lt.Inspect(NewInspector(t, stack.Group(masters).Addrs()...))
	target.Servers = []string{addr}
	target.DiscoversServers = mode != redisconn.Single
	target.Open = func(t *testing.T, servers []string, config lock.Config) lock.Backend {
		t.Helper()
		server := redisconn.Server{URL: "redis://shop:secret@" + servers[0] + query, Mode: mode}
		return stacktest.Must(lt.Open(server, config))(t)
	}
	return target
}

// Single returns a Target on the tests' shared Redis.
func (lt LockType) Single(t *testing.T) locktest.Target {
	t.Helper()
	return lt.target(t, redisconn.Single, stacktest.Redis(t).Addr, "", stacktest.Redis(t))
}

// Sentinel returns a Target on a new master, which a Sentinel announces.
func (lt LockType) Sentinel(t *testing.T) locktest.Target {
	t.Helper()
	s := stacktest.Must(stacktest.New(t).RedisSentinel(t.Context()))(t)
	// Package stack configures a fast failover. Slow it down, so that a busy test machine does not trigger one.
	Do(t, s.Sentinel, "SENTINEL", "SET", "shop", "down-after-milliseconds", "30000")
	return lt.target(t, redisconn.Sentinel, s.Sentinel.Addr, "?master_name=shop", s.Primary)
}

// Cluster returns a Target on a new Cluster, and the Cluster's nodes.
func (lt LockType) Cluster(t *testing.T) (locktest.Target, stack.Group) {
	t.Helper()
	nodes := stacktest.Must(stacktest.RedisCluster(t.Context(), stacktest.New(t), nil))(t)
	return lt.target(t, redisconn.Cluster, nodes[0].Addr, "", nodes...), nodes
}

// Monitor starts MONITOR on a server. The function await reads the output until a line matches pattern,
// and returns the pattern's submatches.
func Monitor(t *testing.T, server *stack.Process) (await func(pattern string) []string) {
	t.Helper()
	conn := stacktest.Must(new(net.Dialer).DialContext(t.Context(), "tcp", server.Addr))(t)
	t.Cleanup(func() { _ = conn.Close() })
	stacktest.Check(t, conn.SetDeadline(time.Now().Add(stacktest.WaitTimeout)))
	stacktest.Must(fmt.Fprint(conn, "MONITOR\r\n"))(t)
	lines := bufio.NewReader(conn)
	await = func(pattern string) []string {
		t.Helper()
		for wanted := regexp.MustCompile(pattern); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				t.Fatalf("MONITOR never showed %s: %v", pattern, err)
			}
			if found := wanted.FindStringSubmatch(line); found != nil {
				return found[1:]
			}
		}
	}
	await(`^\+OK`)
	return await
}
