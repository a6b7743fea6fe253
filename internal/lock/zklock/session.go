package zklock

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"shop/internal/lock"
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

	mu      sync.Mutex
	current *session
}

// New connects on first use.
func New(ensemble Ensemble, config lock.Config) *Lock {
	return &Lock{ensemble: ensemble, config: config, owners: lock.NewOwners()}
}

func (l *Lock) acl() []zk.ACL {
	if l.ensemble.Digest != "" {
		return zk.AuthACL(zk.PermAll)
	}
	return zk.WorldACL(zk.PermAll)
}

// Ping implements lock.Backend.
func (l *Lock) Ping(ctx context.Context) error {
	s, _, err := l.connected(ctx)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		_, err := s.conn.Sync("/")
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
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

// connected waits for a connected session. The returned context ends with that connection.
func (l *Lock) connected(ctx context.Context) (*session, context.Context, error) {
	for {
		s, err := l.session()
		if err != nil {
			return nil, nil, err
		}
		s.mu.Lock()
		link, changed, ended := s.link, s.changed, s.ended
		s.mu.Unlock()
		if ended {
			continue
		}
		if link != nil {
			return s, link, s.authenticate(l.ensemble.Digest)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, fmt.Errorf("no ZooKeeper session: %w", ctx.Err())
		}
	}
}

func (l *Lock) session() (*session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil && !l.current.hasEnded() {
		return l.current, nil
	}
	s := &session{ttl: l.config.TTL, changed: make(chan struct{})}
	s.mu.Lock() // events wait until conn is set
	defer s.mu.Unlock()
	var err error
	s.conn, _, err = zk.Connect(l.ensemble.Servers, l.config.TTL, zk.WithEventCallback(s.observe), // the channel drops events
		zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithHostProvider(&hosts{}), zk.WithDialer(l.dial))
	if err != nil {
		return nil, err
	}
	l.current = s
	return s, nil
}

func (l *Lock) dial(network, addr string, timeout time.Duration) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: timeout}
	if l.ensemble.TLS != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: l.ensemble.TLS}).DialContext(context.Background(), network, addr)
	}
	return dialer.DialContext(context.Background(), network, addr)
}

// A session follows one zk.Conn. The client hears of expiry only after it
// reconnects, so a disconnect already counts as the loss of every lease. The
// session itself gets one TTL to come back, and is then replaced: a server
// that has lost its data would refuse it for ever.
type session struct {
	conn *zk.Conn
	ttl  time.Duration

	mu       sync.Mutex
	link     context.Context // nil while disconnected
	cut      context.CancelFunc
	changed  chan struct{}
	deadline *time.Timer
	ended    bool

	authMu        sync.Mutex
	authenticated bool
}

func (s *session) observe(event zk.Event) {
	if event.Type != zk.EventSession {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended:
	case event.State == zk.StateHasSession:
		if s.deadline != nil {
			s.deadline.Stop()
		}
		s.link, s.cut = context.WithCancel(context.Background())
		s.announce()
	case event.State == zk.StateExpired:
		go s.end()
	case event.State == zk.StateDisconnected && s.link != nil:
		s.disconnect()
		s.deadline = time.AfterFunc(s.ttl, s.end)
	}
}

func (s *session) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *session) disconnect() {
	if s.link != nil {
		s.cut()
		s.link = nil
	}
	s.announce()
}

func (s *session) end() {
	s.mu.Lock()
	s.ended = true
	s.disconnect()
	s.mu.Unlock()
	s.conn.Close()
}

func (s *session) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

// authenticate sends the digest once; the client repeats it after a reconnect.
func (s *session) authenticate(digest string) error {
	s.authMu.Lock()
	defer s.authMu.Unlock()
	if digest == "" || s.authenticated {
		return nil
	}
	err := s.conn.AddAuth("digest", []byte(digest))
	s.authenticated = err == nil
	return err
}
