package etcdlock

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/lock"
	"shop/internal/lock/queuelock"
)

// An attempt implements queuelock.BackendAttempt.
type attempt struct {
	lock *Lock
	slot *slot

	putsInFlight   int   // how many of the attempt's puts may still be in flight
	createRevision int64 // the revision that created the attempt's etcd key; zero until it is known
	readRevision   int64 // the revision at which the attempt last read the queue
}

// sendWithTimeout calls Lock.sendWithRetries, and limits all its retries together to Config.RequestTimeout.
func (a *attempt) sendWithTimeout(ctx context.Context, request requestFunc) error {
	ctx, cancel := a.lock.config.RequestContext(ctx)
	defer cancel()
	return a.lock.sendWithRetries(ctx, request)
}

// snapshot converts the queue's etcd keys, as read at revision, into a Snapshot, and updates the attempt's revisions.
// It returns lock.ErrLost if the attempt's own etcd key is gone, because such a waiter must never acquire the lock.
func (a *attempt) snapshot(revision int64, queue []*mvccpb.KeyValue) (queuelock.Snapshot, error) {
	own := slices.IndexFunc(queue, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == a.slot.key })
	if own < 0 {
		return queuelock.Snapshot{}, lock.ErrLost
	}
	a.createRevision = queue[own].CreateRevision
	a.readRevision = revision

	snapshot := queuelock.Snapshot{
		Token: lock.Token(a.createRevision),
		Grant: lock.Grant{SentAt: a.slot.sentAt, TTL: a.slot.ttl},
	}
	for _, kv := range queue {
		if kv.CreateRevision < a.createRevision {
			entry := queuelock.Entry{
				ID:       string(kv.Key),
				Position: kv.CreateRevision,
				Keys:     queuelock.KeyList(kv.Value),
			}
			snapshot.Ahead = append(snapshot.Ahead, entry)
		}
	}
	return snapshot, nil
}

func (a *attempt) ReadQueue(ctx context.Context) (snapshot queuelock.Snapshot, err error) {
	err = a.sendWithTimeout(ctx, func(ctx context.Context, client *clientv3.Client) error {
		if !a.slot.isFresh() {
			if err := a.slot.renew(ctx, client); err != nil {
				return err
			}
		}
		upToOwnKey := clientv3.WithMaxCreateRev(a.createRevision)
		reply, err := client.Get(ctx, a.lock.queuePrefix(), clientv3.WithPrefix(), upToOwnKey)
		if err == nil {
			snapshot, err = a.snapshot(reply.Header.Revision, reply.Kvs)
		}
		return err
	})
	return snapshot, err
}

// commitIfOwner runs ops if the attempt's etcd key still exists, and returns lock.ErrLost if not.
// It compares the create revision, so that a late request cannot affect the next attempt that uses the slot.
func (a *attempt) commitIfOwner(ctx context.Context, client *clientv3.Client, ops ...clientv3.Op) error {
	stillOurs := clientv3.Compare(clientv3.CreateRevision(a.slot.key), "=", a.createRevision)
	reply, err := client.Txn(ctx).If(stillOurs).Then(ops...).Commit()
	if err == nil && !reply.Succeeded {
		return lock.ErrLost
	}
	return translateLeaseError(err)
}

func (a *attempt) ShrinkKeys(ctx context.Context, lockKeys queuelock.KeyList) error {
	return a.sendWithTimeout(ctx, func(ctx context.Context, client *clientv3.Client) error {
		put := clientv3.OpPut(a.slot.key, string(lockKeys), clientv3.WithLease(a.slot.lease))
		return a.commitIfOwner(ctx, client, put)
	})
}

// takeSlot gives the attempt an etcd key and a lease.
// While a put may be in flight, the lease is not replaced: Release must revoke the lease that the put carries.
func (a *attempt) takeSlot(ctx context.Context, client *clientv3.Client) error {
	if a.slot == nil {
		a.slot = a.lock.slots.get(func() string { return a.lock.queuePrefix() + a.lock.ownerIDs.Next() })
	}
	if a.putsInFlight > 0 {
		return nil
	}
	return a.slot.prepare(ctx, client, a.lock.config.TTL)
}

// putAndReadQueue writes the attempt's etcd key and reads the queue. If etcd reports that the lease has ended, it
// starts again with a new lease.
func (a *attempt) putAndReadQueue(
	ctx context.Context, lockKeys queuelock.KeyList,
) (reply *clientv3.TxnResponse, err error) {
	err = a.sendWithTimeout(ctx, func(ctx context.Context, client *clientv3.Client) error {
		for {
			if err := a.takeSlot(ctx, client); err != nil {
				return err
			}
			a.putsInFlight++
			reply, err = client.Txn(ctx).Then(
				clientv3.OpPut(a.slot.key, string(lockKeys), clientv3.WithLease(a.slot.lease)),
				clientv3.OpGet(a.lock.queuePrefix(), clientv3.WithPrefix()),
			).Commit()
			switch {
			case err == nil:
				a.putsInFlight--
				return nil
			case !errors.Is(translateLeaseError(err), lock.ErrLost):
				return err
			}
			// The lease has ended, so no earlier put can take effect any more.
			a.slot.lease = 0
			a.putsInFlight = 0
		}
	})
	return reply, err
}
