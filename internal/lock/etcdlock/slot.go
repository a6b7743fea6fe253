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

// A slot is an etcd key and an etcd lease, which successive attempts reuse. It serves one attempt at a time.
//
// The lease is reused because granting a lease costs a Raft commit. The etcd key is reused because etcd keeps a deleted
// key in its index until a compaction, so a new key for each attempt would make reading the queue slower and slower.
//
// Concurrent attempts do not share a lease. If they did, and one attempt failed to delete its etcd key, the other
// attempts' renewals would keep that etcd key alive for ever.
type slot struct {
	key    string
	lease  clientv3.LeaseID // zero if there is none
	ttl    time.Duration    // as etcd granted it
	sentAt time.Time        // when the request that created or last renewed the lease was sent
}

// isFresh reports whether more than nine tenths of the lease is left.
func (s *slot) isFresh() bool { return time.Since(s.sentAt) < s.ttl/10 }

// prepare makes sure that the slot's lease is fresh. It keeps a fresh lease, renews an older one if it can, and
// otherwise asks for a new lease.
func (s *slot) prepare(ctx context.Context, client *clientv3.Client, ttl time.Duration) error {
	if s.lease != 0 && s.isFresh() {
		return nil
	}
	if s.lease != 0 && time.Since(s.sentAt) < s.ttl {
		err := s.renew(ctx, client)
		if err == nil {
			return nil
		}
	}

	sentAt := time.Now()
	granted, err := client.Grant(ctx, int64(math.Ceil(ttl.Seconds())))
	if err != nil {
		return err
	}
	s.lease = granted.ID
	s.ttl = time.Duration(granted.TTL) * time.Second
	s.sentAt = sentAt
	return nil
}

func (s *slot) renew(ctx context.Context, client *clientv3.Client) error {
	sentAt := time.Now()
	_, err := client.KeepAliveOnce(ctx, s.lease)
	if err == nil {
		s.sentAt = sentAt
	}
	return translateLeaseError(err)
}

func (s *slot) revoke(ctx context.Context, client *clientv3.Client) error {
	_, err := client.Revoke(ctx, s.lease)
	if err != nil && !errors.Is(translateLeaseError(err), lock.ErrLost) {
		return err
	}
	s.lease = 0
	return nil
}

// A slotPool has the slots that no attempt is using. The zero value is an empty pool.
type slotPool struct {
	mu   sync.Mutex
	idle []*slot
}

// get returns the most recently recycled slot. If no slot is idle, it returns a new one, whose etcd key comes from
// newKey.
func (s *slotPool) get(newKey func() string) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return &slot{key: newKey()}
	}
	last := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return last
}

// recycle returns a slot to the pool.
// The caller must be sure that no earlier write of the slot's etcd key can still take effect.
func (s *slotPool) recycle(free *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, free)
}

// translateLeaseError turns etcd's error for an ended lease into lock.ErrLost.
func translateLeaseError(err error) error {
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return lock.ErrLost
	}
	return err
}
