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

// A front is an instance's HTTP server. It answers from the very start,
// so that an instance that waits for a migration is not taken for dead.
type front struct {
	*http.Server
	log     *slog.Logger
	handler atomic.Pointer[http.Handler]
	failed  chan error
}

func (c *serveCmd) openFront(ctx context.Context, log *slog.Logger) (*front, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.ListenAddr)
	if err != nil {
		return nil, fmt.Errorf("LISTEN_ADDR: %w", err)
	}
	const slowClient = 10 * time.Second
	// A confirmation waits twice: to find its order, and for the guard.
	longest := 2*slowClient + 2*c.LockWait + c.LockTTL
	f := &front{log: log, failed: make(chan error, 1)}
	f.handler.Store(new(api.Starting(log)))
	f.Server = &http.Server{
		Addr: listener.Addr().String(), MaxHeaderBytes: maxHeaderBytes,
		Handler:           f,
		ReadHeaderTimeout: slowClient / 2, ReadTimeout: slowClient, WriteTimeout: longest, IdleTimeout: 2 * time.Minute,
		ErrorLog: stdlog.New(httpErrors{log}, "", 0), ConnState: limitSendBuffer,
	}
	go func() { f.failed <- f.Serve(listener) }()
	return f, nil
}

// sendBufferBytes is what the kernel may take of an answer that its client has not read. Left alone it would
// take megabytes for each connection, which the API's bound on bytes in flight would not see.
const sendBufferBytes = 128 << 10

func limitSendBuffer(conn net.Conn, state http.ConnState) {
	if tcp, ok := conn.(*net.TCPConn); ok && state == http.StateNew {
		_ = tcp.SetWriteBuffer(sendBufferBytes) // it fails only if the connection has
	}
}

// maxHeaderBytes bounds a request's first line and headers together.
const maxHeaderBytes = 16 << 10

// ServeHTTP gives every answer its id, and makes the bound on headers exact.
// net/http alone lets up to 8 KiB more through, depending on how it has buffered them.
func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api.SetRequestID(w, r)
	size := len(r.Method) + len(r.RequestURI) + len(r.Host) + len("  HTTP/1.1\r\nHost: \r\n\r\n")
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	if size > maxHeaderBytes {
		http.Error(w, "the URL and the headers are larger than 16 KiB", http.StatusRequestHeaderFieldsTooLarge)
		return
	}
	(*f.handler.Load()).ServeHTTP(w, r)
}

// run gives all requests to handler. It returns when ctx has ended and every accepted request has its answer.
func (f *front) run(ctx context.Context, handler http.Handler) error {
	f.handler.Store(&handler)
	select {
	case err := <-f.failed:
		return err
	case <-ctx.Done():
	}
	f.log.Info("stopping")
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.WriteTimeout)
	defer cancel()
	return f.Shutdown(ctx)
}

// httpErrors puts net/http's complaints under one message, which the logger can keep quiet.
type httpErrors struct{ log *slog.Logger }

func (h httpErrors) Write(line []byte) (int, error) {
	h.log.Warn("an HTTP connection failed", "error", string(line))
	return len(line), nil
}
