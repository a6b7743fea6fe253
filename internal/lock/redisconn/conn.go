// Package redisconn provides the Redis connection that redislock, redisfair and redlock share. It supports a single
// server, Sentinel and Cluster, with or without TLS. It also maintains the subscription that wakes waiters, and
// implements the health check of the three locks.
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

	// subscribeErr is set when Redis denies permission to subscribe, and cleared by a successful subscription. Ping
	// reports it.
	subscribeErr atomic.Pointer[error]
	lifetime     context.Context // ends at Close
	markClosed   context.CancelFunc
	listening    sync.WaitGroup
}

// Open returns a Conn that connects on first use, so that the service can start while Redis is unreachable.
func Open(server Server, config lock.Config) (*Conn, error) {
	c := &Conn{config: config, keyPrefix: fmt.Sprintf("%s:{%[1]s}:", config.Prefix)}
	client, err := server.newClient(c.ioTimeout())
	if err != nil {
		return nil, err
	}
	c.client = client
	c.lifetime, c.markClosed = context.WithCancel(context.Background())
	return c, nil
}

// Key returns the full name of a Redis key or channel.
//
// All the names of a prefix share one hash tag, because a Cluster runs a script only on the keys of one slot.
// So a Cluster gives the locks failover, but no extra capacity.
func (c *Conn) Key(name string) string { return c.keyPrefix + name }

// CounterKey returns the Redis key of the counter that generates fencing tokens.
func (c *Conn) CounterKey() string { return c.Key("token") }

// Addr returns the server's address, and is meant only for Single mode. It returns go-redis's placeholder
// "FailoverClient" in Sentinel mode, and "" in Cluster mode.
func (c *Conn) Addr() string {
	if client, ok := c.client.(*redis.Client); ok {
		return client.Options().Addr
	}
	return ""
}

// ioTimeout is how long a server may take to connect or answer before the client closes the connection.
// It is short enough for the client to find the next master and renew a lease there before the lease ends.
func (c *Conn) ioTimeout() time.Duration {
	return min(max(c.config.TTL/5, 250*time.Millisecond), 5*time.Second)
}

// RunScript runs a script, and loads it if the server does not have it. The script must be idempotent, because go-redis
// resends it after a lost reply.
func (c *Conn) RunScript(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	result := script.Run(ctx, c.client, keys, args...)
	if result.Err() != nil {
		c.refreshClusterState(ctx)
	}
	return result
}

// refreshClusterState makes a Cluster's client look up again which master has the locks. go-redis does that by itself
// only after a minute, or when a node redirects a request. A dead master redirects nothing.
func (c *Conn) refreshClusterState(ctx context.Context) {
	if cluster, ok := c.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}

// DeletePrefixData deletes the token counter of Config.Prefix. All other Redis keys expire by themselves.
func (c *Conn) DeletePrefixData(ctx context.Context) error {
	return c.client.Del(ctx, c.CounterKey()).Err()
}

// Close disconnects.
func (c *Conn) Close() error {
	c.markClosed()
	defer c.listening.Wait()
	return c.client.Close()
}
