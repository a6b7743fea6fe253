package zklock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"shop/internal/lock"
	"shop/internal/lock/line"
)

// A place is a line.Place.
type place struct {
	lock *Lock
	node string

	session   *session
	connected context.Context // ends with the connection that made our node
	wanted    line.Set
	created   int64       // the zxid of our node; read only if another node lists one of our names
	rivals    []string    // the nodes that may be ahead of ours and list one of our names; nil before the first look
	giveUp    *time.Timer // ends the session if our node cannot be deleted
}

func (p *place) Join(ctx context.Context, names line.List) (line.View, error) {
	l := p.lock
	request, cancel := l.config.Request(ctx)
	defer cancel()
	session, connected, err := l.connected(request)
	if err != nil {
		return line.View{}, err
	}
	p.session, p.connected, p.wanted = session, connected, names.Set()
	done := session.wire.bound()
	err = l.inLine(session.conn, func() error {
		_, err := session.conn.Create(l.path(p.node), []byte(names), zk.FlagEphemeral, l.acl())
		return err
	})
	done()
	if errors.Is(err, zk.ErrNoAuth) {
		p.session = nil // there is no node to delete
	}
	if err != nil {
		return line.View{}, err
	}
	l.known.put(line.Entry{ID: p.node, Names: names})
	return p.Look(ctx)
}

func (p *place) Look(ctx context.Context) (line.View, error) {
	if p.connected.Err() != nil {
		return line.View{}, zk.ErrConnectionClosed
	}
	defer p.session.wire.bound()()
	for {
		// Attempts whose callers have gone would otherwise list the line again for each of them that leaves.
		if err := ctx.Err(); err != nil {
			return line.View{}, err
		}
		sent := time.Now()
		changed, err := p.list()
		if err != nil {
			return line.View{}, err
		}
		ahead, err := p.readRivals()
		if errors.Is(err, zk.ErrNoNode) {
			continue // a holder may have left since the listing, and our token must come after that
		}
		return line.View{Ahead: ahead, Token: lock.Token(changed), Lease: lock.Grant{Sent: sent, TTL: p.lock.config.TTL, Broken: p.connected}}, err
	}
}

// list drops the rivals that have left, and returns the zxid of the line's last change. A waiter whose own node is gone never wins.
func (p *place) list() (changed int64, err error) {
	nodes, stat, err := p.session.conn.Children(p.lock.line())
	if unlessGone(err) != nil {
		return 0, err
	}
	listed := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		listed[node] = true
	}
	if !listed[p.node] {
		return 0, lock.ErrLost
	}
	p.lock.known.keepOnly(listed)
	if p.rivals == nil {
		p.rivals = nodes
	}
	p.rivals = slices.DeleteFunc(p.rivals, func(node string) bool { return node == p.node || !listed[node] })
	return stat.Pzxid, nil
}

// readRivals returns the rivals that are in our way, and drops the others.
func (p *place) readRivals() ([]line.Entry, error) {
	entries := make([]line.Entry, len(p.rivals))
	var reads errgroup.Group // they share a round trip
	for i, node := range p.rivals {
		var enough bool
		if entries[i], enough = p.recall(node); enough {
			continue
		}
		reads.Go(func() (err error) {
			entries[i], err = p.read(node)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e line.Entry) bool { return !p.wanted.Meets(e.Names) })
	if len(entries) > 0 && p.created == 0 {
		own, err := p.read(p.node)
		if err != nil {
			return nil, err
		}
		p.created = own.Position
	}
	entries = slices.DeleteFunc(entries, func(e line.Entry) bool { return e.Position > p.created })
	p.rivals = p.rivals[:0]
	for _, entry := range entries {
		p.rivals = append(p.rivals, entry.ID)
	}
	return entries, nil
}

// settled says that an entry has been read, and cannot change. We know our own nodes' names without their positions.
func settled(entry line.Entry) bool { return entry.Position != 0 && entry.Names.Final() }

// recall returns what is known of a node, and whether reading it could tell us no more.
func (p *place) recall(node string) (entry line.Entry, enough bool) {
	entry, known := p.lock.known.get(node)
	return entry, known && (settled(entry) || !p.wanted.Meets(entry.Names))
}

// read shares its request with this process's other attempts. A hundred that join at once would otherwise send ten thousand.
func (p *place) read(node string) (line.Entry, error) {
	entry, err, _ := p.session.reads.Do(node, func() (any, error) {
		if entry, known := p.lock.known.get(node); known && settled(entry) {
			return entry, nil
		}
		names, stat, err := p.session.conn.Get(p.lock.path(node))
		if err != nil {
			return line.Entry{}, err
		}
		entry := line.Entry{ID: node, Position: stat.Czxid, Names: line.List(names)}
		p.lock.known.put(entry)
		return entry, nil
	})
	return entry.(line.Entry), err
}

// Await uses GetW because ExistsW would leave a watch on a node that is gone.
func (p *place) Await(ctx context.Context, ahead line.Entry) {
	done := p.session.wire.bound()
	names, _, changed, err := p.session.conn.GetW(p.lock.path(ahead.ID))
	done()
	if err == nil && line.List(names) == ahead.Names {
		select {
		case <-changed:
		case <-p.connected.Done():
		case <-ctx.Done():
		}
	}
}

func (p *place) Shorten(_ context.Context, names line.List) error {
	defer p.session.wire.bound()()
	_, err := p.session.conn.Set(p.lock.path(p.node), []byte(names), -1)
	if errors.Is(err, zk.ErrNoNode) {
		return lock.ErrLost
	}
	return err
}

// Renew only confirms the node: the client's pings keep the session alive.
func (p *place) Renew(context.Context) error {
	defer p.session.wire.bound()()
	exists, _, err := p.session.conn.Exists(p.lock.path(p.node))
	if err == nil && !exists {
		return lock.ErrLost
	}
	return err
}

func (p *place) Leave(ctx context.Context) error {
	if p.session == nil {
		return nil
	}
	err := p.remove(ctx)
	switch {
	case err != nil && p.giveUp == nil:
		p.giveUp = time.AfterFunc(p.lock.config.TTL, p.session.end)
	case err == nil && p.giveUp != nil:
		p.giveUp.Stop()
	}
	return err
}

// remove works through the current session, which need not be the one that made the node.
func (p *place) remove(ctx context.Context) error {
	session, _, err := p.lock.connected(ctx)
	if err != nil {
		return err
	}
	defer session.wire.bound()()
	return unlessGone(session.conn.Delete(p.lock.path(p.node), -1))
}
