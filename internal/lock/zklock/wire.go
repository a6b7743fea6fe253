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

// A wire is the network connection under one zk.Conn.
//
// The ZooKeeper client takes no deadlines, and gives a silent server nearly seven session timeouts to answer its
// handshake. So a wire ends a wait by closing the socket, which makes the client try the next server.
type wire struct {
	tls                              *tls.Config
	handshakeTimeout, requestTimeout time.Duration

	mu        sync.Mutex
	server    string
	conn      net.Conn
	handshake *time.Timer // hangs up unless the server accepts the session
	lastErr   error       // the latest failure; nil again once a server accepts the session
}

func newWire(secure *tls.Config, ttl time.Duration) *wire {
	clamp := func(d time.Duration) time.Duration { return min(max(d, time.Second), 5*time.Second) }
	return &wire{tls: secure, handshakeTimeout: clamp(ttl / 5), requestTimeout: clamp(ttl / 2)}
}

func (w *wire) dial(network, server string, _ time.Duration) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), w.handshakeTimeout)
	defer cancel()
	if w.tls != nil {
		conn, err = (&tls.Dialer{Config: w.tls}).DialContext(ctx, network, server)
	} else {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, server)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.server = server
	if err == nil {
		w.conn = conn
		w.handshake = time.AfterFunc(w.handshakeTimeout, func() { _ = conn.Close() })
	}
	return conn, err
}

func (w *wire) accepted() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handshake.Stop()
	w.lastErr = nil
}

// startTimeout starts a timer that closes the socket, unless stop is called within the request timeout.
// The client's own pings are not enough, because a server can answer them while its writes are stuck.
func (w *wire) startTimeout() (stop func()) {
	timer := time.AfterFunc(w.requestTimeout, w.hangUp)
	return func() { timer.Stop() }
}

func (w *wire) hangUp() {
	w.mu.Lock()
	conn := w.conn
	w.mu.Unlock()
	if conn != nil {
		_ = conn.Close()
	}
}

// Printf implements zk.Logger. The log is the only place where the client says why a connection failed.
func (w *wire) Printf(_ string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			w.lastErr = fmt.Errorf("%s: %w", w.server, err)
			if errors.Is(err, net.ErrClosed) { // The wire itself hung up.
				w.lastErr = fmt.Errorf("%s did not answer", w.server)
			}
		}
	}
}

// explain adds the last connection's failure to err.
func (w *wire) explain(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lastErr == nil {
		return err
	}
	return fmt.Errorf("%w; %w", err, w.lastErr)
}
