// Package etcdlock implements a lock in etcd: a leased etcd key for each attempt, ordered by create revision.
//
// Exclusion: each attempt writes one etcd key, whose value lists the lock keys that the attempt wants.
// An attempt holds a lock key when no etcd key with a lower create revision lists it.
// A waiter watches only the etcd key that blocks it, so a release does not wake every waiter.
//
// Fencing token: the revision that created the holder's etcd key.
//
// Breaks when: the holder stalls past its lease, or the cluster is restored from a backup.
//
// Package queuelock has the loop that joins the queue, waits and reads the queue again.
package etcdlock

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/clock"
	"shop/internal/lock"
	"shop/internal/lock/queuelock"
)

// Join writes the attempt's etcd key and reads the queue, in one transaction.
func (a *attempt) Join(ctx context.Context, lockKeys queuelock.KeyList) (queuelock.Snapshot, error) {
	reply, err := a.putAndReadQueue(ctx, lockKeys)
	if err != nil {
		return queuelock.Snapshot{}, err
	}
	entries := reply.Responses[1].GetResponseRange().Kvs
	return a.snapshot(reply.Header.Revision, entries)
}

// AwaitChange watches the etcd key that blocks the attempt. It also returns when the attempt's lease needs renewing.
func (a *attempt) AwaitChange(ctx context.Context, blocker queuelock.Entry) {
	ctx, cancel := context.WithDeadline(ctx, a.slot.sentAt.Add(a.slot.ttl/3))
	defer cancel()
	r, err := a.lock.currentRoute(ctx)
	if err == nil {
		err = r.awaitChange(ctx, blocker.ID, a.readRevision)
	}
	if err != nil {
		clock.Sleep(ctx, 10*time.Millisecond) // A watch that keeps failing must not cause a busy loop.
	}
}

// Renew keeps the lease alive. It also checks the etcd key, which can be deleted while its lease is valid.
func (a *attempt) Renew(ctx context.Context) error {
	return a.lock.sendWithRetries(ctx, func(ctx context.Context, client *clientv3.Client) error {
		if err := a.slot.renew(ctx, client); err != nil {
			return err
		}
		return a.commitIfOwner(ctx, client)
	})
}

// Release deletes the attempt's etcd key. If a put may still be in flight, Release revokes the lease instead,
// because etcd refuses a put whose lease has ended.
func (a *attempt) Release(ctx context.Context) error {
	if a.slot == nil {
		return nil
	}
	var err error
	if a.putsInFlight > 0 {
		err = a.lock.sendWithRetries(ctx, a.slot.revoke)
	} else if a.createRevision != 0 {
		err = a.lock.sendWithRetries(ctx, func(ctx context.Context, client *clientv3.Client) error {
			return a.commitIfOwner(ctx, client, clientv3.OpDelete(a.slot.key))
		})
	}
	if err != nil && !errors.Is(err, lock.ErrLost) {
		return err
	}

	a.lock.slots.recycle(a.slot)
	a.slot = nil
	return nil
}
