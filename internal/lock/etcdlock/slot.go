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

// A slot is a key and a lease, which serve one attempt at a time. The lease is
// used again because granting one costs a Raft commit. It is not shared by all
// attempts, because a key that could not be deleted would then be kept alive for ever.
type slot struct {
	key   string
	lease clientv3.LeaseID // zero if there is none
	ttl   time.Duration
	sent  time.Time
}

// fresh says that nearly all of the lease is left.
func (s *slot) fresh() bool { return time.Since(s.sent) < s.ttl/10 }

// prepare gives an idle slot a fresh lease.
func (s *slot) prepare(ctx context.Context, client *clientv3.Client, ttl time.Duration) error {
	if s.lease != 0 && (s.fresh() || time.Since(s.sent) < s.ttl && s.renew(ctx, client) == nil) {
		return nil
	}
	sent := time.Now()
	granted, err := client.Grant(ctx, int64(math.Ceil(ttl.Seconds())))
	if err == nil {
		s.lease, s.ttl, s.sent = granted.ID, time.Duration(granted.TTL)*time.Second, sent
	}
	return err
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

// slots keeps those that attempts have finished with. etcd keeps a deleted key until a compaction,
// so with a new key for each attempt, reading the queue would take longer and longer. The zero value is ready.
type slots struct {
	mu   sync.Mutex
	idle []*slot
}

// get returns the slot that was used last, or else a new one.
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

// put takes a slot back. No request to join with it may still be able to land.
func (s *slots) put(free *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, free)
}

func asLost(err error) error {
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return lock.ErrLost
	}
	return err
}
