package zklock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// A transport dials and closes the sockets of one zk.Conn, in order to add timeouts.
//
// The ZooKeeper client's methods have no timeouts, and the client waits nearly seven session timeouts for a handshake.
// A transport interrupts such a wait by closing the socket, which makes the client try the next server.
type transport struct {
	tls                              *tls.Config
	handshakeTimeout, requestTimeout time.Duration

	mu             sync.Mutex
	server         string      // the address that was dialled last
	conn           net.Conn    // the socket that was opened last
	handshakeTimer *time.Timer // closes the socket unless the server accepts the session in time
	lastErr        error       // the latest failure; nil again once a server accepts the session
}

func newTransport(tlsConfig *tls.Config, ttl time.Duration) *transport {
	clamp := func(d time.Duration) time.Duration { return min(max(d, time.Second), 5*time.Second) }
	return &transport{tls: tlsConfig, handshakeTimeout: clamp(ttl / 5), requestTimeout: clamp(ttl / 2)}
}

func (t *transport) dial(network, server string, _ time.Duration) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), t.handshakeTimeout)
	defer cancel()
	if t.tls != nil {
		conn, err = (&tls.Dialer{Config: t.tls}).DialContext(ctx, network, server)
	} else {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, server)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.server = server
	if err == nil {
		t.conn = conn
		t.handshakeTimer = time.AfterFunc(t.handshakeTimeout, func() { _ = conn.Close() })
	}
	return conn, err
}

func (t *transport) sessionAccepted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handshakeTimer.Stop()
	t.lastErr = nil
}

// startTimeout starts a timer that closes the current socket, unless stop is called within the request timeout.
// The client's own heartbeats are not enough, because a server can answer them while its writes are stuck.
func (t *transport) startTimeout() (stop func()) {
	timer := time.AfterFunc(t.requestTimeout, t.closeSocket)
	return func() { timer.Stop() }
}

func (t *transport) closeSocket() {
	t.mu.Lock()
	conn := t.conn
	t.mu.Unlock()
	if conn != nil {
		_ = conn.Close()
	}
}

// Printf implements zk.Logger. The log is the only place where the client says why a connection failed.
func (t *transport) Printf(_ string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			t.lastErr = fmt.Errorf("%s: %w", t.server, err)
			if errors.Is(err, net.ErrClosed) { // The transport closed the socket after a timeout.
				t.lastErr = fmt.Errorf("%s did not answer", t.server)
			}
		}
	}
}

// withLastFailure adds the latest connection failure, if any, to err.
func (t *transport) withLastFailure(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lastErr == nil {
		return err
	}
	return fmt.Errorf("%w; %w", err, t.lastErr)
}
