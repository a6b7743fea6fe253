package zklock_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"shop/internal/lock"
	"shop/internal/lock/locktest"
	"shop/internal/lock/zklock"
	"shop/loadtest/stack"
	"shop/loadtest/stack/stacktest"
)

// Each client picks a server at random. With nine clients, it is almost certain that some are connected to the leader,
// or will try it next.
func TestLockingResumesWhileTheLeaderIsFrozen(t *testing.T) {
	t.Parallel()
	const ttl = 10 * time.Second // the ensemble takes over 3 s to elect a leader, whatever the TTL
	ensemble := stacktest.Must(stacktest.New(t).ZooKeeper(t.Context(), 3))(t)
	lockers := make([]*lock.Locker, 9)
	for i := range lockers {
		lockers[i] = newLocker(t, zklock.Ensemble{Servers: ensemble.Addrs()}, ttl)
	}
	locktest.CheckLockingResumes(t, lockers, stacktest.Must(ensemble.Leader(t.Context()))(t).Freeze, 2*ttl)
}

// awaitPingError waits until Ping fails with an error that contains all the words.
func awaitPingError(t *testing.T, l *lock.Locker, words ...string) {
	t.Helper()
	stacktest.Eventually(t, "Ping says "+strings.Join(words, " and "), func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		err := l.Ping(ctx)
		if err == nil {
			t.Fatal("Ping passed")
		}
		for _, word := range words {
			if !strings.Contains(err.Error(), word) {
				return false
			}
		}
		return true
	})
}

func TestWrongDigestFailsPingAndAcquire(t *testing.T) {
	t.Parallel()
	servers := stacktest.ZooKeeper(t).Addrs()
	owner := newLocker(t, zklock.Ensemble{Servers: servers, Digest: "shop:secret"}, time.Minute)
	defer stacktest.Must(owner.Acquire(t.Context(), "a"))(t).Release()
	stacktest.Check(t, owner.Ping(t.Context()))
	for _, digest := range []string{"shop:wrong", ""} {
		unauthorized := newLocker(t, zklock.Ensemble{Servers: servers, Digest: digest}, time.Minute)
		awaitPingError(t, unauthorized, "ZOOKEEPER_DIGEST")
		_, err := unauthorized.Acquire(t.Context(), "b")
		if err == nil || !strings.Contains(err.Error(), "ZOOKEEPER_DIGEST") {
			t.Errorf("with the digest %q, Acquire returned %v", digest, err)
		}
	}
}

func TestPingReportsWhyAConnectionFailed(t *testing.T) {
	t.Parallel()
	proxy := stacktest.Proxy(t, stacktest.ZooKeeper(t).Addrs()[0])
	proxy.Set(stack.Stalled)
	ensemble := zklock.Ensemble{Servers: []string{proxy.Addr}}
	awaitPingError(t, newLocker(t, ensemble, time.Second), proxy.Addr, "did not answer")
	proxy.Close()
	awaitPingError(t, newLocker(t, ensemble, time.Second), proxy.Addr, "connection refused")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certs := stacktest.Certs(t)
	addr := stacktest.ZooKeeperWithTLS(t, certs)
	pair := stacktest.Must(tls.LoadX509KeyPair(certs.Cert, certs.Key))(t)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	lockerWithRoots := func(roots *x509.CertPool) *lock.Locker {
		tlsConfig := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}
		return newLocker(t, zklock.Ensemble{Servers: []string{addr}, TLS: tlsConfig}, time.Minute)
	}
	// On a busy machine, a new server's first handshake can take longer than one request may.
	trusted := lockerWithRoots(roots)
	stacktest.Check(t, stack.Await(t.Context(), "a session over TLS", trusted.Ping))
	stacktest.Check(t, stacktest.Must(trusted.Acquire(t.Context(), "a"))(t).Release())
	awaitPingError(t, lockerWithRoots(x509.NewCertPool()), addr, "unknown authority")
}
