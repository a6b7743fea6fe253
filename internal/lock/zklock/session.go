package zklock

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/singleflight"
)

// awaitSession waits until a session is connected, and authenticates it. The returned context ends when that connection
// closes.
func (l *Lock) awaitSession(ctx context.Context) (*session, context.Context, error) {
	for {
		s, err := l.currentSession()
		if err != nil {
			return nil, nil, err
		}
		s.mu.Lock()
		connected, changed, ended := s.connected, s.changed, s.ended
		s.mu.Unlock()
		if ended {
			continue
		}
		if connected != nil {
			return s, connected, s.authenticate(l.ensemble.Digest)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, fmt.Errorf("no ZooKeeper session: %w", s.transport.withLastFailure(ctx.Err()))
		}
	}
}

// currentSession returns the current session, and starts a new session if there is none or it has ended.
func (l *Lock) currentSession() (*session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil && !l.current.hasEnded() {
		return l.current, nil
	}

	s := &session{
		ttl:       l.config.TTL,
		transport: newTransport(l.ensemble.TLS, l.config.TTL),
		changed:   make(chan struct{}),
	}
	s.mu.Lock() // Events must wait until s.conn is set.
	defer s.mu.Unlock()
	conn, _, err := zk.Connect(l.ensemble.Servers, l.config.TTL,
		zk.WithEventCallback(s.handleEvent), // The channel that Connect returns can drop events.
		zk.WithHostProvider(&roundRobinHosts{}),
		zk.WithDialer(s.transport.dial),
		zk.WithLogger(s.transport),
		zk.WithLogInfo(false),
	)
	if err != nil {
		return nil, err
	}
	s.conn = conn
	l.current = s
	return s, nil
}

// A session tracks the state of one zk.Conn.
//
// The client learns that its session has expired only after it reconnects, which may be too late. So a disconnect
// already counts as the loss of every lease. A session that does not reconnect within one TTL is replaced, because a
// server that has lost its data would refuse the old session for ever.
type session struct {
	conn      *zk.Conn
	ttl       time.Duration
	transport *transport

	reads singleflight.Group // merges concurrent reads of one node

	mu                sync.Mutex
	connected         context.Context    // ends when the current connection closes; nil while disconnected
	cancelConnected   context.CancelFunc // ends connected
	changed           chan struct{}      // closed and replaced at each connect and disconnect
	reconnectDeadline *time.Timer        // ends the session unless it reconnects in time
	ended             bool

	authMu        sync.Mutex
	authenticated bool
}

// handleEvent updates the session when the client connects, disconnects or learns that the session has expired.
func (s *session) handleEvent(event zk.Event) {
	if event.Type != zk.EventSession {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended:
		return
	case event.State == zk.StateHasSession:
		s.transport.sessionAccepted()
		if s.reconnectDeadline != nil {
			s.reconnectDeadline.Stop()
		}
		s.connected, s.cancelConnected = context.WithCancel(context.Background())
		s.broadcastChange()
	case event.State == zk.StateExpired:
		go s.end()
	case event.State == zk.StateDisconnected && s.connected != nil:
		s.markDisconnected()
		s.reconnectDeadline = time.AfterFunc(s.ttl, s.end)
	}
}

// broadcastChange wakes the callers of awaitSession. The caller must hold s.mu.
func (s *session) broadcastChange() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// markDisconnected ends s.connected, and so every lease of the session. The caller must hold s.mu.
func (s *session) markDisconnected() {
	if s.connected != nil {
		s.cancelConnected()
		s.connected = nil
	}
	s.broadcastChange()
}

// end closes the session permanently. The server then deletes the session's nodes, at the latest after the session
// timeout.
func (s *session) end() {
	s.mu.Lock()
	s.ended = true
	s.markDisconnected()
	s.mu.Unlock()
	s.conn.Close()
	s.transport.closeSocket()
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
	stopTimeout := s.transport.startTimeout()
	defer stopTimeout()
	err := s.conn.AddAuth("digest", []byte(digest))
	s.authenticated = err == nil
	return err
}
