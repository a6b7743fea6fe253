package redislock

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A node is one of a Lock's servers.
type node struct {
	redis.UniversalClient
	index int
	// deaf is the server's refusal of the subscription, for as long as it refuses.
	deaf atomic.Pointer[error]
}

// run runs a script, and loads it if the server does not have it.
func (n *node) run(ctx context.Context, script *redis.Script, keys []string, args ...any) *redis.Cmd {
	result := script.Run(ctx, n, keys, args...)
	if result.Err() != nil {
		n.doubt(ctx)
	}
	return result
}

// doubt makes a Cluster's client ask again who has the locks. After a timeout, go-redis would
// go on with the same master for a minute: only a live one can say that it has been replaced.
func (n *node) doubt(ctx context.Context) {
	if cluster, ok := n.UniversalClient.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
	}
}
