package redislock

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

// NewRedlock returns the fair lock taken on a majority of independent servers.
// It needs at least three. Five survive the loss of two.
//
// Each server draws tickets for itself, so two attempts that join at the same
// moment can stand in different orders on different servers. An attempt whose
// tickets differ therefore moves back, on every server, to one ticket above
// them all. That gives the waiters one order everywhere, so they cannot deadlock.
//
// A name is won only where a majority has the attempt first in its line under
// the same ticket, which is the token. Any later majority includes one of those
// servers, where its ticket is higher. The highest of differing tickets would not
// do: counters of (10,0,0) give 11, and then 2.
func NewRedlock(servers []Server, config lock.Config) (*Lock, error) {
	if len(servers) < 3 {
		return nil, fmt.Errorf("needs at least 3 independent servers, not %d", len(servers))
	}
	l, err := newLock(config, policy{
		kind: "redlock", place: config.TTL, handOver: config.TTL / 10, drift: config.TTL/100 + 2*time.Millisecond,
	}, servers...)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, n := range l.nodes {
		if client, ok := n.UniversalClient.(*redis.Client); ok {
			addr := client.Options().Addr
			if seen[addr] {
				return nil, errors.Join(fmt.Errorf("names %s twice; the servers must be independent", addr), l.Close())
			}
			seen[addr] = true
		}
	}
	return l, nil
}
