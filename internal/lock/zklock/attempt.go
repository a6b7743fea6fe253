package zklock

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"shop/internal/lock"
	"shop/internal/lock/queuelock"
)

// An attempt is a queuelock.Attempt.
type attempt struct {
	lock *Lock
	// namePrefix is the name that Join asks for. The server appends a sequence number, and node is the result.
	namePrefix, node string

	session   *session
	connected context.Context // ends with the connection that created the node
	wanted    queuelock.Set
	created   int64       // the zxid of the node; read only if another node lists a wanted key
	others    []string    // the nodes that may be ahead and list a wanted key; nil before the first Look
	giveUp    *time.Timer // ends the session if the node cannot be deleted
}

func (a *attempt) Look(ctx context.Context) (queuelock.View, error) {
	if a.connected.Err() != nil {
		return queuelock.View{}, zk.ErrConnectionClosed
	}
	stopTimeout := a.session.wire.startTimeout()
	defer stopTimeout()

	for {
		// Without this check, a cancelled attempt would list the queue again for every other attempt that leaves.
		if err := ctx.Err(); err != nil {
			return queuelock.View{}, err
		}
		sent := time.Now()
		changed, err := a.list()
		if err != nil {
			return queuelock.View{}, err
		}
		ahead, err := a.readOthers()
		if errors.Is(err, zk.ErrNoNode) {
			continue // A holder may have left since the listing, and the token must be later than that deletion.
		}
		lease := lock.Grant{Sent: sent, TTL: a.lock.config.TTL, Broken: a.connected}
		return queuelock.View{Ahead: ahead, Token: lock.Token(changed), Lease: lease}, err
	}
}

// list lists the queue, drops deleted nodes from a.others, and returns the zxid of the queue's last change.
// list returns lock.ErrLost if the attempt's own node is gone. A waiter without a node must never get the lock.
func (a *attempt) list() (changed int64, err error) {
	nodes, stat, err := a.session.conn.Children(a.lock.queue())
	if unlessGone(err) != nil {
		return 0, err
	}
	listed := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		listed[node] = true
	}
	if !listed[a.node] {
		return 0, lock.ErrLost
	}

	a.lock.known.keepOnly(listed)
	if a.others == nil {
		a.others = nodes
	}
	a.others = slices.DeleteFunc(a.others, func(node string) bool { return node == a.node || !listed[node] })
	return stat.Pzxid, nil
}

// readOthers returns the nodes that are ahead and list a wanted key, and drops the rest from a.others.
func (a *attempt) readOthers() ([]queuelock.Entry, error) {
	entries := make([]queuelock.Entry, len(a.others))
	var reads errgroup.Group // Concurrent reads share a round trip.
	for i, node := range a.others {
		if entry, enough := a.cached(node); enough {
			entries[i] = entry
			continue
		}
		reads.Go(func() (err error) {
			entries[i], err = a.read(node)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}

	entries = slices.DeleteFunc(entries, func(e queuelock.Entry) bool { return !a.wanted.Overlaps(e.Keys) })
	if len(entries) > 0 && a.created == 0 {
		own, err := a.read(a.node)
		if err != nil {
			return nil, err
		}
		a.created = own.Position
	}
	entries = slices.DeleteFunc(entries, func(e queuelock.Entry) bool { return e.Position > a.created })

	a.others = a.others[:0]
	for _, entry := range entries {
		a.others = append(a.others, entry.ID)
	}
	return entries, nil
}

// isFinal reports whether an entry has been read from the server and cannot change.
// An entry that Join has cached for this process's own node has no position yet.
func isFinal(entry queuelock.Entry) bool { return entry.Position != 0 && entry.Keys.Final() }

// cached returns the cached entry of a node, and reports whether the entry makes reading the node unnecessary.
func (a *attempt) cached(node string) (entry queuelock.Entry, enough bool) {
	entry, known := a.lock.known.get(node)
	return entry, known && (isFinal(entry) || !a.wanted.Overlaps(entry.Keys))
}

// read reads a node, and shares the request with this process's other attempts.
// A hundred attempts that join at once would otherwise send ten thousand requests.
func (a *attempt) read(node string) (queuelock.Entry, error) {
	entry, err, _ := a.session.reads.Do(node, func() (any, error) {
		if entry, known := a.lock.known.get(node); known && isFinal(entry) {
			return entry, nil
		}
		keys, stat, err := a.session.conn.Get(a.lock.path(node))
		if err != nil {
			return queuelock.Entry{}, err
		}
		entry := queuelock.Entry{ID: node, Position: stat.Czxid, Keys: queuelock.List(keys)}
		a.lock.known.put(entry)
		return entry, nil
	})
	return entry.(queuelock.Entry), err
}

func (a *attempt) Shorten(_ context.Context, keys queuelock.List) error {
	stopTimeout := a.session.wire.startTimeout()
	defer stopTimeout()
	_, err := a.session.conn.Set(a.lock.path(a.node), []byte(keys), -1)
	if errors.Is(err, zk.ErrNoNode) {
		return lock.ErrLost
	}
	return err
}

// connect binds the attempt to the current connection.
func (a *attempt) connect(ctx context.Context) error {
	ctx, cancel := a.lock.config.Request(ctx)
	defer cancel()
	session, connected, err := a.lock.connected(ctx)
	if err == nil {
		a.session, a.connected = session, connected
	}
	return err
}

// findNode looks for the attempt's node after the create request got no reply.
// If the node does not exist, a.node stays empty.
func (a *attempt) findNode(conn *zk.Conn) error {
	// This server may lag behind the server that was asked to create the node.
	if _, err := conn.Sync(a.lock.queue()); err != nil {
		return unlessGone(err)
	}
	nodes, _, err := conn.Children(a.lock.queue())
	if i := slices.IndexFunc(nodes, func(node string) bool { return strings.HasPrefix(node, a.namePrefix) }); i >= 0 {
		a.node = nodes[i]
	}
	return unlessGone(err)
}

// endSessionUnless records whether Leave has deleted the node.
// If no Leave succeeds within a TTL of the first failure, the session is ended, which removes the node.
func (a *attempt) endSessionUnless(deleted bool) {
	switch {
	case !deleted && a.giveUp == nil:
		a.giveUp = time.AfterFunc(a.lock.config.TTL, a.session.end)
	case deleted && a.giveUp != nil:
		a.giveUp.Stop()
	}
}
