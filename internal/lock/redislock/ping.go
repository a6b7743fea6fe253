package redislock

import (
	"context"
)

// Ping implements lock.Backend. Redlock's passes while a majority does.
func (l *Lock) Ping(ctx context.Context) error {
	return newQuorum(l).confirm(ctx, func(_ context.Context, n *node, _ bool) answer {
		return answer{err: n.Publish(ctx, l.channels, "").Err()}
	})
}
