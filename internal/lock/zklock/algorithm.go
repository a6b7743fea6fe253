// Package zklock is the lock in ZooKeeper: an ephemeral sequential node for each attempt.
//
// Exclusion: each attempt creates one node that lists its lock keys. An attempt holds a key when no earlier node
// lists that key. A waiter watches only the node that blocks it, so a release does not wake every waiter.
//
// The nodes' sequence numbers have 32 bits, and can overflow within weeks if the queue is never empty.
// So nodes are compared by the zxid that created them. The zxids have the same order and do not run out.
//
// Fencing token: the zxid of the queue's last change when the holder found the key free.
// The next holder gets the key only after a node has been deleted, so the next holder's zxid is higher.
//
// Breaks when: the holder stalls past its session, or the ensemble loses its data.
//
// Package queuelock has the loop that joins the queue, waits and reads the queue again.
package zklock

import (
	"context"
	"errors"
	"path"

	"github.com/go-zookeeper/zk"

	"shop/internal/lock"
	"shop/internal/lock/queuelock"
)

// Join creates the attempt's node and reads the queue.
func (a *attempt) Join(ctx context.Context, keys queuelock.List) (queuelock.View, error) {
	if err := a.connect(ctx); err != nil {
		return queuelock.View{}, err
	}

	l := a.lock
	conn := a.session.conn
	stopTimeout := a.session.wire.startTimeout()
	var created string
	err := l.inQueue(conn, func() (err error) {
		created, err = conn.Create(l.path(a.namePrefix), []byte(keys), zk.FlagEphemeralSequential, l.acl())
		return err
	})
	stopTimeout()
	if errors.Is(err, zk.ErrNoAuth) {
		a.session = nil // Leave has no node to delete.
	}
	if err != nil {
		return queuelock.View{}, err
	}

	a.node = path.Base(created)
	a.wanted = keys.Set()
	l.known.put(queuelock.Entry{ID: a.node, Keys: keys})
	return a.Look(ctx)
}

// Await watches the node that blocks the attempt.
// It uses GetW, because ExistsW would leave a watch on a node that is already gone.
func (a *attempt) Await(ctx context.Context, ahead queuelock.Entry) {
	stopTimeout := a.session.wire.startTimeout()
	keys, _, changed, err := a.session.conn.GetW(a.lock.path(ahead.ID))
	stopTimeout()

	if err == nil && queuelock.List(keys) == ahead.Keys {
		select {
		case <-changed:
		case <-a.connected.Done():
		case <-ctx.Done():
		}
	}
}

// Renew only checks that the node still exists. The client's pings keep the session alive.
func (a *attempt) Renew(context.Context) error {
	stopTimeout := a.session.wire.startTimeout()
	defer stopTimeout()
	exists, _, err := a.session.conn.Exists(a.lock.path(a.node))
	if err == nil && !exists {
		return lock.ErrLost
	}
	return err
}

// Leave deletes the attempt's node through the current session, which need not be the session that created the node.
func (a *attempt) Leave(ctx context.Context) (err error) {
	if a.session == nil {
		return nil
	}
	defer func() { a.endSessionUnless(err == nil) }()
	session, _, err := a.lock.connected(ctx)
	if err != nil {
		return err
	}
	stopTimeout := session.wire.startTimeout()
	defer stopTimeout()

	if a.node == "" {
		err := a.findNode(session.conn)
		if err != nil || a.node == "" {
			return err
		}
	}
	return unlessGone(session.conn.Delete(a.lock.path(a.node), -1))
}
