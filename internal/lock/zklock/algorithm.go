// Package zklock implements a lock in ZooKeeper: an ephemeral sequential node for each attempt.
//
// Exclusion: each attempt creates one node that lists its lock keys. An attempt holds a key when no earlier node
// lists that key. A waiter watches only the node that blocks it, so a release does not wake every waiter.
//
// The nodes' sequence numbers have 32 bits, and can overflow within weeks if the queue is never empty.
// So nodes are ordered by the zxid (transaction id) that created them. A zxid has 64 bits and gives the same order.
//
// Fencing token: the queue's pzxid, which is the zxid of the last creation or deletion of a node in the queue, as read
// when the holder found the key free. The next holder acquires the key only after this holder's node has been deleted,
// so it reads a higher pzxid.
//
// Breaks when: the holder stalls past its session timeout, or the ensemble loses its data.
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
func (a *attempt) Join(ctx context.Context, keys queuelock.KeyList) (queuelock.Snapshot, error) {
	if err := a.connect(ctx); err != nil {
		return queuelock.Snapshot{}, err
	}

	l := a.lock
	conn := a.session.conn
	stopTimeout := a.session.transport.startTimeout()
	var created string
	err := l.withContainers(conn, func() (err error) {
		created, err = conn.Create(l.nodePath(a.namePrefix), []byte(keys), zk.FlagEphemeralSequential, l.acl())
		return err
	})
	stopTimeout()
	if errors.Is(err, zk.ErrNoAuth) {
		a.session = nil // No node was created, so Release has nothing to delete.
	}
	if err != nil {
		return queuelock.Snapshot{}, err
	}

	a.node = path.Base(created)
	a.wanted = keys.ToSet()
	l.cache.put(queuelock.Entry{ID: a.node, Keys: keys})
	return a.ReadQueue(ctx)
}

// AwaitChange watches the node that blocks the attempt. It uses GetW, because ExistsW would leave a watch on a node
// that is already deleted.
func (a *attempt) AwaitChange(ctx context.Context, blocker queuelock.Entry) {
	stopTimeout := a.session.transport.startTimeout()
	keys, _, changed, err := a.session.conn.GetW(a.lock.nodePath(blocker.ID))
	stopTimeout()

	if err == nil && queuelock.KeyList(keys) == blocker.Keys {
		select {
		case <-changed:
		case <-a.connected.Done():
		case <-ctx.Done():
		}
	}
}

// Renew only checks that the node still exists. The ZooKeeper client's heartbeats keep the session alive.
func (a *attempt) Renew(context.Context) error {
	stopTimeout := a.session.transport.startTimeout()
	defer stopTimeout()
	exists, _, err := a.session.conn.Exists(a.lock.nodePath(a.node))
	if err == nil && !exists {
		return lock.ErrLost
	}
	return err
}

// Release deletes the attempt's node through the current session, which need not be the session that created the node.
func (a *attempt) Release(ctx context.Context) (err error) {
	if a.session == nil {
		return nil
	}
	defer func() { a.updateReleaseDeadline(err) }()
	session, _, err := a.lock.awaitSession(ctx)
	if err != nil {
		return err
	}
	stopTimeout := session.transport.startTimeout()
	defer stopTimeout()

	if a.node == "" {
		err := a.findNode(session.conn)
		if err != nil || a.node == "" {
			return err
		}
	}
	return ignoreNoNode(session.conn.Delete(a.lock.nodePath(a.node), anyVersion))
}
