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

// An attempt implements queuelock.BackendAttempt.
type attempt struct {
	lock *Lock
	// namePrefix is the name that Join asks for. The server appends a sequence number.
	namePrefix string
	// node is the name of the attempt's node: namePrefix and the sequence number, without the queue's path.
	// It is empty until the server has reported it.
	node string

	session   *session         // the session that Join used; nil if no node can have been created
	connected context.Context  // ends when the connection that created the node closes
	wanted    queuelock.KeySet // the keys that Join listed in the node

	// createZxid is the zxid that created the node. It is fetched only if another node lists a wanted key.
	createZxid int64
	// candidates are the nodes that may be ahead and list a wanted key. It is nil before the first ReadQueue.
	candidates []string
	// releaseDeadline ends the session if the node cannot be deleted. It is nil until a Release fails.
	releaseDeadline *time.Timer
}

// ReadQueue implements queuelock.BackendAttempt. It lists the nodes, and then reads those that may block the attempt.
func (a *attempt) ReadQueue(ctx context.Context) (queuelock.Snapshot, error) {
	if a.connected.Err() != nil {
		return queuelock.Snapshot{}, zk.ErrConnectionClosed
	}
	stopTimeout := a.session.transport.startTimeout()
	defer stopTimeout()

	for {
		// Without this check, a cancelled attempt would keep retrying for as long as other nodes are being deleted.
		if err := ctx.Err(); err != nil {
			return queuelock.Snapshot{}, err
		}
		sentAt := time.Now()
		pzxid, err := a.listNodes()
		if err != nil {
			return queuelock.Snapshot{}, err
		}
		ahead, err := a.readBlockers()
		if errors.Is(err, zk.ErrNoNode) {
			// A node was deleted after the listing. It may have been a holder's, and this attempt's fencing token
			// must be higher than that holder's, so the queue must be listed again for a new pzxid.
			continue
		}
		grant := lock.Grant{SentAt: sentAt, TTL: a.lock.config.TTL, Lost: a.connected}
		return queuelock.Snapshot{Ahead: ahead, Token: lock.Token(pzxid), Grant: grant}, err
	}
}

// listNodes lists the queue, removes deleted nodes from a.candidates, and returns the queue's pzxid. It returns
// lock.ErrLost if the attempt's own node is gone, because a waiter without a node must never acquire the lock.
func (a *attempt) listNodes() (pzxid int64, err error) {
	nodes, stat, err := a.session.conn.Children(a.lock.queuePath())
	if ignoreNoNode(err) != nil {
		return 0, err
	}
	listed := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		listed[node] = true
	}
	if !listed[a.node] {
		return 0, lock.ErrLost
	}

	a.lock.cache.keepOnly(listed)
	if a.candidates == nil {
		a.candidates = nodes
	}
	isOwnOrDeleted := func(node string) bool { return node == a.node || !listed[node] }
	a.candidates = slices.DeleteFunc(a.candidates, isOwnOrDeleted)
	return stat.Pzxid, nil
}

// readBlockers returns the nodes that are ahead and list a wanted key, and drops the rest from a.candidates.
func (a *attempt) readBlockers() ([]queuelock.Entry, error) {
	entries := make([]queuelock.Entry, len(a.candidates))
	var reads errgroup.Group // Concurrent reads share a round trip.
	for i, node := range a.candidates {
		if entry, isUsable := a.cachedEntry(node); isUsable {
			entries[i] = entry
			continue
		}
		reads.Go(func() (err error) {
			entries[i], err = a.readNode(node)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}

	entries = slices.DeleteFunc(entries, func(e queuelock.Entry) bool { return !a.wanted.Overlaps(e.Keys) })
	if len(entries) > 0 && a.createZxid == 0 {
		own, err := a.readNode(a.node)
		if err != nil {
			return nil, err
		}
		a.createZxid = own.Position
	}
	entries = slices.DeleteFunc(entries, func(e queuelock.Entry) bool { return e.Position > a.createZxid })

	a.candidates = a.candidates[:0]
	for _, entry := range entries {
		a.candidates = append(a.candidates, entry.ID)
	}
	return entries, nil
}

// isImmutable reports whether a cached entry is complete and can never change, so that its node need not be read again.
// The entry that Join caches for its own node is not complete, because it has no position.
func isImmutable(entry queuelock.Entry) bool { return entry.Position != 0 && entry.Keys.HasOneKey() }

// cachedEntry returns the cached entry of a node. isUsable is true if the attempt need not read the node: either the
// entry cannot change, or it lists no wanted key, which stays true because a list of keys only shrinks.
func (a *attempt) cachedEntry(node string) (entry queuelock.Entry, isUsable bool) {
	entry, found := a.lock.cache.get(node)
	return entry, found && (isImmutable(entry) || !a.wanted.Overlaps(entry.Keys))
}

// readNode reads a node from the server, and caches it. Concurrent reads of one node share a request. Otherwise a
// hundred attempts that join at once would send ten thousand requests.
func (a *attempt) readNode(node string) (queuelock.Entry, error) {
	entry, err, _ := a.session.reads.Do(node, func() (any, error) {
		if entry, found := a.lock.cache.get(node); found && isImmutable(entry) {
			return entry, nil
		}
		keys, stat, err := a.session.conn.Get(a.lock.nodePath(node))
		if err != nil {
			return queuelock.Entry{}, err
		}
		entry := queuelock.Entry{ID: node, Position: stat.Czxid, Keys: queuelock.KeyList(keys)}
		a.lock.cache.put(entry)
		return entry, nil
	})
	return entry.(queuelock.Entry), err
}

func (a *attempt) ShrinkKeys(_ context.Context, keys queuelock.KeyList) error {
	stopTimeout := a.session.transport.startTimeout()
	defer stopTimeout()
	_, err := a.session.conn.Set(a.lock.nodePath(a.node), []byte(keys), anyVersion)
	if errors.Is(err, zk.ErrNoNode) {
		return lock.ErrLost
	}
	return err
}

// connect waits for a connected session, and stores it in the attempt.
func (a *attempt) connect(ctx context.Context) error {
	ctx, cancel := a.lock.config.RequestContext(ctx)
	defer cancel()
	session, connected, err := a.lock.awaitSession(ctx)
	if err == nil {
		a.session, a.connected = session, connected
	}
	return err
}

// findNode looks for the attempt's node after the create request got no reply.
// If the node does not exist, a.node stays empty.
func (a *attempt) findNode(conn *zk.Conn) error {
	// Sync is needed because this server may lag behind the server that was asked to create the node.
	if _, err := conn.Sync(a.lock.queuePath()); err != nil {
		return ignoreNoNode(err)
	}
	nodes, _, err := conn.Children(a.lock.queuePath())
	i := slices.IndexFunc(nodes, func(node string) bool { return strings.HasPrefix(node, a.namePrefix) })
	if i >= 0 {
		a.node = nodes[i]
	}
	return ignoreNoNode(err)
}

// updateReleaseDeadline is called with the result of each Release. The first failure starts a timer, and a success
// stops it. If no Release succeeds within one TTL, the timer ends the session, which deletes the node. Without the
// timer, the node would block other attempts for as long as the session lasted.
func (a *attempt) updateReleaseDeadline(releaseErr error) {
	switch {
	case releaseErr != nil && a.releaseDeadline == nil:
		a.releaseDeadline = time.AfterFunc(a.lock.config.TTL, a.session.end)
	case releaseErr == nil && a.releaseDeadline != nil:
		a.releaseDeadline.Stop()
	}
}
