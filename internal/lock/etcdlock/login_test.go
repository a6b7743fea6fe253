package etcdlock_test

import (
	"context"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"shop/internal/lock"
	"shop/internal/lock/etcdlock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

const password = "secret"

// etcdWithUsers starts an etcd with authentication.
// The user "writer" may read and write the keys under shop/, and the user "reader" may only read them.
func etcdWithUsers(tb testing.TB) *stack.Etcd {
	tb.Helper()
	server := stacktest.Must(stacktest.New(tb).Etcd(tb.Context(), 1, nil))(tb)
	ctx := tb.Context()
	client := adminClient(tb, server.Addrs())
	for user, permission := range map[string]clientv3.PermissionType{
		"root":   clientv3.PermissionType(clientv3.PermReadWrite),
		"writer": clientv3.PermissionType(clientv3.PermReadWrite),
		"reader": clientv3.PermissionType(clientv3.PermRead),
	} {
		stacktest.Must(client.UserAdd(ctx, user, password))(tb)
		stacktest.Must(client.RoleAdd(ctx, user))(tb)
		rangeEnd := clientv3.GetPrefixRangeEnd("shop/")
		stacktest.Must(client.RoleGrantPermission(ctx, user, "shop/", rangeEnd, permission))(tb)
		stacktest.Must(client.UserGrantRole(ctx, user, user))(tb)
	}
	stacktest.Must(client.AuthEnable(ctx))(tb)
	return server
}

func lockerForUser(tb testing.TB, server *stack.Etcd, user, password string) *lock.Locker {
	tb.Helper()
	config := lock.Config{Prefix: "shop", TTL: time.Minute}
	cluster := etcdlock.Cluster{Endpoints: server.Addrs(), Username: user, Password: password}
	l := lock.New(etcdlock.New(cluster, config), lock.Options{Config: config, Renew: true})
	tb.Cleanup(func() { _ = l.Close() })
	return l
}

// contend makes the lockers compete for one key, until their total number of acquisitions reaches holds.
func contend(ctx context.Context, lockers []*lock.Locker, holds int) error {
	var begun atomic.Int64
	var workers errgroup.Group
	for _, l := range lockers {
		workers.Go(func() error {
			for begun.Add(1) <= int64(holds) {
				lease, err := l.Acquire(ctx, "a")
				if err != nil {
					return err
				}
				if err := lease.Release(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// awaitLogins waits, as a readiness check would, until every locker has logged in.
// With the race detector, etcd may take longer to check a password than a lock request waits.
func awaitLogins(t *testing.T, lockers []*lock.Locker) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), stacktest.WaitTimeout)
	defer cancel()
	for _, l := range lockers {
		stacktest.Check(t, l.Ping(ctx))
	}
}

// callCount returns how many calls of a gRPC method the server has received.
func callCount(t *testing.T, server *stack.Etcd, method string) int {
	t.Helper()
	metrics := stacktest.Must(server.Metrics(t.Context(), server.Group[0]))(t)
	counter := regexp.MustCompile(`grpc_server_started_total\{grpc_method="` + method + `".*\} (\d+)`)
	found := counter.FindStringSubmatch(metrics)
	if found == nil {
		t.Fatalf("etcd has no count of %s", method)
	}
	return stacktest.Must(strconv.Atoi(found[1]))(t)
}

func TestWithAPassword(t *testing.T) {
	t.Parallel()
	server := etcdWithUsers(t)
	writers := make([]*lock.Locker, 3)
	for i := range writers {
		writers[i] = lockerForUser(t, server, "writer", password)
	}

	t.Run("WaitsReuseLoginsAndWatches", func(t *testing.T) {
		const holds = 300
		awaitLogins(t, writers)
		stacktest.Check(t, contend(t.Context(), writers, holds))
		if logins := callCount(t, server, "Authenticate"); logins != len(writers) {
			t.Errorf("%d clients logged in %d times", len(writers), logins)
		}
		if streams := callCount(t, server, "Watch"); streams == 0 || streams > holds/4 {
			t.Errorf("%d holds opened %d streams", holds, streams)
		}
	})
	t.Run("PingFailsForAUserWhoCannotLock", func(t *testing.T) {
		mustFailWith(t, lockerForUser(t, server, "reader", password), rpctypes.ErrPermissionDenied)
		mustFailWith(t, lockerForUser(t, server, "writer", "wrong"), rpctypes.ErrAuthFailed)
		mustFailWith(t, lockerForUser(t, server, "", ""), rpctypes.ErrUserEmpty)
	})
	t.Run("LogsInAgainWhenARestartForgetsTheToken", func(t *testing.T) {
		server.Group[0].Kill()
		stacktest.Check(t, server.Group[0].Start(t.Context()))
		awaitLogins(t, writers)
		stacktest.Check(t, contend(t.Context(), writers, 30))
	})
}

// BenchmarkHandOver makes four clients take turns on one key, without a password and with one.
func BenchmarkHandOver(b *testing.B) {
	run := func(name string, server *stack.Etcd, user string) {
		b.Run(name, func(b *testing.B) {
			lockers := make([]*lock.Locker, 4)
			for i := range lockers {
				lockers[i] = lockerForUser(b, server, user, password)
				stacktest.Check(b, lockers[i].Ping(b.Context()))
			}
			b.ResetTimer()
			stacktest.Check(b, contend(b.Context(), lockers, b.N))
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "holds/s")
		})
	}
	run("no-password", stacktest.Etcd(b), "")
	run("password", etcdWithUsers(b), "writer")
}
