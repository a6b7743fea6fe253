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

// Listen starts a goroutine that passes a channel's messages to onMessage until Close, and replaces a subscription that
// fails. The goroutine calls onSubscribe whenever a subscription begins, since earlier messages may have been lost.
func (c *Conn) Listen(channel string, onMessage func(message string), onSubscribe func()) {
	c.listening.Go(func() {
		for c.lifetime.Err() == nil {
			err := c.subscribe(c.lifetime, channel, onMessage, onSubscribe)
			if redis.IsPermissionError(err) {
				c.subscribeErr.Store(new(fmt.Errorf("subscribing: %w", err)))
			}
			c.refreshClusterState(c.lifetime)
			clock.Sleep(c.lifetime, resubscribePause)
		}
	})
}

// subscribe subscribes to channel and relays its messages. It returns when the subscription fails.
//
// When no message has arrived for a while, subscribe tests the subscription with an echo: it publishes an empty message
// from a script, as a release does, and expects to receive it. PING is not enough, because a master that has been
// replaced may still answer PING although no release will ever reach it.
func (c *Conn) subscribe(ctx context.Context, channel string, onMessage func(string), onSubscribe func()) error {
	sub := c.client.Subscribe(ctx, channel)
	defer sub.Close()
	stopClosing := context.AfterFunc(ctx, func() { _ = sub.Close() })
	defer stopClosing()

	idleTimeout := max(c.config.TTL/5, c.ioTimeout())
	expectsReply := true // The confirmation of the subscription is expected first, and later each echo.
	for {
		timeout := idleTimeout
		if expectsReply {
			timeout = c.ioTimeout()
		}
		event, err := sub.ReceiveTimeout(ctx, timeout)
		if errors.Is(err, os.ErrDeadlineExceeded) && !expectsReply {
			err = c.echo(ctx, channel)
			expectsReply = true
		} else {
			expectsReply = false
		}
		if err != nil {
			return err
		}

		switch event := event.(type) {
		case *redis.Message:
			onMessage(event.Payload)
		case *redis.Subscription:
			c.subscribeErr.Store(nil)
			onSubscribe()
		}
	}
}

func (c *Conn) echo(ctx context.Context, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, c.ioTimeout())
	defer cancel()
	return c.RunScript(ctx, echoScript, []string{c.CounterKey()}, channel).Err()
}
