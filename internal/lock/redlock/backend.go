package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
	"shop/internal/lock/redisconn"
	"shop/internal/lock/redislock"
)

// Lock implements lock.Backend.
type Lock struct {
	config   lock.Config
	client   *keylock.Client
	nodes    []*node
	requests sync.WaitGroup // all requests in flight, including those that a vote has stopped waiting for
}

// A node is one of the Lock's servers.
type node struct {
	*redislock.Node
	// isSlow is true if a vote timed out waiting for this server, and no request to it has succeeded since.
	isSlow atomic.Bool
}

// New returns a Lock on servers, of which there must be at least three. A Lock on five servers survives losing two.
func New(servers []redisconn.Server, config lock.Config) (*Lock, error) {
	if len(servers) < 3 {
		return nil, fmt.Errorf("needs at least 3 independent servers, not %d", len(servers))
	}
	l := &Lock{config: config, client: keylock.NewClient(config.TTL, clockDrift(config.TTL))}
	for _, server := range servers {
		opened, err := redislock.OpenNode(server, config, l.client)
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		duplicate := slices.ContainsFunc(l.nodes, func(n *node) bool { return n.Addr() == opened.Addr() })
		l.nodes = append(l.nodes, &node{Node: opened}) // even a duplicate, so that Close closes it
		if duplicate {
			err := fmt.Errorf("names %s twice; the servers must be independent", opened.Addr())
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// NewAttempt implements lock.Backend.
func (l *Lock) NewAttempt(keys []string) lock.Attempt {
	return l.client.NewAttempt(l.newQuorum(), keys)
}

// Ping succeeds if a majority of the servers pass their Ping.
func (l *Lock) Ping(ctx context.Context) error {
	ping := func(requestCtx context.Context, n *node, _ response) (keylock.Reply, error) {
		// Unlike a lock request, a ping stores nothing, so it may be abandoned at the caller's deadline.
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			requestCtx, cancel = context.WithDeadline(requestCtx, deadline)
			defer cancel()
		}
		return keylock.Reply{}, n.Ping(requestCtx)
	}
	return l.newQuorum().requireMajority(ctx, ping)
}

// DeletePrefixData deletes the token counter of Config.Prefix on each server. All other Redis keys expire by
// themselves.
func (l *Lock) DeletePrefixData(ctx context.Context) (err error) {
	for _, n := range l.nodes {
		err = errors.Join(err, n.DeletePrefixData(ctx))
	}
	return err
}

// Close implements lock.Backend.
func (l *Lock) Close() (err error) {
	l.requests.Wait()
	for _, n := range l.nodes {
		err = errors.Join(err, n.Close())
	}
	return err
}
