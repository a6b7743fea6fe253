package zklock_test

import (
	"errors"
	"io"
	"log"
	"regexp"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/zklock"
	"shop/loadtest/stack/stacktest"
)

func TestMain(m *testing.M) { stacktest.Main(m) }

func adminClient(t *testing.T, servers []string) *zk.Conn {
	t.Helper()
	conn, _, err := zk.Connect(servers, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	stacktest.Check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func newTarget(t *testing.T, servers []string) locktest.Target {
	t.Helper()
	conn := adminClient(t, servers)
	childPaths := func(t *testing.T, parents ...string) (paths []string) {
		t.Helper()
		stacktest.Must(conn.Sync("/"))(t)
		for _, parent := range parents {
			children, _, err := conn.Children(parent)
			if !errors.Is(err, zk.ErrNoNode) {
				stacktest.Check(t, err)
			}
			for _, child := range children {
				paths = append(paths, parent+"/"+child)
			}
		}
		return paths
	}
	return locktest.Target{
		Servers: servers, IsFair: true, UsesSession: true,
		Open: func(_ *testing.T, servers []string, config lock.Config) lock.Backend {
			return zklock.New(zklock.Ensemble{Servers: servers}, config)
		},
		CountEntries: func(t *testing.T, prefix string) int {
			t.Helper()
			return len(childPaths(t, childPaths(t, "/"+prefix)...))
		},
		CountStored: func(t *testing.T, prefix string) int {
			t.Helper()
			stacktest.Must(conn.Sync("/"))(t)
			_, stat, err := conn.Exists("/" + prefix)
			stacktest.Check(t, err)
			return int(stat.NumChildren)
		},
		Erase: func(t *testing.T, prefix string) {
			t.Helper()
			for _, node := range childPaths(t, childPaths(t, "/"+prefix)...) {
				stacktest.Check(t, conn.Delete(node, -1))
			}
		},
	}
}

func TestOneServer(t *testing.T) {
	locktest.RunWhiteBox(t, newTarget(t, stacktest.ZooKeeper(t).Addrs()))
}

func TestEnsembleOfThree(t *testing.T) {
	locktest.Run(t, newTarget(t, stacktest.Must(stacktest.New(t).ZooKeeper(t.Context(), 3))(t).Addrs()))
}

func newLocker(t *testing.T, ensemble zklock.Ensemble, ttl time.Duration) *lock.Locker {
	t.Helper()
	config := lock.Config{Prefix: t.Name(), TTL: ttl}
	l := lock.New(zklock.New(ensemble, config), lock.Options{Config: config, Renew: true})
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestWaiterWhoseNodeIsGoneNeverAcquires(t *testing.T) {
	servers := stacktest.ZooKeeper(t).Addrs()
	l := newLocker(t, zklock.Ensemble{Servers: servers}, time.Minute)
	target := newTarget(t, servers)
	holder := stacktest.Must(l.Acquire(t.Context(), "a"))(t)
	defer holder.Release()
	conn := adminClient(t, servers)
	queue := "/" + t.Name() + "/queue"
	first, _, err := conn.Children(queue)
	stacktest.Check(t, err)
	result := make(chan error, 1)
	go func() {
		_, err := l.Acquire(t.Context(), "a")
		result <- err
	}()
	stacktest.Eventually(t, "the waiter is in the queue", func() bool { return target.CountEntries(t, t.Name()) == 2 })
	both, _, err := conn.Children(queue)
	stacktest.Check(t, err)
	for _, node := range both {
		if node != first[0] {
			stacktest.Check(t, conn.Delete(queue+"/"+node, -1))
		}
	}
	stacktest.Check(t, holder.Release())
	if err := stacktest.Receive(t, "the waiter", result); !errors.Is(err, lock.ErrLost) {
		t.Fatalf("the waiter got %v", err)
	}
}

func TestNodesAreEphemeralAndSequential(t *testing.T) {
	servers := stacktest.ZooKeeper(t).Addrs()
	l := newLocker(t, zklock.Ensemble{Servers: servers}, time.Minute)
	conn := adminClient(t, servers)
	queue := "/" + t.Name() + "/queue"
	for _, key := range []string{"a", "b"} {
		defer stacktest.Must(l.Acquire(t.Context(), key))(t).Release()
	}
	nodes, _, err := conn.Children(queue)
	stacktest.Check(t, err)
	numbers := map[string]string{}
	for _, node := range nodes {
		keys, stat, err := conn.Get(queue + "/" + node)
		stacktest.Check(t, err)
		if stat.EphemeralOwner == 0 {
			t.Errorf("%s is not ephemeral", node)
		}
		numbers[string(keys)] = regexp.MustCompile(`-\d{10}$`).FindString(node)
	}
	if numbers["a"] == "" || numbers["a"] >= numbers["b"] {
		t.Errorf("the nodes are %q", nodes)
	}
}

// The holder's node has the highest possible sequence number, so the next attempt's number is lower although its node
// is created later.
func TestOrderSurvivesSequenceNumberOverflow(t *testing.T) {
	servers := stacktest.ZooKeeper(t).Addrs()
	l := newLocker(t, zklock.Ensemble{Servers: servers}, time.Minute)
	defer stacktest.Must(l.Acquire(t.Context(), "other"))(t).Release()
	holder := "/" + t.Name() + "/queue/holder-2147483647"
	stacktest.Must(adminClient(t, servers).Create(holder, []byte("a"), zk.FlagEphemeral, zk.WorldACL(zk.PermAll)))(t)
	if _, err := l.TryAcquire(t.Context(), "a"); !errors.Is(err, lock.ErrHeld) {
		t.Fatalf("a try returned %v", err)
	}
}

func TestReconnectsToAServerThatLostItsData(t *testing.T) {
	server := stacktest.Must(stacktest.New(t).ZooKeeper(t.Context(), 1))(t)
	l := newLocker(t, zklock.Ensemble{Servers: server.Addrs()}, 2*time.Second)
	canLock := func() bool {
		lease, err := l.Acquire(t.Context(), "a")
		return err == nil && lease.Release() == nil
	}
	stacktest.Eventually(t, "the lock works", canLock)
	stacktest.Check(t, server.Group[0].Wipe(t.Context()))
	stacktest.Eventually(t, "the lock works again", canLock)
}

func TestContentionLeavesNoWatches(t *testing.T) {
	server := stacktest.Must(stacktest.New(t).ZooKeeper(t.Context(), 1))(t)
	l := newLocker(t, zklock.Ensemble{Servers: server.Addrs()}, time.Minute)
	var workers errgroup.Group
	for range 4 {
		workers.Go(func() error {
			for range 100 {
				lease, err := l.Acquire(t.Context(), "a")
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
	stacktest.Check(t, workers.Wait())
	if watches := stacktest.Must(server.FourLetterField(t.Context(), "wchs", "Total watches"))(t); watches != "0" {
		t.Fatalf("%s watches are left", watches)
	}
}

func TestDigestKeepsOthersOut(t *testing.T) {
	servers := stacktest.ZooKeeper(t).Addrs()
	owner := newLocker(t, zklock.Ensemble{Servers: servers, Digest: "shop:secret"}, time.Minute)
	lease := stacktest.Must(owner.Acquire(t.Context(), "a"))(t)
	if _, _, err := adminClient(t, servers).Children("/" + t.Name() + "/queue"); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("a client without the digest that listed the queue got %v", err)
	}
	stacktest.Check(t, lease.Release())
}
