package redislock_test

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/redislock"
	"shop/internal/stack"
	"shop/internal/stack/stacktest"
)

func do(t *testing.T, server *stack.Process, command ...string) string {
	t.Helper()
	return stacktest.Must(stack.RedisDo(t.Context(), server.Addr, command...))(t)
}

func newLocker(t *testing.T, server redislock.Server, ttl time.Duration) *lock.Locker {
	t.Helper()
	config := lock.Config{Prefix: "shop", TTL: ttl}
	locker := lock.New(stacktest.Must(redislock.NewFair(server, config))(t), lock.Options{Config: config, Renew: true})
	t.Cleanup(func() { _ = locker.Close() })
	return locker
}

func patient(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), stacktest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func awaitReady(t *testing.T, lockers ...*lock.Locker) {
	t.Helper()
	for _, locker := range lockers {
		stacktest.Check(t, stack.Await(patient(t), "Ping to pass", locker.Ping))
	}
}

// handOver has a hold two names until b waits for them, and fails unless b then gets them.
func handOver(t *testing.T, a, b *lock.Locker) {
	t.Helper()
	held := stacktest.Must(a.Take(patient(t), []string{"x", "y"}, lock.Forever))(t)
	released := make(chan error, 1)
	time.AfterFunc(100*time.Millisecond, func() { released <- held.Release() })
	next := stacktest.Must(b.Take(patient(t), []string{"y", "x"}, lock.Forever))(t)
	stacktest.Check(t, <-released)
	stacktest.Check(t, next.Release())
}

func TestPingFailsWhileNoLockCanBeTaken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, harm, mend, says string }{
		{"full", "CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM"},
		{"replica", "REPLICAOF 127.0.0.1 MASTER", "REPLICAOF NO ONE", "READONLY"},
		{"short of replicas", "CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", "NOREPLICAS"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
			locker := newLocker(t, redislock.Server{URL: "redis://" + server.Addr}, time.Minute)
			awaitReady(t, locker)
			if keys := do(t, server, "KEYS", "*"); keys != "[]" {
				t.Errorf("Ping left %s", keys)
			}
			master := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
			do(t, server, strings.Fields(strings.Replace(c.harm, "MASTER", portOf(master.Addr), 1))...)
			_, refusal := locker.Acquire(patient(t), "a")
			for _, err := range []error{refusal, locker.Ping(patient(t))} {
				if err == nil || !strings.Contains(err.Error(), c.says) {
					t.Errorf("got %v, want %s", err, c.says)
				}
			}
			do(t, server, strings.Fields(c.mend)...)
			awaitReady(t, locker)
			handOver(t, locker, locker)
		})
	}
}

func portOf(addr string) string { return strings.TrimPrefix(addr, "127.0.0.1:") }

// documentedACL is the rules that the manual gives its user.
func documentedACL(t *testing.T) (rules []string) {
	t.Helper()
	page := stacktest.Must(os.ReadFile("../../../docs/lock-servers.md"))(t)
	for _, line := range regexp.MustCompile(`(?m)^ACL SETUSER shop (.*)$`).FindAllSubmatch(page, -1) {
		rules = append(rules, strings.Fields(string(line[1]))...)
	}
	if len(rules) == 0 {
		t.Fatal("the manual has no ACL")
	}
	return rules
}

// allowUser gives the manual's user the suite's prefixes, which begin with t, beside its own.
func allowUser(t *testing.T, rules []string, servers ...*stack.Process) {
	t.Helper()
	for _, server := range servers {
		do(t, server, slices.Concat([]string{"ACL", "SETUSER", "shop", "reset", "resetchannels"}, rules, []string{"~t*", "&t*"})...)
	}
}

// That the rules are enough is shown by the suite, which runs under them.
func TestPingNeedsEachRuleOfTheDocumentedACL(t *testing.T) {
	t.Parallel()
	server, rules := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t), documentedACL(t)
	url := redislock.Server{URL: "redis://shop:secret@" + server.Addr}
	rules = slices.DeleteFunc(rules, func(rule string) bool { return strings.HasPrefix(rule, "+cluster") })
	for i, rule := range rules {
		t.Run("without "+rule, func(t *testing.T) {
			allowUser(t, slices.Delete(slices.Clone(rules), i, i+1), server)
			locker := newLocker(t, url, time.Minute)
			stacktest.Eventually(t, "Ping fails", func() bool { return locker.Ping(patient(t)) != nil })
			allowUser(t, rules, server)
			awaitReady(t, locker)
			handOver(t, locker, locker)
		})
	}
}

func TestLocksOutliveTheScriptCache(t *testing.T) {
	t.Parallel()
	own := stacktest.New(t)
	for mode, nodes := range map[redislock.Mode]stack.Group{
		redislock.Single:  stacktest.Must(own.RedisNodes(t.Context(), 1))(t),
		redislock.Cluster: stacktest.Must(own.RedisCluster(t.Context(), nil))(t),
	} {
		allowUser(t, documentedACL(t), nodes...)
		locker := newLocker(t, redislock.Server{URL: "redis://shop:secret@" + nodes[0].Addr, Mode: mode}, time.Minute)
		flush := func() {
			for _, node := range nodes {
				do(t, node, "SCRIPT", "FLUSH")
			}
		}
		for range 2 {
			held := stacktest.Must(locker.Take(patient(t), []string{"x", "y"}, 0))(t)
			if len(held.Tokens()) != 2 {
				t.Fatalf("%s: a try won %v", mode, held.Tokens())
			}
			flush()
			stacktest.Check(t, held.Release())
			flush()
		}
		stacktest.Check(t, locker.Ping(patient(t)))
	}
}
