package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// headStart is how long the host that was last the primary is asked alone.
	headStart = time.Second
	// askAgain is the pause before a host that refused is asked again, while another stays silent.
	askAgain = 250 * time.Millisecond
	// trustSighting is how long new connections go to the primary without a new search.
	trustSighting = time.Second
)

// A locator finds the primary among the URL's hosts, for all pools of one Database.
//
// pgx would try the hosts in order for every connection, and so pay a whole
// connect_timeout each time for a first host that has gone silent.
type locator struct {
	// doubts counts the times that a connection turned out dead or read-only. The others very
	// likely lead to the same server, so a connection is used only if it is newer than the last doubt.
	doubts atomic.Uint64

	turn chan struct{} // held during a search; guards last
	last sighting
}

// A sighting is the result of a search.
type sighting struct {
	host   int // an index of hosts; after a failure, that of the last success
	pooled bool
	err    error

	at     time.Time
	doubts uint64
}

func newLocator() *locator { return &locator{turn: make(chan struct{}, 1)} }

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
	found := search(ctx, hosts, l.last.host)
	found.at, found.doubts = time.Now(), doubts
	if ctx.Err() == nil {
		l.last = found
	}
	return found
}

// search returns the first host to answer as a primary, or fails once each has failed.
// The likely one goes first, so that an old primary that wakes up does not win the connections back.
func search(ctx context.Context, hosts []*pgconn.Config, likely int) sighting {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan sighting)
	ask := func(host int) { asking.Go(func() { keepAsking(ctx, hosts[host], host, answers) }) }
	askTheRest := sync.OnceFunc(func() {
		for host := range hosts {
			if host != likely {
				ask(host)
			}
		}
	})

	ask(likely)
	impatient := time.After(headStart)
	failures := make([]error, len(hosts))
	for silent := len(hosts); silent > 0; {
		select {
		case answer := <-answers:
			if answer.err == nil {
				return answer
			}
			if failures[answer.host] == nil {
				silent--
			}
			failures[answer.host] = answer.err
			askTheRest()
		case <-impatient:
			askTheRest()
		case <-ctx.Done():
			return sighting{host: likely, err: ctx.Err()}
		}
	}
	return sighting{host: likely, err: errors.Join(failures...)}
}

// keepAsking reports on one host until ctx ends: a standby may be promoted at any moment.
func keepAsking(ctx context.Context, config *pgconn.Config, host int, answers chan<- sighting) {
	for {
		answer := sighting{host: host}
		answer.pooled, answer.err = visit(ctx, config)
		select {
		case answers <- answer:
		case <-ctx.Done():
			return
		}
		if !pause(ctx, askAgain) {
			return
		}
	}
}

// splitHosts returns one configuration for each host. pgx lists a host twice to try it with and without TLS.
func splitHosts(config *pgconn.Config) []*pgconn.Config {
	all := append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
	var hosts []*pgconn.Config
	for _, entry := range all {
		if n := len(hosts); n > 0 && hosts[n-1].Host == entry.Host && hosts[n-1].Port == entry.Port {
			hosts[n-1].Fallbacks = append(hosts[n-1].Fallbacks, entry)
			continue
		}
		host := config.Copy()
		host.Host, host.Port, host.TLSConfig, host.Fallbacks = entry.Host, entry.Port, entry.TLSConfig, nil
		hosts = append(hosts, host)
	}
	return hosts
}
