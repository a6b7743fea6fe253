// Package redisconn is the connection that the three locks on Redis share: a
// single server, Sentinel or Cluster, TLS, the subscription that wakes waiters, and the probe.
package redisconn

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

// A Conn is a client of one Redis deployment, for one lock prefix.
type Conn struct {
	client    redis.UniversalClient
	config    lock.Config
	keyPrefix string // begins every Redis key and channel

	// refusal is the permission error with which the server refused the subscription. A subscription clears it.
	refusal   atomic.Pointer[error]
	open      context.Context // ends at Close
	close     context.CancelFunc
	listening sync.WaitGroup
}

// Open returns a Conn that connects on first use, so that the service can start while Redis is unreachable.
func Open(server Server, config lock.Config) (*Conn, error) {
	c := &Conn{config: config, keyPrefix: fmt.Sprintf("%s:{%[1]s}:", config.Prefix)}
	client, err := server.connect(c.ioTimeout())
	if err != nil {
		return nil, err
	}
	c.client = client
	c.open, c.close = context.WithCancel(context.Background())
	return c, nil
}

// Key returns the full name of a Redis key or channel.
//
// All the names of a prefix share one hash tag, because a Cluster runs a script only on the keys of one slot.
// So a Cluster gives the locks failover, but no more capacity.
func (c *Conn) Key(name string) string { return c.keyPrefix + name }

// Counter is the Redis key from which fencing tokens are drawn.
func (c *Conn) Counter() string { return c.Key("token") }

// Addr is the address of a single server, and empty for a Cluster.
func (c *Conn) Addr() string {
	if client, ok := c.client.(*redis.Client); ok {
		return client.Options().Addr
	}
	return ""
}

// ioTimeout is how long a server may take to connect or answer before the connection is given up.
// It is short enough to find the next master and renew there before a lease ends.
func (c *Conn) ioTimeout() time.Duration {
	return min(max(c.config.TTL/5, 250*time.Millisecond), 5*time.Second)
}

// Run runs a script, and loads it if the server does not have it. go-redis
// resends after a lost reply, so a script must be harmless when it runs twice.
func (c *Conn) Run(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	result := script.Run(ctx, c.client, keys, args...)
	if result.Err() != nil {
		c.findMaster(ctx)
	}
	return result
}

// findMaster makes a Cluster's client look up again which master has the locks. After a timeout, go-redis would
// keep using the same master for a minute, because only a live master can answer that it has been replaced.
func (c *Conn) findMaster(ctx context.Context) {
	if cluster, ok := c.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}

// Forget deletes the prefix's counter. Everything else on the server expires by itself.
func (c *Conn) Forget(ctx context.Context) error { return c.client.Del(ctx, c.Counter()).Err() }

// Close disconnects.
func (c *Conn) Close() error {
	c.close()
	defer c.listening.Wait()
	return c.client.Close()
}
