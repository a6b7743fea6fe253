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
	// retryPause is the pause before a host that refused is asked again, while another stays silent.
	retryPause = 250 * time.Millisecond
	// newerPrimaryTimeout is how long a search that has found a primary waits for a newer one to answer.
	newerPrimaryTimeout = 250 * time.Millisecond
)

// A primary is a host that takes writes.
type primary struct {
	host   int // an index of the URL's hosts
	pooled bool
	// started is the server's start time, which distinguishes two servers behind the same address.
	started string
	// timeline rises with every promotion. It is 0 if the URL has one host.
	timeline int64
}

type answer struct {
	primary
	err error
}

// search asks all hosts at once, and fails when each has failed. last is the primary that was found before, if any.
//
// An old primary that wakes up still believes that it is the primary, so the highest timeline wins.
// A silent host is waited for only if it could be a better choice than one that has answered.
func search(ctx context.Context, hosts []*pgconn.Config, last primary) (primary, error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer)
	for host := range hosts {
		asking.Go(func() { keepAsking(ctx, hosts, host, answers) })
	}

	var best *primary
	var enough <-chan time.Time
	failures := make([]error, len(hosts))
	heard := map[int]bool{}
	for len(heard) < len(hosts) {
		select {
		case a := <-answers:
			heard[a.host] = true
			failures[a.host] = a.err
			if a.err != nil || (best != nil && !a.outranks(*best, last.host)) {
				continue
			}
			best = &a.primary
			// Unless this is the last primary or a newer one, a silent host could be the better choice.
			if a.outranks(last, last.host) {
				enough = time.After(newerPrimaryTimeout)
			}
		case <-enough:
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

// outranks prefers the higher timeline, and on the same timeline the host that was the primary before.
func (p primary) outranks(other primary, lastHost int) bool {
	return p.timeline > other.timeline || p.timeline == other.timeline && p.host == lastHost
}

// keepAsking probes one host until the host is a primary or ctx ends, and sends each result to answers.
// It keeps trying because a standby may be promoted at any moment.
func keepAsking(ctx context.Context, hosts []*pgconn.Config, host int, answers chan<- answer) {
	for {
		found, err := probe(ctx, hosts[host], len(hosts) > 1)
		found.host = host
		select {
		case answers <- answer{primary: found, err: err}:
		case <-ctx.Done():
			return
		}
		if err == nil || !clock.Sleep(ctx, retryPause) {
			return
		}
	}
}

// splitHosts returns one configuration for each host. pgx lists a host twice to try it with and without TLS.
//
// pgx stores sslcert and sslkey outside a TLS configuration, indexed by that configuration's address.
// So each host must use the TLS configurations from its own copy of config.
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
