package main

import (
	"context"
	"fmt"
	stdlog "log"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"shop/internal/api"
)

// An httpServer is an instance's HTTP server. It starts before the API is ready, so that an instance that is waiting
// for a migration does not fail its liveness check.
type httpServer struct {
	*http.Server
	log *slog.Logger
	// handler is api.StartupHandler until run replaces it.
	handler atomic.Pointer[http.Handler]
	// serveErr receives the error that Serve returns.
	serveErr chan error
}

func (c *serveCmd) startHTTPServer(ctx context.Context, log *slog.Logger) (*httpServer, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.ListenAddr)
	if err != nil {
		return nil, fmt.Errorf("LISTEN_ADDR: %w", err)
	}

	// A client has clientTimeout to send its request, and another clientTimeout to read the response.
	const clientTimeout = 10 * time.Second
	// The slowest request is a confirmation. It may wait LOCK_WAIT to look up its order, LOCK_WAIT again for the locks
	// of the order's products, and LOCK_TTL for its write.
	maxRequestDuration := 2*clientTimeout + 2*c.LockWait + c.LockTTL

	s := &httpServer{log: log, serveErr: make(chan error, 1)}
	s.handler.Store(new(api.StartupHandler(log)))
	s.Server = &http.Server{
		Addr:              listener.Addr().String(),
		Handler:           s,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: clientTimeout / 2,
		ReadTimeout:       clientTimeout,
		WriteTimeout:      maxRequestDuration,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          stdlog.New(httpErrorWriter{log}, "", 0),
		ConnState:         limitSendBuffer,
	}
	go func() { s.serveErr <- s.Serve(listener) }()
	return s, nil
}

// sendBufferBytes limits each connection's kernel send buffer. By default the kernel would buffer megabytes for a
// client that does not read, and the API's memory budget does not count those bytes.
const sendBufferBytes = 128 << 10

func limitSendBuffer(conn net.Conn, state http.ConnState) {
	if tcp, ok := conn.(*net.TCPConn); ok && state == http.StateNew {
		_ = tcp.SetWriteBuffer(sendBufferBytes) // This fails only on a broken connection.
	}
}

// maxHeaderBytes bounds a request's first line and headers together.
const maxHeaderBytes = 16 << 10

// ServeHTTP sets the request id of every response, and enforces maxHeaderBytes exactly.
// net/http alone accepts up to 8 KiB more, depending on how it has buffered the headers.
func (s *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api.SetRequestID(w, r)
	if headerBytes(r) > maxHeaderBytes {
		http.Error(w, "the URL and the headers are larger than 16 KiB", http.StatusRequestHeaderFieldsTooLarge)
		return
	}
	handler := *s.handler.Load()
	handler.ServeHTTP(w, r)
}

// headerBytes returns the size of a request's first line and headers, as HTTP/1.1 sends them.
func headerBytes(r *http.Request) int {
	size := len(r.Method) + len(r.RequestURI) + len(r.Host) + len("  HTTP/1.1\r\nHost: \r\n\r\n")
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}

// run serves requests with handler until ctx ends. It then waits up to WriteTimeout for the requests in flight.
func (s *httpServer) run(ctx context.Context, handler http.Handler) error {
	s.handler.Store(&handler)
	select {
	case err := <-s.serveErr:
		return err
	case <-ctx.Done():
	}

	s.log.Info("stopping")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.WriteTimeout)
	defer cancel()
	return s.Shutdown(ctx)
}

// An httpErrorWriter logs all of net/http's errors under one message, so that the logger can suppress repeats.
type httpErrorWriter struct{ log *slog.Logger }

func (h httpErrorWriter) Write(line []byte) (int, error) {
	h.log.Warn("an HTTP connection failed", "error", string(line))
	return len(line), nil
}
