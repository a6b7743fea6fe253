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
	// Digest is "user:password". With it, only that user may read or change the lock's nodes.
	Digest string
	TLS    *tls.Config
}

// Lock implements lock.Backend. All its locks share one session, whose timeout is the TTL.
type Lock struct {
	ensemble Ensemble
	config   lock.Config
	ownerIDs *lock.OwnerIDs
	cache    nodeCache

	mu      sync.Mutex
	current *session
}

// New returns a Lock that connects on first use.
func New(ensemble Ensemble, config lock.Config) *Lock {
	return &Lock{ensemble: ensemble, config: config, ownerIDs: lock.NewOwnerIDs()}
}

// NewAttempt implements lock.Backend.
func (l *Lock) NewAttempt(keys []string) lock.Attempt {
	return queuelock.NewAttempt(&attempt{lock: l, namePrefix: l.ownerIDs.Next() + "-"}, keys)
}

// rootPath and queuePath are the paths of container nodes, which the server removes once they are empty.
func (l *Lock) rootPath() string            { return "/" + l.config.Prefix }
func (l *Lock) queuePath() string           { return l.rootPath() + "/queue" }
func (l *Lock) nodePath(node string) string { return l.queuePath() + "/" + node }

func (l *Lock) acl() []zk.ACL {
	if l.ensemble.Digest != "" {
		return zk.AuthACL(zk.PermAll)
	}
	return zk.WorldACL(zk.PermAll)
}

// anyVersion makes a request apply to a node whatever its version is.
const anyVersion = -1

// unimplementedErrorText is the text of the client's error when the server does not support a request.
const unimplementedErrorText = "unknown error: -6"

// withContainers calls create, which creates a node in the queue. If that fails because the queue or the root is
// missing, withContainers creates the missing container and calls create again.
func (l *Lock) withContainers(conn *zk.Conn, create func() error) error {
	for {
		err := create()
		if err == nil {
			return nil
		}
		// If the queue cannot be created because the root is missing too, this creates the root. The next round then
		// creates the queue.
		for _, container := range []string{l.queuePath(), l.rootPath()} {
			if errors.Is(err, zk.ErrNoNode) {
				_, err = conn.CreateContainer(container, nil, zk.FlagContainer, l.acl())
			}
		}
		switch {
		case err == nil, errors.Is(err, zk.ErrNodeExists):
		case errors.Is(err, zk.ErrNoAuth):
			return fmt.Errorf("ZooKeeper's ACL denies access to %s; ZOOKEEPER_DIGEST is wrong or missing: %w",
				l.rootPath(), err)
		case err.Error() == unimplementedErrorText:
			return errors.New("this ZooKeeper is too old: shop needs 3.5 or later, for container nodes")
		default:
			return err
		}
	}
}

// Ping creates and deletes a node in one transaction, so a failed Ping cannot leave the node behind.
func (l *Lock) Ping(ctx context.Context) error {
	s, _, err := l.awaitSession(ctx)
	if err != nil {
		return err
	}

	done := make(chan error, 1)
	path := l.nodePath(l.ownerIDs.Next())
	go func() {
		stopTimeout := s.transport.startTimeout()
		defer stopTimeout()
		done <- l.withContainers(s.conn, func() error {
			_, err := s.conn.Multi(
				&zk.CreateRequest{Path: path, Acl: l.acl(), Flags: zk.FlagEphemeral},
				&zk.DeleteRequest{Path: path, Version: anyVersion},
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

// DeletePrefixData deletes the queue and then the root, if they are empty. The server would remove them only at
// its next periodic check for empty containers.
func (l *Lock) DeletePrefixData(ctx context.Context) error {
	s, _, err := l.awaitSession(ctx)
	if err != nil {
		return err
	}
	stopTimeout := s.transport.startTimeout()
	defer stopTimeout()
	_ = s.conn.Delete(l.queuePath(), anyVersion) // If the queue remains, deleting the root fails.
	return ignoreNoNode(s.conn.Delete(l.rootPath(), anyVersion))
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

// ignoreNoNode returns err, or nil if err says that the node does not exist.
func ignoreNoNode(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
