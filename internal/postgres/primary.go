package postgres

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// trustSighting is how long new connections go to the primary without a new search.
const trustSighting = time.Second

// A locator finds the primary among the URL's hosts, for all pools of one Database.
//
// pgx would try the hosts in order for every connection, and so pay a whole
// connect_timeout each time for a first host that has gone silent.
type locator struct {
	// doubts counts the times that a connection turned out dead or read-only. The others very
	// likely lead to the same server, so a connection is used only if it is newer than the last doubt.
	doubts atomic.Uint64

	turn chan struct{} // held during a search; guards the rest
	last sighting
	// endTenure ends that of last.
	endTenure context.CancelFunc
}

// A sighting is the result of a search.
type sighting struct {
	// After a failure, primary is the one that was last found.
	primary
	err error

	at     time.Time
	doubts uint64
	// tenure ends when a search finds that another server has become the primary.
	tenure context.Context
}

func newLocator() *locator {
	l := &locator{turn: make(chan struct{}, 1)}
	l.last.tenure, l.endTenure = context.WithCancel(context.Background())
	return l
}

// doubt condemns the connections that were opened before now. Those of an age that is condemned already add nothing.
func (l *locator) doubt(age uint64) { l.doubts.CompareAndSwap(age, age+1) }

// find returns a recent sighting, or searches. Callers that wait for a search share its result.
func (l *locator) find(ctx context.Context, hosts []*pgconn.Config) sighting {
	asked := time.Now()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return sighting{err: ctx.Err()}
	}
	doubts, recent := l.doubts.Load(), l.last.err == nil && time.Since(l.last.at) < trustSighting
	if l.last.doubts == doubts && (recent || l.last.at.After(asked)) {
		return l.last
	}
	found, err := search(ctx, hosts, l.last.primary)
	switch {
	case ctx.Err() != nil:
		return sighting{err: ctx.Err()}
	case err != nil:
		found = l.last.primary
	case l.last.started != "" && l.last.started != found.started:
		doubts = l.doubts.Add(1)
		l.endTenure()
		l.last.tenure, l.endTenure = context.WithCancel(context.Background())
	}
	l.last.primary, l.last.err, l.last.at, l.last.doubts = found, err, time.Now(), doubts
	return l.last
}

// dialForTenure returns a dial whose connections close when tenure ends. Whoever
// waits for a deposed primary then stops at once, however long it was ready to wait.
func dialForTenure(tenure context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &tenuredConn{Conn: conn, forget: context.AfterFunc(tenure, func() { _ = conn.Close() })}, nil
	}
}

type tenuredConn struct {
	net.Conn
	forget func() bool
}

func (c *tenuredConn) Close() error {
	c.forget()
	return c.Conn.Close()
}
