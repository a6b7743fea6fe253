package redislock

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

// The plain lock's extra keys: the owners that wait, by since when, and the client that must let them go first.
var plainKeys = []string{"wanted", "yield"}

var plainAcquire = redis.NewScript(luaHelpers + `
local wanted, yield, ttl, wait = KEYS[3], KEYS[4], tonumber(ARGV[2]), ARGV[3] == '1'
local obstacle = lock
if redis.call('GET', lock) == owner then
  redis.call('PEXPIRE', lock, ttl)
  return {redis.call('INCR', counter), 0}
elseif wait and redis.call('GET', yield) == client(owner) then
  obstacle = yield
elseif redis.call('SET', lock, owner, 'NX', 'PX', ttl) then
  redis.call('DEL', yield)
  redis.call('ZREM', wanted, owner)
  return {redis.call('INCR', counter), 0}
end
if wait then
  local clock = redis.call('TIME') -- the instances' clocks need not agree
  redis.call('ZADD', wanted, 'NX', clock[1] * 1e6 + clock[2] - ARGV[5], owner)
  keep(wanted, ttl)
end
return {0, math.min(redis.call('PTTL', obstacle), ` + plainPatience + `)}`)

// A release wakes the longest waiter. Whether it hears is unknown: a Cluster's PUBLISH counts one node's listeners.
// A releaser is always first to ask again, and would starve the other clients.
// So if one of them is woken, the releaser's client stands back for ARGV[3] ms.
var plainLeave = redis.NewScript(luaHelpers + `
local wanted, yield, holder = KEYS[3], KEYS[4], redis.call('GET', lock)
redis.call('ZREM', wanted, owner)
if holder and holder ~= owner then return 0 end
redis.call('DEL', lock)
repeat
  local waiter = redis.call('ZPOPMIN', wanted)[1]
  if not waiter then break end
  local rival = client(waiter) ~= client(owner)
  if rival and holder and ARGV[3] ~= '0' then redis.call('SET', yield, client(owner), 'PX', ARGV[3]) end
  wake(ARGV[2], waiter)
until rival
return 1`)

// plainPatience is how long a waiter sleeps at most in ms, in case the one that was woken has died.
const plainPatience = "250"

const yieldMillis = 50

// A Lock is the plain or the fair lock, on one Redis deployment.
type Lock struct {
	*base
	// kind keeps the two locks on different keys, since neither wakes the other's waiters.
	kind           string
	acquire, leave *redis.Script
	extraKeys      []string
	gate           *lock.Gate // lets one waiter a name ask Redis; nil where Redis keeps the order
}

// New returns the plain lock: a release wakes one waiter, but whoever asks first wins.
func New(server Server, config lock.Config) (*Lock, error) {
	b, err := newBase(config, server)
	return &Lock{b, "plain:", plainAcquire, plainLeave, plainKeys, &lock.Gate{}}, err
}

// Ping implements lock.Backend.
func (l *Lock) Ping(ctx context.Context) error {
	if cluster, ok := l.nodes[0].(*redis.ClusterClient); ok {
		err := cluster.ForEachMaster(ctx, func(ctx context.Context, shard *redis.Client) error { return l.ping(ctx, shard) })
		if err != nil {
			cluster.ReloadState(ctx)
		}
		return err
	}
	return l.ping(ctx, l.nodes[0])
}

// Contender implements lock.Backend.
func (l *Lock) Contender(name string) lock.Contender {
	return &contender{Lock: l, name: name, keys: l.keys(l.kind+name, l.extraKeys...), owner: l.owners.Next()}
}

type contender struct {
	*Lock
	name, owner string
	keys        []string
	asked       bool
}

func (c *contender) Acquire(ctx context.Context, wait bool) (lock.Grant, error) {
	if wait && c.gate != nil {
		leave, err := c.gate.Enter(ctx, c.name)
		if err != nil {
			return lock.Grant{}, err
		}
		defer leave()
	}
	wake, remove := c.waiters.Add(c.owner)
	defer remove()
	c.asked = true
	for since := time.Now(); ; {
		sent := time.Now()
		request, cancel := c.config.Request(ctx)
		got, err := c.try(request, c.nodes[0], c.acquire, c.keys, c.owner, wait, since)
		cancel()
		switch {
		case err != nil:
			return lock.Grant{}, err
		case got.token != 0:
			return lock.Grant{Token: got.token, Sent: sent, TTL: c.config.TTL}, nil
		case !wait:
			return lock.Grant{}, lock.ErrHeld
		}
		if err := lock.Sleep(ctx, got.retry, wake); err != nil {
			return lock.Grant{}, err
		}
	}
}

func (c *contender) Renew(ctx context.Context) error {
	held, err := c.renew(ctx, c.nodes[0], c.keys, c.owner)
	if err == nil && !held {
		return lock.ErrLost
	}
	return err
}

func (c *contender) Leave(ctx context.Context) error {
	if !c.asked {
		return nil
	}
	return c.leave.Run(ctx, c.nodes[0], c.keys, c.owner, c.channels(), yieldMillis).Err()
}
