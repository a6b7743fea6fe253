package etcdlock

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/lock"
)

// A slot is an etcd key and a lease, which serve one attempt at a time.
//
// The lease is reused because granting a lease costs a Raft commit. Concurrent attempts do not share a lease.
// If one attempt failed to delete its etcd key, the other attempts' renewals would keep that etcd key alive for ever.
type slot struct {
	key   string
	lease clientv3.LeaseID // zero if there is none
	ttl   time.Duration    // as etcd granted it
	sent  time.Time        // when the grant or the last good renewal was sent
}

// fresh reports whether more than nine tenths of the lease is left.
func (s *slot) fresh() bool { return time.Since(s.sent) < s.ttl/10 }

// prepare gives an idle slot a fresh lease. It renews the old lease if it can, and otherwise asks for a new lease.
func (s *slot) prepare(ctx context.Context, client *clientv3.Client, ttl time.Duration) error {
	if s.lease != 0 && s.fresh() {
		return nil
	}
	if s.lease != 0 && time.Since(s.sent) < s.ttl {
		err := s.renew(ctx, client)
		if err == nil {
			return nil
		}
	}

	sent := time.Now()
	granted, err := client.Grant(ctx, int64(math.Ceil(ttl.Seconds())))
	if err != nil {
		return err
	}
	s.lease = granted.ID
	s.ttl = time.Duration(granted.TTL) * time.Second
	s.sent = sent
	return nil
}

func (s *slot) renew(ctx context.Context, client *clientv3.Client) error {
	sent := time.Now()
	_, err := client.KeepAliveOnce(ctx, s.lease)
	if err == nil {
		s.sent = sent
	}
	return asLost(err)
}

func (s *slot) revoke(ctx context.Context, client *clientv3.Client) error {
	_, err := client.Revoke(ctx, s.lease)
	if err != nil && !errors.Is(asLost(err), lock.ErrLost) {
		return err
	}
	s.lease = 0
	return nil
}

// slots is a pool of idle slots. The zero value is ready.
//
// etcd keeps a deleted key until a compaction. With a new etcd key for each attempt,
// reading the queue would therefore take longer and longer.
type slots struct {
	mu   sync.Mutex
	idle []*slot
}

// get returns the slot that was used last, or a new slot if none is idle.
func (s *slots) get(newKey func() string) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return &slot{key: newKey()}
	}
	last := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return last
}

// put returns a slot to the pool. The caller must be sure that no earlier write of its etcd key can still take effect.
func (s *slots) put(free *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, free)
}

// asLost turns etcd's error for an ended lease into lock.ErrLost.
func asLost(err error) error {
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return lock.ErrLost
	}
	return err
}
