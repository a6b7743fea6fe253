package redislock_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redisconn/redistest"
	"shop/internal/lock/redislock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	stacktest.Main(m)
}

var kind = redistest.Kind{
	Open:    func(s redisconn.Server, c lock.Config) (lock.Backend, error) { return redislock.New(s, c) },
	Inspect: redistest.Keys.KeyLock,
}

func TestSingle(t *testing.T)   { locktest.RunFromInside(t, kind.Single(t)) }
func TestSentinel(t *testing.T) { locktest.Run(t, kind.Sentinel(t)) }

func TestCluster(t *testing.T) {
	target, _ := kind.Cluster(t)
	locktest.Run(t, target)
}

func onItsOwnRedis(t *testing.T) (*lock.Locker, *stack.Process) {
	t.Helper()
	server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
	config := lock.Config{Prefix: "shop", TTL: time.Minute}
	backend := stacktest.Must(redislock.New(redisconn.Server{URL: "redis://" + server.Addr}, config))(t)
	locker := lock.New(backend, lock.Options{Config: config})
	t.Cleanup(func() { _ = locker.Close() })
	return locker, server
}

func TestMonitorShowsTheRecipe(t *testing.T) {
	t.Parallel()
	locker, server := onItsOwnRedis(t)
	await := redistest.Monitor(t, server)
	stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "product/cap"))(t).Release())
	await(`"SET" "shop:\{shop\}:lock:product/cap" "\S+" "NX" "PX" "60000"`)
	await(`"INCR" "shop:\{shop\}:token"`)
	await(`"DEL" "shop:\{shop\}:lock:product/cap"`)
}

func TestAnotherProgramsKeyIsWaitedForAndKept(t *testing.T) {
	t.Parallel()
	const key = "shop:{shop}:lock:b"
	for _, set := range []string{"SET KEY theirs", "SET KEY theirs NX PX 3600000", "HSET KEY theirs 1"} {
		locker, server := onItsOwnRedis(t)
		redistest.Do(t, server, strings.Fields(strings.Replace(set, "KEY", key, 1))...)
		state := func() string {
			return redistest.Do(t, server, "DUMP", key) + redistest.Do(t, server, "PEXPIRETIME", key)
		}
		before := state()

		ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		_, err := locker.Take(ctx, []string{"a", "b"}, lock.Forever)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("after %s, a wait returned %v", set, err)
		}
		stacktest.Eventually(t, "the waiter has left", func() bool {
			return redistest.KeysOn(t, server.Addr).Count(t, "shop") == 1
		})
		rest := stacktest.Must(locker.Take(t.Context(), []string{"a", "b"}, 50*time.Millisecond))(t)
		if won := slices.Collect(maps.Keys(rest.Tokens())); !slices.Equal(won, []string{"a"}) {
			t.Errorf("after %s, a wait that gave up won %q", set, won)
		}
		stacktest.Check(t, rest.Release())
		if state() != before {
			t.Errorf("after %s, the key was changed", set)
		}

		time.AfterFunc(50*time.Millisecond, func() { _, _ = stack.RedisDo(t.Context(), server.Addr, "DEL", key) })
		stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "b"))(t).Release())
	}
}
