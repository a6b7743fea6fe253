package etcdlock

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/lock"
)

// A lease serves one contender at a time. With a session shared by all, a key
// that could not be deleted would be kept alive for ever; here it runs out.
type lease struct {
	id   clientv3.LeaseID
	ttl  time.Duration
	sent time.Time
}

// fresh says that nearly all of the lease is left.
func (l *lease) fresh() bool { return time.Since(l.sent) < l.ttl/10 }

func (l *lease) renew(ctx context.Context, client *clientv3.Client) error {
	sent := time.Now()
	_, err := client.KeepAliveOnce(ctx, l.id)
	if err == nil {
		l.sent = sent
	}
	return asLost(err)
}

func asLost(err error) error {
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return lock.ErrLost
	}
	return err
}

// A leasePool keeps leases that carry no key, because granting one costs a Raft commit.
type leasePool struct {
	mu   sync.Mutex
	idle []*lease
}

func (p *leasePool) get(ctx context.Context, client *clientv3.Client, ttl time.Duration) (*lease, error) {
	if l := p.pop(); l != nil && (l.fresh() || l.renew(ctx, client) == nil) {
		return l, nil
	}
	sent := time.Now()
	granted, err := client.Grant(ctx, int64(math.Ceil(ttl.Seconds())))
	if err != nil {
		return nil, err
	}
	return &lease{id: granted.ID, ttl: time.Duration(granted.TTL) * time.Second, sent: sent}, nil
}

func (p *leasePool) pop() *lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(l *lease) bool { return time.Since(l.sent) > l.ttl })
	if len(p.idle) == 0 {
		return nil
	}
	l := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return l
}

func (p *leasePool) put(l *lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, l)
}
