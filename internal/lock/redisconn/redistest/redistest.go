// Package redistest is what the tests of the three locks on Redis share.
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

// AllowUser resets the user "shop" to rules, and also allows it the suite's prefixes, which begin with t.
func AllowUser(t *testing.T, rules []string, servers ...*stack.Process) {
	t.Helper()
	reset := []string{"ACL", "SETUSER", "shop", "reset", "resetchannels"}
	command := slices.Concat(reset, rules, []string{"~t*", "&t*"})
	for _, server := range servers {
		Do(t, server, command...)
	}
}

// Keys inspects the Redis keys on some servers. It ignores the counters of fencing tokens.
type Keys []*redis.Client

// KeysOn connects to the servers until the test ends.
func KeysOn(t *testing.T, addrs ...string) (keys Keys) {
	t.Helper()
	for _, addr := range addrs {
		node := redis.NewClient(&redis.Options{Addr: addr})
		t.Cleanup(func() { _ = node.Close() })
		keys = append(keys, node)
	}
	return keys
}

// Each calls f for every Redis key of a prefix.
func (k Keys) Each(t *testing.T, prefix string, f func(node *redis.Client, key string)) {
	t.Helper()
	for _, node := range k {
		for _, key := range stacktest.Must(node.Keys(t.Context(), prefix+":*").Result())(t) {
			if !strings.HasSuffix(key, "}:token") {
				f(node, key)
			}
		}
	}
}

// Count counts the Redis keys of a prefix. It serves as locktest.Target.Stored.
func (k Keys) Count(t *testing.T, prefix string) (n int) {
	t.Helper()
	k.Each(t, prefix, func(*redis.Client, string) { n++ })
	return n
}

// Erase deletes the Redis keys of a prefix. It serves as locktest.Target.Erase.
func (k Keys) Erase(t *testing.T, prefix string) {
	t.Helper()
	k.Each(t, prefix, func(node *redis.Client, key string) { node.Del(t.Context(), key) })
}

// KeyLock is the part of a key lock's target that looks at the servers.
func (k Keys) KeyLock() locktest.Target {
	putClockBack := func(t *testing.T, prefix string, by time.Duration) {
		t.Helper()
		k.Each(t, prefix, func(node *redis.Client, key string) { node.PExpire(t.Context(), key, by) })
	}
	return locktest.Target{Entries: k.Count, Stored: k.Count, Erase: k.Erase, PutClockBack: putClockBack}
}

// A Kind is one of the locks on one Redis deployment.
type Kind struct {
	Open func(redisconn.Server, lock.Config) (lock.Backend, error)
	// Inspect gives the part of a target that looks at the servers.
	Inspect func(Keys) locktest.Target
}

// target connects to addr as the manual's user. It first creates that user on masters, which store the locks.
func (k Kind) target(t *testing.T, mode redisconn.Mode, addr, query string, masters ...*stack.Process) locktest.Target {
	t.Helper()
	AllowUser(t, DocumentedACL(t), masters...)
	target := k.Inspect(KeysOn(t, stack.Group(masters).Addrs()...))
	target.Servers = []string{addr}
	target.Discovers = mode != redisconn.Single
	target.Open = func(t *testing.T, servers []string, config lock.Config) lock.Backend {
		t.Helper()
		server := redisconn.Server{URL: "redis://shop:secret@" + servers[0] + query, Mode: mode}
		return stacktest.Must(k.Open(server, config))(t)
	}
	return target
}

// Single is the lock on the tests' shared Redis.
func (k Kind) Single(t *testing.T) locktest.Target {
	t.Helper()
	return k.target(t, redisconn.Single, stacktest.Redis(t).Addr, "", stacktest.Redis(t))
}

// Sentinel is the lock on a new master, which a Sentinel announces.
func (k Kind) Sentinel(t *testing.T) locktest.Target {
	t.Helper()
	s := stacktest.Must(stacktest.New(t).RedisSentinel(t.Context()))(t)
	// The stack's Sentinel is quick to fail over, which a busy test machine must not trigger.
	Do(t, s.Monitor, "SENTINEL", "SET", "shop", "down-after-milliseconds", "30000")
	return k.target(t, redisconn.Sentinel, s.Monitor.Addr, "?master_name=shop", s.Primary)
}

// Cluster is the lock on a new Cluster, whose nodes it also returns.
func (k Kind) Cluster(t *testing.T) (locktest.Target, stack.Group) {
	t.Helper()
	nodes := stacktest.Must(stacktest.RedisCluster(t.Context(), stacktest.New(t), nil))(t)
	return k.target(t, redisconn.Cluster, nodes[0].Addr, "", nodes...), nodes
}

// Monitor starts MONITOR on a server. await reads on until a line matches, and returns the pattern's groups.
func Monitor(t *testing.T, server *stack.Process) (await func(pattern string) []string) {
	t.Helper()
	conn := stacktest.Must(new(net.Dialer).DialContext(t.Context(), "tcp", server.Addr))(t)
	t.Cleanup(func() { _ = conn.Close() })
	stacktest.Check(t, conn.SetDeadline(time.Now().Add(stacktest.Patience)))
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
