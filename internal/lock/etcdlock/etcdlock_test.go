package etcdlock_test

import (
	"errors"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"shop/internal/lock"
	"shop/internal/lock/etcdlock"
	"shop/internal/lock/locktest"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func adminClient(tb testing.TB, endpoints []string) *clientv3.Client {
	tb.Helper()
	client := stacktest.Must(clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()}))(tb)
	tb.Cleanup(func() { _ = client.Close() })
	return client
}

func newTarget(t *testing.T, endpoints []string) locktest.Target {
	t.Helper()
	// The client uses only one member. Otherwise its connections to the other members could open after the check for
	// leaked goroutines has begun, and would then count as leaks.
	client := adminClient(t, endpoints[:1])
	count := func(t *testing.T, prefix string) int {
		t.Helper()
		reply := stacktest.Must(client.Get(t.Context(), prefix+"/", clientv3.WithPrefix(), clientv3.WithCountOnly()))(t)
		return int(reply.Count)
	}
	return locktest.Target{
		Servers: endpoints, IsFair: true, CountEntries: count, CountStored: count,
		Open: func(_ *testing.T, servers []string, config lock.Config) lock.Backend {
			return etcdlock.New(etcdlock.Cluster{Endpoints: servers}, config)
		},
		Erase: func(t *testing.T, prefix string) {
			t.Helper()
			stacktest.Must(client.Delete(t.Context(), prefix+"/", clientv3.WithPrefix()))(t)
		},
	}
}

func TestOneMember(t *testing.T) { locktest.RunWhiteBox(t, newTarget(t, stacktest.Etcd(t).Addrs())) }

func TestThreeMembers(t *testing.T) {
	locktest.Run(t, newTarget(t, stacktest.Must(stacktest.New(t).Etcd(t.Context(), 3, nil))(t).Addrs()))
}

func newLocker(t *testing.T, ttl time.Duration, endpoints ...string) *lock.Locker {
	t.Helper()
	config := lock.Config{Prefix: t.Name(), TTL: ttl}
	backend := etcdlock.New(etcdlock.Cluster{Endpoints: endpoints}, config)
	l := lock.New(backend, lock.Options{Config: config, Renew: true})
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// startWaiter starts acquiring "a", which another caller must be holding, and returns once the waiter is in the queue.
// It returns the waiter's etcd lease, and a channel for its result.
func startWaiter(t *testing.T, waiter *lock.Locker, client *clientv3.Client) (clientv3.LeaseID, <-chan error) {
	t.Helper()
	result := make(chan error, 1)
	go func() {
		lease, err := waiter.Acquire(t.Context(), "a")
		if err == nil {
			err = lease.Release()
		}
		result <- err
	}()
	var keys *clientv3.GetResponse
	stacktest.Eventually(t, "the waiter is in the queue", func() bool {
		keys = stacktest.Must(client.Get(t.Context(), t.Name()+"/", clientv3.WithLastCreate()...))(t)
		return keys.Count == 2
	})
	return clientv3.LeaseID(keys.Kvs[0].Lease), result
}

func TestWaiterWhoseLeaseEndedNeverAcquires(t *testing.T) {
	endpoints := stacktest.Etcd(t).Addrs()
	l := newLocker(t, time.Hour, endpoints...)
	client := adminClient(t, endpoints)
	holder := stacktest.Must(l.Acquire(t.Context(), "a"))(t)
	lease, result := startWaiter(t, l, client)
	stacktest.Must(client.Revoke(t.Context(), lease))(t)
	stacktest.Check(t, holder.Release())
	if err := stacktest.Receive(t, "the waiter", result); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("the waiter got %v", err)
	}
	stacktest.Check(t, stacktest.Must(l.Acquire(t.Context(), "a"))(t).Release())
}

func TestWaiterSurvivesCompaction(t *testing.T) {
	endpoints := stacktest.Etcd(t).Addrs()
	proxy := stacktest.Proxy(t, endpoints[0])
	client := adminClient(t, endpoints)
	holder := stacktest.Must(newLocker(t, time.Hour, endpoints...).Acquire(t.Context(), "a"))(t)
	_, result := startWaiter(t, newLocker(t, time.Hour, proxy.Addr), client)
	time.Sleep(500 * time.Millisecond) // Give the waiter time to start its watch.
	proxy.Set(stack.Down)
	stacktest.Check(t, holder.Release())
	for range 2 {
		put := stacktest.Must(client.Put(t.Context(), "elsewhere", ""))(t)
		stacktest.Must(client.Compact(t.Context(), put.Header.Revision, clientv3.WithCompactPhysical()))(t)
	}
	proxy.Set(stack.Up)
	stacktest.Check(t, stacktest.Receive(t, "the waiter", result))
}

func TestWaiterFailsWhenItsMemberLosesTheQuorum(t *testing.T) {
	cluster := stacktest.Must(stacktest.New(t).Etcd(t.Context(), 3, nil))(t)
	l := newLocker(t, time.Hour, cluster.Group[0].Addr)
	holder := stacktest.Must(l.Acquire(t.Context(), "a"))(t)
	_, result := startWaiter(t, l, adminClient(t, cluster.Addrs()))
	cluster.Group[1].Kill()
	cluster.Group[2].Kill()
	if stacktest.Receive(t, "the waiter to fail", result) == nil {
		t.Fatal("the waiter acquired the lock")
	}
	_ = holder.Release()
}

func TestReportsTheTTLGranted(t *testing.T) {
	l := newLocker(t, 2500*time.Millisecond, stacktest.Etcd(t).Addrs()...)
	lease := stacktest.Must(l.Acquire(t.Context(), "a"))(t)
	defer lease.Release()
	if lease.TTL() != 3*time.Second {
		t.Fatalf("the TTL is %s", lease.TTL())
	}
}
