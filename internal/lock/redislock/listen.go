package redislock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/lock"
)

// echoScript has a key so that a Cluster runs it where the locks are.
var echoScript = redis.NewScript(`return redis.call('PUBLISH', ARGV[1], '')`)

// listen delivers n's messages until ctx ends, and replaces a subscription that fails.
func (l *Lock) listen(ctx context.Context, n *node) {
	for ctx.Err() == nil {
		if err := l.subscribe(ctx, n); redis.IsPermissionError(err) {
			n.deaf.Store(new(fmt.Errorf("subscribing: %w", err)))
		}
		n.doubt(ctx)
		_ = lock.Sleep(ctx, 100*time.Millisecond, nil)
	}
}

// subscribe returns when its subscription can no longer be trusted.
//
// A quiet one is sent an echo, by the way that a release would take. PING would not do:
// a master that has been replaced may still answer it, and never hear of another release.
func (l *Lock) subscribe(ctx context.Context, n *node) error {
	channel := l.channels + l.owners.Client
	sub := n.Subscribe(ctx, channel)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()
	quiet := max(l.config.TTL/5, l.silence())
	for expecting := true; ; {
		limit := quiet
		if expecting {
			limit = l.silence()
		}
		event, err := sub.ReceiveTimeout(ctx, limit)
		switch {
		case err == nil:
			expecting = false
			l.hear(n, event)
		case errors.Is(err, os.ErrDeadlineExceeded) && !expecting:
			expecting = true
			if err := l.echo(ctx, n, channel); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (l *Lock) echo(ctx context.Context, n *node, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, l.silence())
	defer cancel()
	return n.run(ctx, echoScript, l.keys[:1], channel).Err()
}

func (l *Lock) hear(n *node, event any) {
	switch event := event.(type) {
	case *redis.Message:
		l.inboxes.deliver(n.index, event.Payload)
	case *redis.Subscription:
		n.deaf.Store(nil)
		l.inboxes.reportGap()
	}
}
