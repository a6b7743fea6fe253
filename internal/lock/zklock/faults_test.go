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

// Each client picks a server at random. Of nine, some are all but sure to be on the leader, or to try it next.
func TestLockingResumesWhileTheLeaderIsFrozen(t *testing.T) {
	t.Parallel()
	const ttl = 10 * time.Second // the ensemble takes over 3 s to elect, whatever the TTL
	ensemble := stacktest.Must(stacktest.New(t).ZooKeeper(t.Context(), 3))(t)
	lockers := make([]*lock.Locker, 9)
	for i := range lockers {
		lockers[i] = locker(t, zklock.Ensemble{Servers: ensemble.Addrs()}, ttl)
	}
	locktest.ResumeAfter(t, lockers, stacktest.Must(ensemble.Leader(t.Context()))(t).Freeze, 2*ttl)
}

// awaitComplaint waits until Ping fails with all the words.
func awaitComplaint(t *testing.T, l *lock.Locker, words ...string) {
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

func TestWrongDigestIsNotReady(t *testing.T) {
	t.Parallel()
	servers := stacktest.ZooKeeper(t).Addrs()
	owner := locker(t, zklock.Ensemble{Servers: servers, Digest: "shop:secret"}, time.Minute)
	defer stacktest.Must(owner.Acquire(t.Context(), "a"))(t).Release()
	stacktest.Check(t, owner.Ping(t.Context()))
	for _, digest := range []string{"shop:wrong", ""} {
		stranger := locker(t, zklock.Ensemble{Servers: servers, Digest: digest}, time.Minute)
		awaitComplaint(t, stranger, "ZOOKEEPER_DIGEST")
		_, err := stranger.Acquire(t.Context(), "b")
		if err == nil || !strings.Contains(err.Error(), "ZOOKEEPER_DIGEST") {
			t.Errorf("with the digest %q, Acquire returned %v", digest, err)
		}
	}
}

func TestFailedConnectionIsNamed(t *testing.T) {
	t.Parallel()
	proxy := stacktest.Proxy(t, stacktest.ZooKeeper(t).Addrs()[0])
	proxy.Set(stack.Stalled)
	ensemble := zklock.Ensemble{Servers: []string{proxy.Addr}}
	awaitComplaint(t, locker(t, ensemble, time.Second), proxy.Addr, "did not answer")
	proxy.Close()
	awaitComplaint(t, locker(t, ensemble, time.Second), proxy.Addr, "connection refused")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certs := stacktest.Certs(t)
	addr := stacktest.ZooKeeperWithTLS(t, certs)
	pair := stacktest.Must(tls.LoadX509KeyPair(certs.Cert, certs.Key))(t)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	trusting := func(roots *x509.CertPool) *lock.Locker {
		secure := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}
		return locker(t, zklock.Ensemble{Servers: []string{addr}, TLS: secure}, time.Minute)
	}
	// On a busy machine, a new server's first handshake can take longer than one request may.
	trusted := trusting(roots)
	stacktest.Check(t, stack.Await(t.Context(), "a session over TLS", trusted.Ping))
	stacktest.Check(t, stacktest.Must(trusted.Acquire(t.Context(), "a"))(t).Release())
	awaitComplaint(t, trusting(x509.NewCertPool()), addr, "unknown authority")
}
