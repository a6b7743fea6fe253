// Package zklock queues for a name in ZooKeeper.
//
// Exclusion: each waiter creates an ephemeral sequential node, and the lowest
// holds the lock. A waiter watches only the node before its own. The parent is
// a container, which the server removes once it is empty.
// Token: the zxid of the queue's last change when the holder found itself
// first. The next holder comes after a deletion, so its zxid is higher. The
// sequence number would not do: it restarts with its parent.
// Breaks when: the holder stalls past its session, or the ensemble loses its data.
package zklock

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"shop/internal/lock"
)

// The sequence is a 32-bit counter. Well before it overflows, a queue is drained and made anew.
const sequenceLimit = 1 << 30

// Contender implements lock.Backend. The "l-" keeps the names "." and ".." legal.
func (l *Lock) Contender(name string) lock.Contender {
	return &contender{lock: l, queue: l.root() + "/l-" + url.PathEscape(name), owner: l.owners.Next() + "-"}
}

func (l *Lock) root() string { return "/" + l.config.Prefix }

// Forget deletes the prefix's empty queues now, and not when the server next looks.
func (l *Lock) Forget(ctx context.Context) error {
	s, _, err := l.connected(ctx)
	if err != nil {
		return err
	}
	queues, _, _ := s.conn.Children(l.root())
	for _, queue := range queues {
		_ = s.conn.Delete(l.root()+"/"+queue, -1) // a failure shows in the root's
	}
	return unlessGone(s.conn.Delete(l.root(), -1))
}

type contender struct {
	lock         *Lock
	queue, owner string

	session *session
	node    string      // empty until the server has confirmed it
	giveUp  *time.Timer // ends the session if our node cannot be deleted
}

func (c *contender) Acquire(ctx context.Context, wait bool) (lock.Grant, error) {
	request, cancel := c.lock.config.Request(ctx)
	session, connected, err := c.lock.connected(request)
	cancel()
	if err != nil {
		return lock.Grant{}, err
	}
	c.session = session
	if err := c.join(); err != nil {
		return lock.Grant{}, err
	}
	for {
		sent := time.Now()
		nodes, stat, err := session.conn.Children(c.queue)
		if err != nil {
			return lock.Grant{}, err
		}
		slices.SortFunc(nodes, func(a, b string) int { return sequence(a) - sequence(b) })
		switch place := slices.Index(nodes, c.node); {
		case place < 0:
			return lock.Grant{}, lock.ErrLost
		case place == 0:
			return lock.Grant{Token: lock.Token(stat.Pzxid), Sent: sent, TTL: c.lock.config.TTL, Broken: connected}, nil
		case !wait:
			return lock.Grant{}, lock.ErrHeld
		default:
			if err := c.await(ctx, connected, nodes[place-1]); err != nil {
				return lock.Grant{}, err
			}
		}
	}
}

func sequence(node string) int {
	n, _ := strconv.Atoi(node[strings.LastIndexByte(node, '-')+1:])
	return n
}

func (c *contender) join() error {
	conn, acl := c.session.conn, c.lock.acl()
	for {
		path, err := conn.Create(c.queue+"/"+c.owner, nil, zk.FlagEphemeralSequential, acl)
		if err == nil {
			c.node = path[len(c.queue)+1:]
			if sequence(c.node) >= sequenceLimit {
				return errors.New("the queue's sequence numbers are used up; it is being renewed")
			}
			return nil
		}
		if errors.Is(err, zk.ErrNoNode) {
			_, err = conn.CreateContainer(c.queue, nil, zk.FlagContainer, acl)
		}
		if errors.Is(err, zk.ErrNoNode) {
			_, err = conn.CreateContainer(c.lock.root(), nil, zk.FlagContainer, acl)
		}
		if err != nil && !errors.Is(err, zk.ErrNodeExists) {
			return err
		}
	}
}

// await uses GetW because ExistsW would leave a watch on a node that is gone.
func (c *contender) await(ctx, connected context.Context, ahead string) error {
	_, _, changed, err := c.session.conn.GetW(c.queue + "/" + ahead)
	if err != nil {
		return unlessGone(err)
	}
	select {
	case <-changed:
		return nil
	case <-connected.Done():
		return zk.ErrConnectionClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Renew only confirms the node: the client's pings keep the session alive.
func (c *contender) Renew(context.Context) error {
	exists, _, err := c.session.conn.Exists(c.queue + "/" + c.node)
	if err == nil && !exists {
		return lock.ErrLost
	}
	return err
}

func (c *contender) Leave(ctx context.Context) error {
	if c.session == nil {
		return nil
	}
	err := c.remove(ctx)
	switch {
	case err != nil && c.giveUp == nil:
		c.giveUp = time.AfterFunc(c.lock.config.TTL, c.session.end)
	case err == nil && c.giveUp != nil:
		c.giveUp.Stop()
	}
	return err
}

// remove works through the current session, which need not be the one that made the node.
func (c *contender) remove(ctx context.Context) error {
	session, _, err := c.lock.connected(ctx)
	if err != nil {
		return err
	}
	conn, node := session.conn, c.node
	if node == "" { // the reply to our create was lost; the owner id finds the node
		if _, err := conn.Sync(c.queue); err != nil {
			return unlessGone(err)
		}
		nodes, _, err := conn.Children(c.queue)
		mine := slices.IndexFunc(nodes, func(n string) bool { return strings.HasPrefix(n, c.owner) })
		if mine < 0 {
			return unlessGone(err)
		}
		node = nodes[mine]
	}
	err = conn.Delete(c.queue+"/"+node, -1)
	if sequence(node) >= sequenceLimit {
		_ = conn.Delete(c.queue, -1) // succeeds for the last to leave
	}
	return unlessGone(err)
}

func unlessGone(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
