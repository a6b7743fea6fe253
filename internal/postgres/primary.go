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

// A locator finds the primary among the URL's hosts, for all pools of one Database.
//
// pgx would try the hosts in order for every connection, and so pay a whole
// connect_timeout each time for a first host that has gone silent.
type locator struct {
	// generation rises when a connection turns out dead or read-only, and when the primary changes. The other
	// connections very likely lead to the same server, so only those of the current generation are used.
	generation atomic.Uint64

	// searching is a mutex whose wait can be cancelled. It guards the fields below.
	searching *semaphore.Weighted
	last      searchResult
	// primaryReplaced cancels last.whilePrimary.
	primaryReplaced context.CancelFunc
}

// A searchResult is the result of a search for the primary.
type searchResult struct {
	// After a failure, primary is the one that was last found.
	primary
	err error

	at         time.Time
	generation uint64
	// whilePrimary ends when a search finds that another server has become the primary.
	whilePrimary context.Context
}

func newLocator() *locator {
	l := &locator{searching: semaphore.NewWeighted(1)}
	l.last.whilePrimary, l.primaryReplaced = context.WithCancel(context.Background())
	return l
}

// retire retires all open connections, because a connection of the given generation has failed.
// It does nothing if that generation is retired already.
func (l *locator) retire(generation uint64) { l.generation.CompareAndSwap(generation, generation+1) }

// find returns a recent result, or searches. Callers that wait for a search share its result.
func (l *locator) find(ctx context.Context, hosts []*pgconn.Config) searchResult {
	asked := time.Now()
	if err := l.searching.Acquire(ctx, 1); err != nil {
		return searchResult{err: err}
	}
	defer l.searching.Release(1)

	generation := l.generation.Load()
	recent := l.last.err == nil && time.Since(l.last.at) < searchResultTTL
	if l.last.generation == generation && (recent || l.last.at.After(asked)) {
		return l.last
	}
	found, err := search(ctx, hosts, l.last.primary)
	switch {
	case ctx.Err() != nil:
		return searchResult{err: ctx.Err()}
	case err != nil:
		found = l.last.primary
	case l.last.started != "" && l.last.started != found.started:
		generation = l.generation.Add(1)
		l.primaryReplaced()
		l.last.whilePrimary, l.primaryReplaced = context.WithCancel(context.Background())
	}

	l.last.primary = found
	l.last.err = err
	l.last.at = time.Now()
	l.last.generation = generation
	return l.last
}

// dialUntil returns a dial function whose connections close when whilePrimary ends.
// A caller that waits for a replaced primary then stops at once, whatever its own timeout.
func dialUntil(whilePrimary context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		stopWatching := context.AfterFunc(whilePrimary, func() { _ = conn.Close() })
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
