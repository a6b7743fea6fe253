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

var lockType = redistest.LockType{
	Open:    func(s redisconn.Server, c lock.Config) (lock.Backend, error) { return redislock.New(s, c) },
	Inspect: redistest.Inspector.KeyLockTarget,
}

func TestSingle(t *testing.T)   { locktest.RunWhiteBox(t, lockType.Single(t)) }
func TestSentinel(t *testing.T) { locktest.Run(t, lockType.Sentinel(t)) }

func TestCluster(t *testing.T) {
	target, _ := lockType.Cluster(t)
	locktest.Run(t, target)
}

func lockerOnNewRedis(t *testing.T) (*lock.Locker, *stack.Process) {
	t.Helper()
	server := stacktest.Must(stacktest.New(t).Redis(t.Context()))(t)
	config := lock.Config{Prefix: "shop", TTL: time.Minute}
	backend := stacktest.Must(redislock.New(redisconn.Server{URL: "redis://" + server.Addr}, config))(t)
	locker := lock.New(backend, lock.Options{Config: config})
	t.Cleanup(func() { _ = locker.Close() })
	return locker, server
}

func TestMonitorShowsSetNXIncrAndDel(t *testing.T) {
	t.Parallel()
	locker, server := lockerOnNewRedis(t)
	await := redistest.Monitor(t, server)
	stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "product/cap"))(t).Release())
	await(`"SET" "shop:\{shop\}:lock:product/cap" "\S+" "NX" "PX" "60000"`)
	await(`"INCR" "shop:\{shop\}:token"`)
	await(`"DEL" "shop:\{shop\}:lock:product/cap"`)
}

func TestAnotherProgramsKeyIsWaitedForAndKept(t *testing.T) {
	t.Parallel()
	const key = "shop:{shop}:lock:b"
	for _, command := range []string{"SET KEY theirs", "SET KEY theirs NX PX 3600000", "HSET KEY theirs 1"} {
		locker, server := lockerOnNewRedis(t)
		redistest.Do(t, server, strings.Fields(strings.Replace(command, "KEY", key, 1))...)
		keyState := func() string {
			return redistest.Do(t, server, "DUMP", key) + redistest.Do(t, server, "PEXPIRETIME", key)
		}
		before := keyState()

		ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		_, err := locker.AcquireMany(ctx, []string{"a", "b"}, lock.Forever)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("after %s, a wait returned %v", command, err)
		}
		stacktest.Eventually(t, "the waiter has left", func() bool {
			return redistest.NewInspector(t, server.Addr).Count(t, "shop") == 1
		})
		partial := stacktest.Must(locker.AcquireMany(t.Context(), []string{"a", "b"}, 50*time.Millisecond))(t)
		if acquired := slices.Collect(maps.Keys(partial.Tokens())); !slices.Equal(acquired, []string{"a"}) {
			t.Errorf("after %s, a wait that gave up won %q", command, acquired)
		}
		stacktest.Check(t, partial.Release())
		if keyState() != before {
			t.Errorf("after %s, the key was changed", command)
		}

		time.AfterFunc(50*time.Millisecond, func() { _, _ = stack.RedisDo(t.Context(), server.Addr, "DEL", key) })
		stacktest.Check(t, stacktest.Must(locker.Acquire(t.Context(), "b"))(t).Release())
	}
}
