// Package etcdlock queues for a name in etcd.
//
// Exclusion: each waiter writes a leased key, and the oldest key holds the
// lock. A waiter watches only the key before its own.
// Token: the revision that created the holder's key.
// Breaks when: the holder stalls past its lease, or the cluster is restored from a backup.
package etcdlock

import (
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"shop/internal/lock"
)

// A Cluster says how to reach etcd.
type Cluster struct {
	Endpoints          []string
	Username, Password string
	TLS                *tls.Config
}

// Lock is a lock.Backend.
type Lock struct {
	cluster Cluster
	config  lock.Config
	owners  *lock.Owners
	leases  leasePool

	open    context.Context // ends at Close
	close   context.CancelFunc
	dialing chan struct{} // a mutex that can be waited for with a context
	client  *clientv3.Client
}

// New connects on first use, so that the service can start while etcd is away.
func New(cluster Cluster, config lock.Config) *Lock {
	l := &Lock{cluster: cluster, config: config, owners: lock.NewOwners(), dialing: make(chan struct{}, 1)}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

// connect lets a dial outlive its caller: checking a password can take etcd longer than any caller waits.
func (l *Lock) connect(ctx context.Context) (*clientv3.Client, error) {
	select {
	case l.dialing <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if client := l.client; client != nil {
		<-l.dialing
		return client, nil
	}
	dialed := make(chan error, 1)
	go func() {
		defer func() { <-l.dialing }()
		var err error
		l.client, err = l.dial()
		dialed <- err
	}()
	select {
	case err := <-dialed:
		if err != nil {
			return nil, err
		}
		return l.client, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Lock) dial() (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Context:   l.open,
		Endpoints: l.cluster.Endpoints, Username: l.cluster.Username, Password: l.cluster.Password, TLS: l.cluster.TLS,
		DialTimeout: 30 * time.Second, DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: l.config.TTL,
		Logger: zap.NewNop(),
		// gRPC's own pause between dials grows to two minutes.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: 5 * time.Second,
		})},
	})
}

// Ping makes a linearizable read, which needs a quorum.
func (l *Lock) Ping(ctx context.Context) error {
	client, err := l.connect(ctx)
	if err == nil {
		_, err = client.Get(clientv3.WithRequireLeader(ctx), l.config.Prefix+"/", clientv3.WithCountOnly())
	}
	return err
}

// Close implements lock.Backend. Idle leases carry no key and run out by themselves.
func (l *Lock) Close() error {
	l.close()
	l.dialing <- struct{}{}
	defer func() { <-l.dialing }()
	if l.client == nil {
		return nil
	}
	if err := l.client.Close(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Contender implements lock.Backend. Escaping keeps "a/b" out of the range of "a".
func (l *Lock) Contender(name string) lock.Contender {
	queue := l.config.Prefix + "/" + url.PathEscape(name) + "/"
	return &contender{lock: l, queue: queue, key: queue + l.owners.Next()}
}
