package postgres

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"
)

// searchResultTTL is how long new connections go to the primary without a new search.
const searchResultTTL = time.Second

// A primaryLocator finds the primary among the URL's hosts, for all pools of one Database.
//
// pgx could do that too, but it tries the hosts in order for every connection. If the first host were unresponsive,
// every new connection would wait for a whole connect_timeout.
type primaryLocator struct {
	// generation is incremented when a connection turns out to be dead or read-only, and when the primary changes. The
	// other connections very likely lead to the same server, so only those that were opened in the current generation
	// are used.
	generation atomic.Uint64

	// searchMutex is a mutex whose wait can be cancelled. It guards the fields below.
	searchMutex *semaphore.Weighted
	last        searchResult
	// cancelPrimaryCtx cancels last.primaryCtx.
	cancelPrimaryCtx context.CancelFunc
}

// A searchResult is the result of a search for the primary.
type searchResult struct {
	// If err is set, primary is the last primary that an earlier search found.
	primary
	err error

	finishedAt time.Time
	// generation is the generation of the connections that are opened with this result.
	generation uint64
	// primaryCtx ends when a search finds that the primary has been replaced or restarted.
	primaryCtx context.Context
}

func newPrimaryLocator() *primaryLocator {
	l := &primaryLocator{searchMutex: semaphore.NewWeighted(1)}
	l.last.primaryCtx, l.cancelPrimaryCtx = context.WithCancel(context.Background())
	return l
}

// retire retires all open connections, because a connection of the given generation has failed.
// It does nothing if that generation is retired already.
func (l *primaryLocator) retire(generation uint64) {
	l.generation.CompareAndSwap(generation, generation+1)
}

// find returns a recent result, or searches. Callers that wait for a search share its result.
func (l *primaryLocator) find(ctx context.Context, hosts []*pgconn.Config) searchResult {
	calledAt := time.Now()
	if err := l.searchMutex.Acquire(ctx, 1); err != nil {
		return searchResult{err: err}
	}
	defer l.searchMutex.Release(1)

	generation := l.generation.Load()
	isRecentSuccess := l.last.err == nil && time.Since(l.last.finishedAt) < searchResultTTL
	finishedWhileWaiting := l.last.finishedAt.After(calledAt)
	if l.last.generation == generation && (isRecentSuccess || finishedWhileWaiting) {
		return l.last
	}
	found, err := search(ctx, hosts, l.last.primary)
	switch {
	case ctx.Err() != nil:
		return searchResult{err: ctx.Err()}
	case err != nil:
		found = l.last.primary
	case l.last.serverStartTime != "" && l.last.serverStartTime != found.serverStartTime:
		// The primary has been replaced or restarted, so close all connections to the old one.
		generation = l.generation.Add(1)
		l.cancelPrimaryCtx()
		l.last.primaryCtx, l.cancelPrimaryCtx = context.WithCancel(context.Background())
	}

	l.last.primary = found
	l.last.err = err
	l.last.finishedAt = time.Now()
	l.last.generation = generation
	return l.last
}

// dialUntil returns a dial function whose connections close when primaryCtx ends.
// A caller that is waiting for an answer from the old primary then stops at once, whatever its own timeout.
func dialUntil(primaryCtx context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		stopWatching := context.AfterFunc(primaryCtx, func() { _ = conn.Close() })
		return &primaryConn{Conn: conn, stopWatching: stopWatching}, nil
	}
}

// A primaryConn is a connection that is closed when its server is replaced as the primary.
type primaryConn struct {
	net.Conn
	stopWatching func() bool
}

func (c *primaryConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}
