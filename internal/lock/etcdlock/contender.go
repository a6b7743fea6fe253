package etcdlock

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/lock"
)

type contender struct {
	lock       *Lock
	queue, key string

	client   *clientv3.Client
	lease    *lease
	revision int64 // of our key; zero until the server has confirmed it
}

func (c *contender) Acquire(ctx context.Context, wait bool) (lock.Grant, error) {
	ctx = clientv3.WithRequireLeader(ctx) // a member cut off from its quorum would stay silent
	ahead, err := c.join(ctx)
	for err == nil && ahead != "" {
		if !wait {
			return lock.Grant{}, lock.ErrHeld
		}
		if err = c.await(ctx, ahead); err == nil {
			ahead, err = c.look(ctx)
		}
	}
	if err != nil {
		return lock.Grant{}, err
	}
	return lock.Grant{Token: lock.Token(c.revision), Sent: c.lease.sent, TTL: c.lease.ttl}, nil
}

// newestTwo selects our key and the one before it, among those created up to revision (0 for all).
func newestTwo(revision int64) []clientv3.OpOption {
	return []clientv3.OpOption{
		clientv3.WithPrefix(), clientv3.WithMaxCreateRev(revision), clientv3.WithLimit(2),
		clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortDescend),
	}
}

// keyAhead returns "" if we hold the lock. A waiter whose own key is gone never wins.
func (c *contender) keyAhead(newest []*mvccpb.KeyValue) (string, error) {
	switch {
	case len(newest) == 0 || string(newest[0].Key) != c.key:
		return "", lock.ErrLost
	case len(newest) == 1:
		return "", nil
	}
	return string(newest[1].Key), nil
}

func (c *contender) join(ctx context.Context) (ahead string, err error) {
	ctx, cancel := c.lock.config.Request(ctx)
	defer cancel()
	if c.client, err = c.lock.connect(ctx); err != nil {
		return "", err
	}
	for {
		if c.lease, err = c.lock.leases.get(ctx, c.client, c.lock.config.TTL); err != nil {
			return "", err
		}
		reply, err := c.client.Txn(ctx).Then(
			clientv3.OpPut(c.key, "", clientv3.WithLease(c.lease.id)),
			clientv3.OpGet(c.queue, newestTwo(0)...),
		).Commit()
		if errors.Is(asLost(err), lock.ErrLost) {
			continue // the idle lease was revoked
		}
		if err != nil {
			return "", err
		}
		c.revision = reply.Header.Revision
		return c.keyAhead(reply.Responses[1].GetResponseRange().Kvs)
	}
}

// look keeps our place alive and finds the key now ahead.
func (c *contender) look(ctx context.Context) (string, error) {
	ctx, cancel := c.lock.config.Request(ctx)
	defer cancel()
	if !c.lease.fresh() {
		if err := c.lease.renew(ctx, c.client); err != nil {
			return "", err
		}
	}
	reply, err := c.client.Get(ctx, c.queue, newestTwo(c.revision)...)
	if err != nil {
		return "", err
	}
	return c.keyAhead(reply.Kvs)
}

// await returns when it is time to look again: the key ahead is gone, the
// watch broke, or our lease needs renewing.
//
// etcd serves a watch from a past revision by a 100 ms catch-up loop. So this
// watches from now, and then checks that the key has not gone in between.
func (c *contender) await(ctx context.Context, ahead string) error {
	watching, cancel := context.WithDeadline(ctx, c.lease.sent.Add(c.lease.ttl/3))
	defer cancel()
	events := c.client.Watch(watching, ahead, clientv3.WithCreatedNotify(), clientv3.WithFilterPut())
	if created := <-events; !created.Created || created.Err() != nil {
		return lock.Sleep(ctx, 10*time.Millisecond, nil)
	}
	// The member that serves the watch may lag, so this read must be linearizable.
	if reply, err := c.client.Get(watching, ahead, clientv3.WithCountOnly()); err == nil && reply.Count > 0 {
		<-events
	}
	return ctx.Err()
}

func (c *contender) Renew(ctx context.Context) error {
	ctx = clientv3.WithRequireLeader(ctx)
	if err := c.lease.renew(ctx, c.client); err != nil {
		return err
	}
	// The key can be deleted while its lease lives.
	reply, err := c.client.Get(ctx, c.key, clientv3.WithCountOnly())
	if err == nil && reply.Count == 0 {
		return lock.ErrLost
	}
	return err
}

func (c *contender) Leave(ctx context.Context) error {
	if c.lease == nil {
		return nil
	}
	if c.revision == 0 {
		// Our put may still be on its way. Without its lease it cannot land.
		if _, err := c.client.Revoke(ctx, c.lease.id); err != nil && !errors.Is(asLost(err), lock.ErrLost) {
			return err
		}
	} else {
		if _, err := c.client.Delete(ctx, c.key); err != nil {
			return err
		}
		c.lock.leases.put(c.lease)
	}
	c.lease = nil
	return nil
}
