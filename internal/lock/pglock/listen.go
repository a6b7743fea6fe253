package pglock

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"shop/internal/clock"
)

var errPooler = errors.New("LISTEN cannot be used through a connection pooler")

// keepListening subscribes to release notices, and subscribes again after a failure.
// While there is no subscription, waiters poll more often.
func (l *Lock) keepListening(ctx context.Context) {
	for ctx.Err() == nil {
		pause := 250 * time.Millisecond
		err := l.listen(ctx)
		if errors.Is(err, errPooler) {
			pause = time.Minute
		}
		l.client.SetListening(false)
		clock.Sleep(ctx, pause)
	}
}

// listen passes notices to the waiters, and returns when its connection can no longer be trusted.
func (l *Lock) listen(ctx context.Context) error {
	setupCtx, cancel := context.WithTimeout(ctx, max(l.table.config.TTL, time.Second))
	defer cancel()
	conn, err := l.table.pool.Connect(setupCtx)
	if err != nil {
		return err
	}
	defer conn.Close(setupCtx)

	if l.table.pool.IsBehindPooler() {
		// LISTEN would stay in effect in one of the pooler's sessions, and notify that session's next client.
		return errPooler
	}
	if _, err := conn.Exec(setupCtx, "LISTEN "+l.table.channel); err != nil {
		return err
	}

	// If no notification arrives, the server may be idle, but it may also be frozen or no longer the primary. So each
	// round tests the subscription: it sends an empty notification through the pool, which this connection must
	// receive. The round then relays notifications until none has arrived for idleTimeout.
	idleTimeout := max(l.table.config.TTL/3, time.Second)
	for firstRound := true; ; firstRound = false {
		if err := l.sendTestNotification(ctx, idleTimeout); err != nil {
			return err
		}
		if err := l.relayOne(ctx, conn, idleTimeout); err != nil {
			return err
		}
		if firstRound {
			l.client.SetListening(true)
		}

		err := l.relayUntilError(ctx, conn, idleTimeout)
		if !pgconn.Timeout(err) {
			return err
		}
	}
}

func (l *Lock) sendTestNotification(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var b pgx.Batch
	b.Queue(`SELECT pg_notify($1, '')`, l.table.channel)
	return l.table.send(ctx, &b)
}

// relayUntilError passes notifications to the waiters, until the connection fails or is idle for timeout.
func (l *Lock) relayUntilError(ctx context.Context, conn *pgx.Conn, timeout time.Duration) error {
	for {
		if err := l.relayOne(ctx, conn, timeout); err != nil {
			return err
		}
	}
}

// relayOne waits up to timeout for one notification, and passes it to the waiters.
func (l *Lock) relayOne(ctx context.Context, conn *pgx.Conn, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	notification, err := conn.WaitForNotification(ctx)
	if err == nil {
		l.client.HandleNotice(notification.Payload)
	}
	return err
}
