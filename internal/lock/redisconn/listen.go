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

// echoScript publishes an empty message. It is given a Redis key so that a Cluster runs it where the locks are.
var echoScript = redis.NewScript(`return redis.call('PUBLISH', ARGV[1], '')`)

const resubscribePause = 100 * time.Millisecond

// Listen passes a channel's messages to onMessage until Close, and replaces a subscription that fails.
// It calls onSubscribe whenever a subscription begins, since earlier messages may have been lost.
func (c *Conn) Listen(channel string, onMessage func(message string), onSubscribe func()) {
	c.listening.Go(func() {
		for c.open.Err() == nil {
			err := c.subscribe(c.open, channel, onMessage, onSubscribe)
			if redis.IsPermissionError(err) {
				c.refusal.Store(new(fmt.Errorf("subscribing: %w", err)))
			}
			c.findMaster(c.open)
			clock.Sleep(c.open, resubscribePause)
		}
	})
}

// subscribe returns when its subscription can no longer be trusted.
//
// A quiet subscription is tested by publishing an empty message from a script, as a release does. PING would not do:
// a master that has been replaced may still answer PING, though no release will ever reach it.
func (c *Conn) subscribe(ctx context.Context, channel string, onMessage func(string), onSubscribe func()) error {
	sub := c.client.Subscribe(ctx, channel)
	defer sub.Close()
	stopClosing := context.AfterFunc(ctx, func() { _ = sub.Close() })
	defer stopClosing()

	quiet := max(c.config.TTL/5, c.ioTimeout())
	replyDue := true // The server owes the subscription's confirmation, or later an echo.
	for {
		limit := quiet
		if replyDue {
			limit = c.ioTimeout()
		}
		event, err := sub.ReceiveTimeout(ctx, limit)
		if errors.Is(err, os.ErrDeadlineExceeded) && !replyDue {
			err = c.echo(ctx, channel)
			replyDue = true
		} else {
			replyDue = false
		}
		if err != nil {
			return err
		}

		switch event := event.(type) {
		case *redis.Message:
			onMessage(event.Payload)
		case *redis.Subscription:
			c.refusal.Store(nil)
			onSubscribe()
		}
	}
}

func (c *Conn) echo(ctx context.Context, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, c.ioTimeout())
	defer cancel()
	return c.Run(ctx, echoScript, []string{c.Counter()}, channel).Err()
}
