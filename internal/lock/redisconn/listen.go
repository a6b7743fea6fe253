package redisconn

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"shop/internal/clock"
)

// echoScript has a key so that a Cluster runs it where the locks are.
var echoScript = redis.NewScript(`return redis.call('PUBLISH', ARGV[1], '')`)

// Listen passes a channel's messages to hear until Close, and replaces a subscription that fails.
// It calls subscribed whenever one begins, since messages may have been lost before that.
func (c *Conn) Listen(channel string, hear func(message string), subscribed func()) {
	c.listening.Go(func() {
		for ctx := c.open; ctx.Err() == nil; clock.Sleep(ctx, 100*time.Millisecond) {
			if err := c.subscribe(ctx, channel, hear, subscribed); redis.IsPermissionError(err) {
				c.refusal.Store(new(fmt.Errorf("subscribing: %w", err)))
			}
			c.findMaster(ctx)
		}
	})
}

// subscribe returns when its subscription can no longer be trusted.
//
// A quiet one is tested by publishing an empty message from a script, as a release does. PING would not do:
// a master that has been replaced may still answer it, and never hear of another release.
func (c *Conn) subscribe(ctx context.Context, channel string, hear func(string), subscribed func()) error {
	sub := c.client.Subscribe(ctx, channel)
	defer sub.Close()
	defer context.AfterFunc(ctx, func() { _ = sub.Close() })()
	quiet := max(c.config.TTL/5, c.ioTimeout())
	for expecting := true; ; {
		limit := quiet
		if expecting {
			limit = c.ioTimeout()
		}
		event, err := sub.ReceiveTimeout(ctx, limit)
		if errors.Is(err, os.ErrDeadlineExceeded) && !expecting {
			expecting, err = true, c.echo(ctx, channel)
		} else {
			expecting = false
		}
		if err != nil {
			return err
		}
		switch event := event.(type) {
		case *redis.Message:
			hear(event.Payload)
		case *redis.Subscription:
			c.refusal.Store(nil)
			subscribed()
		}
	}
}

func (c *Conn) echo(ctx context.Context, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, c.ioTimeout())
	defer cancel()
	return c.Run(ctx, echoScript, []string{c.Counter()}, channel).Err()
}
