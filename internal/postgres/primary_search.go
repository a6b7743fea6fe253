package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"shop/internal/clock"
)

const (
	// probeInterval is the pause before a failed host is probed again, while the search waits for other hosts.
	probeInterval = 250 * time.Millisecond
	// newerPrimaryTimeout is how long a search that has found a primary waits for one with a higher timeline to answer.
	newerPrimaryTimeout = 250 * time.Millisecond
)

// A primary is a host that takes writes.
type primary struct {
	host         int // an index into Database.hosts
	behindPooler bool
	// serverStartTime distinguishes two servers behind the same address.
	serverStartTime string
	// timeline rises with every promotion. It is 0 if the URL has one host, or if the server exposes no WAL files.
	timeline int64
}

type probeResult struct {
	primary
	err error
}

// search probes all hosts concurrently, and returns the primary. It fails if every host has failed once. last is the
// primary that the previous search found, if any.
//
// After a failover, the old primary may come back and still accept writes, so the host with the highest timeline wins.
// If a host is still the primary that the previous search found, or is a primary with a higher timeline, the remaining
// hosts get only newerPrimaryTimeout to respond. Otherwise the search waits for all of them, since one of them could be
// the real primary. In the first search, last is the zero value, so any primary that reports a timeline counts as
// having a higher one.
func search(ctx context.Context, hosts []*pgconn.Config, last primary) (primary, error) {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan probeResult)
	for host := range hosts {
		probes.Go(func() { probeUntilPrimary(ctx, hosts, host, results) })
	}

	var best *primary
	var deadline <-chan time.Time
	failures := make([]error, len(hosts))
	probed := map[int]bool{}
	for len(probed) < len(hosts) {
		select {
		case result := <-results:
			probed[result.host] = true
			failures[result.host] = result.err
			if result.err != nil {
				continue
			}
			if best != nil && !result.outranks(*best, last.host) {
				continue
			}
			best = &result.primary
			if result.outranks(last, last.host) {
				deadline = time.After(newerPrimaryTimeout)
			}
		case <-deadline:
			return *best, nil
		case <-ctx.Done():
			return primary{}, ctx.Err()
		}
	}
	if best == nil {
		return primary{}, errors.Join(failures...)
	}
	return *best, nil
}

// outranks reports whether p is a better choice than other. The higher timeline wins. On the same timeline, the host
// that was the primary before wins.
func (p primary) outranks(other primary, lastHost int) bool {
	if p.timeline != other.timeline {
		return p.timeline > other.timeline
	}
	return p.host == lastHost
}

// probeUntilPrimary probes one host until the host is a primary or ctx ends, and sends each result to results.
// It keeps trying because a standby may be promoted at any moment.
func probeUntilPrimary(ctx context.Context, hosts []*pgconn.Config, host int, results chan<- probeResult) {
	for {
		found, err := probe(ctx, hosts[host], len(hosts) > 1)
		found.host = host
		select {
		case results <- probeResult{primary: found, err: err}:
		case <-ctx.Done():
			return
		}
		if err == nil || !clock.Sleep(ctx, probeInterval) {
			return
		}
	}
}

// splitHosts returns one configuration for each host. pgx may list a host twice, to try it with and without TLS, and
// such entries stay together.
//
// pgx stores sslcert and sslkey outside the tls.Config, and looks them up by the tls.Config's pointer. Copying a
// configuration creates new pointers, so each host must use the tls.Config values from its own copy.
func splitHosts(config *pgconn.Config) []*pgconn.Config {
	var hosts []*pgconn.Config
	var host *pgconn.Config
	var ownEntries []*pgconn.FallbackConfig
	for i, entry := range hostEntries(config) {
		if host != nil && host.Host == entry.Host && host.Port == entry.Port {
			host.Fallbacks = append(host.Fallbacks, ownEntries[i])
			continue
		}
		host = config.Copy()
		ownEntries = hostEntries(host)
		host.Host = entry.Host
		host.Port = entry.Port
		host.TLSConfig = ownEntries[i].TLSConfig
		host.Fallbacks = nil
		hosts = append(hosts, host)
	}
	return hosts
}

// hostEntries lists what pgx would try, in order.
func hostEntries(config *pgconn.Config) []*pgconn.FallbackConfig {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	return append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)
}
