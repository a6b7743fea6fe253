package zklock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/singleflight"
)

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
			return nil, nil, fmt.Errorf("no ZooKeeper session: %w", s.wire.explain(ctx.Err()))
		}
	}
}

// session returns the current session, and starts a new session if there is none or it has ended.
func (l *Lock) session() (*session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil && !l.current.hasEnded() {
		return l.current, nil
	}

	s := &session{ttl: l.config.TTL, wire: newWire(l.ensemble.TLS, l.config.TTL), changed: make(chan struct{})}
	s.mu.Lock() // Events must wait until s.conn is set.
	defer s.mu.Unlock()
	conn, _, err := zk.Connect(l.ensemble.Servers, l.config.TTL,
		zk.WithEventCallback(s.observe), // The channel that Connect returns can drop events.
		zk.WithHostProvider(&hosts{}),
		zk.WithDialer(s.wire.dial),
		zk.WithLogger(s.wire),
		zk.WithLogInfo(false),
	)
	if err != nil {
		return nil, err
	}
	s.conn = conn
	l.current = s
	return s, nil
}

// A session follows the state of one zk.Conn.
//
// The client learns of an expiry only after it reconnects, so a disconnect already counts as the loss of every lease.
// The session gets one TTL to reconnect, and is then replaced: a server that has lost its data would refuse the old
// session for ever.
type session struct {
	conn *zk.Conn
	ttl  time.Duration
	wire *wire

	reads singleflight.Group // of the queue's nodes

	mu       sync.Mutex
	link     context.Context    // ends with the current connection; nil while disconnected
	cut      context.CancelFunc // ends link
	changed  chan struct{}      // closed and replaced at each connect and disconnect
	deadline *time.Timer        // ends the session unless it reconnects in time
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
		s.wire.accepted()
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
	s.wire.hangUp()
}

func (s *session) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

// authenticate sends the digest once for each session. The client resends the digest after a reconnect.
func (s *session) authenticate(digest string) error {
	s.authMu.Lock()
	defer s.authMu.Unlock()
	if digest == "" || s.authenticated {
		return nil
	}
	stopTimeout := s.wire.startTimeout()
	defer stopTimeout()
	err := s.conn.AddAuth("digest", []byte(digest))
	s.authenticated = err == nil
	return err
}
