package zklock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"

	"github.com/go-zookeeper/zk"

	"shop/internal/lock"
	"shop/internal/lock/queuelock"
)

// An Ensemble says how to reach ZooKeeper.
type Ensemble struct {
	Servers []string
	// Digest is "user:password". With it, only that user may touch the lock nodes.
	Digest string
	TLS    *tls.Config
}

// Lock is a lock.Backend. All its locks share one session, whose timeout is the TTL.
type Lock struct {
	ensemble Ensemble
	config   lock.Config
	owners   *lock.Owners
	known    knownNodes

	mu      sync.Mutex
	current *session
}

// New returns a Lock that connects on first use.
func New(ensemble Ensemble, config lock.Config) *Lock {
	return &Lock{ensemble: ensemble, config: config, owners: lock.NewOwners()}
}

// Contender implements lock.Backend.
func (l *Lock) Contender(keys []string) lock.Contender {
	return queuelock.Contender(&attempt{lock: l, namePrefix: l.owners.Next() + "-"}, keys)
}

// The root and the queue are containers, which the server removes once they are empty.
func (l *Lock) root() string            { return "/" + l.config.Prefix }
func (l *Lock) queue() string           { return l.root() + "/queue" }
func (l *Lock) path(node string) string { return l.queue() + "/" + node }

func (l *Lock) acl() []zk.ACL {
	if l.ensemble.Digest != "" {
		return zk.AuthACL(zk.PermAll)
	}
	return zk.WorldACL(zk.PermAll)
}

// unimplemented is the text of the client's error when the server does not support a request.
const unimplemented = "unknown error: -6"

// inQueue runs create. If the queue or the root is missing, it makes that container and runs create again.
func (l *Lock) inQueue(conn *zk.Conn, create func() error) error {
	for {
		err := create()
		if err == nil {
			return nil
		}
		for _, container := range []string{l.queue(), l.root()} {
			if errors.Is(err, zk.ErrNoNode) {
				_, err = conn.CreateContainer(container, nil, zk.FlagContainer, l.acl())
			}
		}
		switch {
		case err == nil, errors.Is(err, zk.ErrNodeExists):
		case errors.Is(err, zk.ErrNoAuth):
			return fmt.Errorf("ZooKeeper's ACL keeps this client out of %s; ZOOKEEPER_DIGEST is wrong or missing: %w",
				l.root(), err)
		case err.Error() == unimplemented:
			return errors.New("this ZooKeeper is too old: shop needs 3.5 or later, for container nodes")
		default:
			return err
		}
	}
}

// Ping creates and deletes a node in one transaction, so a failed Ping cannot leave the node behind.
func (l *Lock) Ping(ctx context.Context) error {
	s, _, err := l.connected(ctx)
	if err != nil {
		return err
	}

	done := make(chan error, 1)
	path := l.path(l.owners.Next())
	go func() {
		stopTimeout := s.wire.startTimeout()
		defer stopTimeout()
		done <- l.inQueue(s.conn, func() error {
			_, err := s.conn.Multi(
				&zk.CreateRequest{Path: path, Acl: l.acl(), Flags: zk.FlagEphemeral},
				&zk.DeleteRequest{Path: path, Version: -1},
			)
			return err
		})
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Forget deletes the prefix's empty containers at once. The server would remove them only at its next check.
func (l *Lock) Forget(ctx context.Context) error {
	s, _, err := l.connected(ctx)
	if err != nil {
		return err
	}
	stopTimeout := s.wire.startTimeout()
	defer stopTimeout()
	_ = s.conn.Delete(l.queue(), -1) // If this fails, deleting the root fails too.
	return unlessGone(s.conn.Delete(l.root(), -1))
}

// Close ends the session, and with it all its nodes.
func (l *Lock) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.current.end()
	}
	return nil
}

// unlessGone returns err, or nil if err says that the node does not exist.
func unlessGone(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
