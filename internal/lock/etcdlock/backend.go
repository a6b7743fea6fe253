package etcdlock

import (
	"context"
	"crypto/tls"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/lock"
	"shop/internal/lock/queuelock"
)

// A Cluster says how to reach etcd.
type Cluster struct {
	Endpoints          []string
	Username, Password string
	TLS                *tls.Config
}

// Lock implements lock.Backend.
type Lock struct {
	cluster  Cluster
	config   lock.Config
	ownerIDs *lock.OwnerIDs
	slots    slotPool

	lifetime   context.Context // ends at Close
	markClosed context.CancelFunc
	running    sync.WaitGroup // counts the goroutines that probe members

	mu      sync.Mutex
	members []*member // created on first use
	route   *route    // nil until a probe has succeeded
	search  *search   // nil unless a search is running
	lastErr error     // the latest failure of a member; nil again once a probe succeeds
}

// New returns a Lock that connects on first use, so that the service can start while etcd is unreachable.
func New(cluster Cluster, config lock.Config) *Lock {
	l := &Lock{cluster: cluster, config: config, ownerIDs: lock.NewOwnerIDs()}
	l.lifetime, l.markClosed = context.WithCancel(context.Background())
	return l
}

// queuePrefix returns the prefix of every attempt's etcd key.
func (l *Lock) queuePrefix() string { return l.config.Prefix + "/queue/" }

// NewAttempt implements lock.Backend.
func (l *Lock) NewAttempt(lockKeys []string) lock.Attempt {
	return queuelock.NewAttempt(&attempt{lock: l}, lockKeys)
}

// Ping sends a transaction whose condition is always false, so nothing is written.
// etcd still commits the transaction through a quorum, and checks the user's permissions and the space quota.
func (l *Lock) Ping(ctx context.Context) error {
	key := l.queuePrefix() + "probe"
	return l.sendWithRetries(ctx, func(ctx context.Context, client *clientv3.Client) error {
		never := clientv3.Compare(clientv3.Version(key), "<", 0)
		write := clientv3.OpPut(key, "")
		read := clientv3.OpGet(l.queuePrefix(), clientv3.WithPrefix())
		_, err := client.Txn(ctx).If(never).Then(write, read).Commit()
		return err
	})
}

// Close implements lock.Backend. Close does not revoke idle leases, which have no etcd key and expire by themselves.
func (l *Lock) Close() error {
	l.mu.Lock()
	l.markClosed()
	members := l.members
	l.mu.Unlock()
	l.running.Wait()
	for _, m := range members {
		_ = m.client.Close() // The error would only say that the client's context has ended.
	}
	return nil
}
