package etcdlock

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"shop/internal/lock"
	"shop/internal/lock/line"
)

// A place is a line.Place.
type place struct {
	lock *Lock
	slot *slot

	unanswered int   // how many of our puts may still be on their way
	created    int64 // the revision that created our key
	seen       int64 // the revision of our last view
}

// request is Lock.do under the bound of one request.
func (p *place) request(ctx context.Context, ask request) error {
	ctx, cancel := p.lock.config.Request(ctx)
	defer cancel()
	return p.lock.do(ctx, ask)
}

func (p *place) Join(ctx context.Context, names line.List) (view line.View, err error) {
	l := p.lock
	p.slot = l.slots.Get(func() *slot { return &slot{key: l.line() + l.owners.Next()} })
	err = p.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		for {
			if p.unanswered == 0 { // otherwise the lease must stay the one that Leave revokes
				if err := p.slot.prepare(ctx, client, l.config.TTL); err != nil {
					return err
				}
			}
			p.unanswered++
			reply, err := client.Txn(ctx).Then(
				clientv3.OpPut(p.slot.key, string(names), clientv3.WithLease(p.slot.lease)),
				clientv3.OpGet(l.line(), clientv3.WithPrefix()),
			).Commit()
			if errors.Is(asLost(err), lock.ErrLost) { // no put can land with a lease that has ended
				p.slot.lease, p.unanswered = 0, 0
				continue
			}
			if err != nil {
				return err
			}
			p.unanswered--
			view, err = p.view(reply.Header.Revision, reply.Responses[1].GetResponseRange().Kvs)
			return err
		}
	})
	return view, err
}

// view reads the line. A waiter whose own key is gone never wins.
func (p *place) view(revision int64, keys []*mvccpb.KeyValue) (line.View, error) {
	own := slices.IndexFunc(keys, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == p.slot.key })
	if own < 0 {
		return line.View{}, lock.ErrLost
	}
	p.created, p.seen = keys[own].CreateRevision, revision
	view := line.View{Token: lock.Token(p.created), Lease: lock.Grant{Sent: p.slot.sent, TTL: p.slot.ttl}}
	for _, kv := range keys {
		if kv.CreateRevision < p.created {
			view.Ahead = append(view.Ahead, line.Entry{ID: string(kv.Key), Position: kv.CreateRevision, Names: line.List(kv.Value)})
		}
	}
	return view, nil
}

func (p *place) Look(ctx context.Context) (view line.View, err error) {
	err = p.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		if !p.slot.fresh() {
			if err := p.slot.renew(ctx, client); err != nil {
				return err
			}
		}
		reply, err := client.Get(ctx, p.lock.line(), clientv3.WithPrefix(), clientv3.WithMaxCreateRev(p.created))
		if err == nil {
			view, err = p.view(reply.Header.Revision, reply.Kvs)
		}
		return err
	})
	return view, err
}

// Await also returns when our lease needs renewing.
func (p *place) Await(ctx context.Context, ahead line.Entry) {
	ctx, cancel := context.WithDeadline(ctx, p.slot.sent.Add(p.slot.ttl/3))
	defer cancel()
	r, err := p.lock.currentRoute(ctx)
	if err == nil {
		err = r.awaitChange(ctx, ahead.ID, p.seen)
	}
	if err != nil {
		_ = lock.Sleep(ctx, 10*time.Millisecond, nil) // a watch that keeps failing must not make us spin
	}
}

// ifOurs runs ops unless our key is gone. The check keeps a late request from touching the slot's next attempt.
func (p *place) ifOurs(ctx context.Context, client *clientv3.Client, ops ...clientv3.Op) error {
	reply, err := client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(p.slot.key), "=", p.created)).Then(ops...).Commit()
	if err == nil && !reply.Succeeded {
		return lock.ErrLost
	}
	return asLost(err)
}

func (p *place) Shorten(ctx context.Context, names line.List) error {
	return p.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		return p.ifOurs(ctx, client, clientv3.OpPut(p.slot.key, string(names), clientv3.WithLease(p.slot.lease)))
	})
}

func (p *place) Renew(ctx context.Context) error {
	return p.lock.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
		if err := p.slot.renew(ctx, client); err != nil {
			return err
		}
		return p.ifOurs(ctx, client) // the key can be deleted while its lease lives
	})
}

func (p *place) Leave(ctx context.Context) error {
	if p.slot == nil {
		return nil
	}
	var err error
	switch {
	case p.unanswered > 0: // without its lease, a late put cannot land
		err = p.lock.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
			_, err := client.Revoke(ctx, p.slot.lease)
			return asLost(err)
		})
	case p.created != 0:
		err = p.lock.do(ctx, func(ctx context.Context, client *clientv3.Client) error {
			return p.ifOurs(ctx, client, clientv3.OpDelete(p.slot.key))
		})
	}
	if err != nil && !errors.Is(err, lock.ErrLost) {
		return err
	}
	if p.unanswered > 0 {
		p.slot.lease = 0
	}
	p.lock.slots.Put(p.slot)
	p.slot = nil
	return nil
}
