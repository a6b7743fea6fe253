package redislock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

// Redlock is the plain lock taken on a majority of independent servers.
//
// Each server counts tokens for itself, and the highest of a majority is not
// monotonic: (10,0,0) gives 11, then 2. So a token is used only once a
// majority's counters have reached it; every later majority includes one of them.
type Redlock struct {
	*base
	gate lock.Gate
}

// NewRedlock needs at least three servers. Five survive the loss of two.
func NewRedlock(servers []Server, config lock.Config) (*Redlock, error) {
	if len(servers) < 3 {
		return nil, fmt.Errorf("needs at least 3 independent servers, not %d", len(servers))
	}
	b, err := newBase(config, servers...)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, node := range b.nodes {
		if node, ok := node.(*redis.Client); ok {
			addr := node.Options().Addr
			if seen[addr] {
				return nil, errors.Join(fmt.Errorf("names %s twice; the servers must be independent", addr), b.Close())
			}
			seen[addr] = true
		}
	}
	return &Redlock{base: b}, nil
}

// Ping passes while a majority answers.
func (r *Redlock) Ping(ctx context.Context) error {
	votes := newQuorum(r.base).ask(ctx, func(ctx context.Context, node redis.UniversalClient) (attempt, error) {
		return yes(true, r.ping(ctx, node))
	})
	return votes.err()
}

// Contender implements lock.Backend.
func (r *Redlock) Contender(name string) lock.Contender {
	return &redlockContender{Redlock: r, quorum: newQuorum(r.base), name: name, keys: r.keys(name, plainKeys...), owner: r.owners.Next()}
}

type redlockContender struct {
	*Redlock
	quorum      *quorum
	name, owner string
	keys        []string
	token       lock.Token
	asked       bool
}

func (c *redlockContender) Acquire(ctx context.Context, wait bool) (lock.Grant, error) {
	if wait {
		leave, err := c.gate.Enter(ctx, c.name)
		if err != nil {
			return lock.Grant{}, err
		}
		defer leave()
	}
	wake, remove := c.waiters.Add(c.owner)
	defer remove()
	c.asked = true
	// The servers' clocks may run a little faster than ours.
	validity := c.config.TTL - c.config.TTL/100 - 2*time.Millisecond
	for splits, since := 0, time.Now(); ; {
		sent := time.Now()
		votes := c.quorum.canvass(context.WithoutCancel(ctx), func(ctx context.Context, node redis.UniversalClient) (attempt, error) {
			return c.try(ctx, node, plainAcquire, c.keys, c.owner, wait, since)
		})
		if votes.won() {
			if err := c.settleToken(ctx, votes); err != nil {
				return lock.Grant{}, err
			}
			if time.Since(sent) >= validity {
				return lock.Grant{}, errors.New("the lease ran out while it was being taken")
			}
			return lock.Grant{Token: c.token, Sent: sent, TTL: validity}, nil
		}
		if err := votes.err(); err != nil {
			return lock.Grant{}, err
		}
		if !wait {
			return lock.Grant{}, lock.ErrHeld
		}
		c.quorum.tell(func(ctx context.Context, node redis.UniversalClient, last outcome) {
			if last.err != nil || last.token != 0 { // give back a minority
				_ = plainLeave.Run(ctx, node, c.keys, c.owner, c.channels(), 0).Err()
			}
		})
		if len(votes.tokens) > 0 { // rivals that split the vote must not return in step
			splits++
			_ = lock.Sleep(ctx, rand.N(time.Duration(min(splits, 20))*time.Millisecond), nil)
		}
		if err := lock.Sleep(ctx, votes.retry, wake); err != nil {
			return lock.Grant{}, err
		}
	}
}

// settleToken takes the highest token, and writes it back unless a majority is there already.
func (c *redlockContender) settleToken(ctx context.Context, votes tally) error {
	agreed := 0
	for _, token := range votes.tokens {
		if token > c.token {
			c.token, agreed = token, 0
		}
		if token == c.token {
			agreed++
		}
	}
	if agreed >= votes.majority {
		return nil
	}
	return c.spread(context.WithoutCancel(ctx))
}

// spreadScript takes the server if it is free, and raises its counter to the token.
var spreadScript = redis.NewScript(`
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
if tonumber(redis.call('GET', KEYS[2]) or 0) < tonumber(ARGV[3]) then redis.call('SET', KEYS[2], ARGV[3]) end
return 1`)

func (c *redlockContender) spread(ctx context.Context) error {
	token := int64(c.token)
	votes := c.quorum.ask(ctx, func(ctx context.Context, node redis.UniversalClient) (attempt, error) {
		return yes(spreadScript.Run(ctx, node, c.keys[:2], c.owner, c.config.TTL.Milliseconds(), token).Bool())
	})
	if votes.won() {
		return nil
	}
	return errors.Join(errors.New("no majority confirmed the lease"), votes.err())
}

func (c *redlockContender) Renew(ctx context.Context) error {
	votes := c.quorum.ask(ctx, func(ctx context.Context, node redis.UniversalClient) (attempt, error) {
		return yes(c.renew(ctx, node, c.keys, c.owner))
	})
	switch {
	case votes.won():
		return nil
	case votes.refusals >= votes.majority:
		return lock.ErrLost
	}
	// Some of our majority are silent. The lease is still valid, so free servers may stand in for them.
	return c.spread(ctx)
}

func (c *redlockContender) Leave(ctx context.Context) error {
	if !c.asked {
		return nil
	}
	return c.quorum.ask(ctx, func(ctx context.Context, node redis.UniversalClient) (attempt, error) {
		return yes(true, plainLeave.Run(ctx, node, c.keys, c.owner, c.channels(), yieldMillis).Err())
	}).err()
}
