package redisfair_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisconn/redistest"
	"shop/internal/lock/redisfair"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	stacktest.Main(m)
}

// postponeScript adds ARGV[1] milliseconds to the deadline of every attempt in a hash, and sets the hash's own TTL to
// that value.
const postponeScript = `
	for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
		local token, deadline, rest = string.match(redis.call('HGET', KEYS[1], field), '^(%d+) (%d+) (.*)$')
		if token then redis.call('HSET', KEYS[1], field, string.format('%s %d %s', token, deadline + ARGV[1], rest)) end
	end
	return redis.call('PEXPIRE', KEYS[1], ARGV[1])`

var lockType = redistest.LockType{
	Open: func(s redisconn.Server, c lock.Config) (lock.Backend, error) { return redisfair.New(s, c) },
	Inspect: func(inspector redistest.Inspector) locktest.Target {
		return locktest.Target{
			IsFair: true, CountStored: inspector.Count, Erase: inspector.Erase,
			CountEntries: func(t *testing.T, prefix string) (attempts int) {
				t.Helper()
				inspector.Each(t, prefix, func(node *redis.Client, key string) {
					for _, field := range stacktest.Must(node.HKeys(t.Context(), key).Result())(t) {
						if strings.HasSuffix(field, "/names") {
							attempts++
						}
					}
				})
				return attempts
			},
			SetClockBack: func(t *testing.T, prefix string, by time.Duration) {
				t.Helper()
				inspector.Each(t, prefix, func(node *redis.Client, key string) {
					stacktest.Check(t, node.Eval(t.Context(), postponeScript, []string{key}, by.Milliseconds()).Err())
				})
			},
		}
	},
}

func TestSingle(t *testing.T)   { locktest.RunWhiteBox(t, lockType.Single(t)) }
func TestSentinel(t *testing.T) { locktest.Run(t, lockType.Sentinel(t)) }

func TestCluster(t *testing.T) {
	target, nodes := lockType.Cluster(t)
	t.Run("Conformance", func(t *testing.T) { locktest.Run(t, target) })
	t.Run("ReleaseWakesOneWaiterOnAnyNode", func(t *testing.T) {
		published := func() (n int) {
			for _, node := range nodes {
				_, stats, _ := strings.Cut(redistest.Do(t, node, "INFO", "commandstats"), "cmdstat_publish:calls=")
				calls, _, _ := strings.Cut(stats, ",")
				count, _ := strconv.Atoi(calls) // Redis omits the line until the first PUBLISH.
				n += count
			}
			return n
		}
		const clients, holds = 8, 10
		before := published()
		var running sync.WaitGroup
		for range clients {
			config := lock.Config{Prefix: "test-contended", TTL: time.Minute}
			locker := lock.New(target.Open(t, nodes.Addrs(), config), lock.Options{Config: config})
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
