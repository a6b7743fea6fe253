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

// An attempt is a queuelock.Attempt.
type attempt struct {
	lock *Lock
	slot *slot

	unanswered int   // how many of the attempt's puts may still be on their way
	created    int64 // the revision that created the attempt's etcd key
	seen       int64 // the revision at which the attempt last read the queue
}

// request is Lock.do with the timeout of one request.
func (a *attempt) request(ctx context.Context, ask request) error {
	ctx, cancel := a.lock.config.Request(ctx)
	defer cancel()
	return a.lock.do(ctx, ask)
}

// view turns the queue's etcd keys, as read at revision, into a View.
// view returns lock.ErrLost if the attempt's own etcd key is gone. Such a waiter must never get the lock.
func (a *attempt) view(revision int64, queue []*mvccpb.KeyValue) (queuelock.View, error) {
	own := slices.IndexFunc(queue, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == a.slot.key })
	if own < 0 {
		return queuelock.View{}, lock.ErrLost
	}
	a.created = queue[own].CreateRevision
	a.seen = revision

	view := queuelock.View{Token: lock.Token(a.created), Lease: lock.Grant{Sent: a.slot.sent, TTL: a.slot.ttl}}
	for _, kv := range queue {
		if kv.CreateRevision < a.created {
			entry := queuelock.Entry{ID: string(kv.Key), Position: kv.CreateRevision, Keys: queuelock.List(kv.Value)}
			view.Ahead = append(view.Ahead, entry)
		}
	}
	return view, nil
}

func (a *attempt) Look(ctx context.Context) (view queuelock.View, err error) {
	err = a.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		if !a.slot.fresh() {
			if err := a.slot.renew(ctx, client); err != nil {
				return err
			}
		}
		reply, err := client.Get(ctx, a.lock.queue(), clientv3.WithPrefix(), clientv3.WithMaxCreateRev(a.created))
		if err == nil {
			view, err = a.view(reply.Header.Revision, reply.Kvs)
		}
		return err
	})
	return view, err
}

// ifOurs runs ops if the attempt's etcd key still exists, and returns lock.ErrLost if not.
// ifOurs compares the create revision, so that a late request cannot affect the next attempt that uses the slot.
func (a *attempt) ifOurs(ctx context.Context, client *clientv3.Client, ops ...clientv3.Op) error {
	stillOurs := clientv3.Compare(clientv3.CreateRevision(a.slot.key), "=", a.created)
	reply, err := client.Txn(ctx).If(stillOurs).Then(ops...).Commit()
	if err == nil && !reply.Succeeded {
		return lock.ErrLost
	}
	return asLost(err)
}

func (a *attempt) Shorten(ctx context.Context, lockKeys queuelock.List) error {
	return a.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		return a.ifOurs(ctx, client, clientv3.OpPut(a.slot.key, string(lockKeys), clientv3.WithLease(a.slot.lease)))
	})
}

// takeSlot gives the attempt an etcd key and a lease.
// While a put may be on its way, the lease is not replaced: Leave must revoke the lease that the put carries.
func (a *attempt) takeSlot(ctx context.Context, client *clientv3.Client) error {
	if a.slot == nil {
		a.slot = a.lock.slots.get(func() string { return a.lock.queue() + a.lock.owners.Next() })
	}
	if a.unanswered > 0 {
		return nil
	}
	return a.slot.prepare(ctx, client, a.lock.config.TTL)
}

// put writes the attempt's etcd key and reads the queue. If the lease has ended, put starts again with a new lease.
func (a *attempt) put(ctx context.Context, lockKeys queuelock.List) (reply *clientv3.TxnResponse, err error) {
	err = a.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		for {
			if err := a.takeSlot(ctx, client); err != nil {
				return err
			}
			a.unanswered++
			reply, err = client.Txn(ctx).Then(
				clientv3.OpPut(a.slot.key, string(lockKeys), clientv3.WithLease(a.slot.lease)),
				clientv3.OpGet(a.lock.queue(), clientv3.WithPrefix()),
			).Commit()
			switch {
			case err == nil:
				a.unanswered--
				return nil
			case !errors.Is(asLost(err), lock.ErrLost):
				return err
			}
			// The lease has ended, so no earlier put can take effect any more.
			a.slot.lease = 0
			a.unanswered = 0
		}
	})
	return reply, err
}
