package pglock

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"shop/internal/clock"
)

var errPooler = errors.New("a pooler stands before the database")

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
	setup, cancel := context.WithTimeout(ctx, max(l.table.config.TTL, time.Second))
	defer cancel()
	conn, err := l.table.pool.Connect(setup)
	if err != nil {
		return err
	}
	defer conn.Close(setup)

	if l.table.pool.Pooled() {
		// LISTEN would stay in effect in one of the pooler's sessions, and notify that session's next client.
		return errPooler
	}
	if _, err := conn.Exec(setup, "LISTEN "+l.table.channel); err != nil {
		return err
	}

	// Silence can mean that the server is idle, frozen or no longer the primary. So each round begins by sending
	// a notification through the pool, which this connection must receive. A quiet period ends the round.
	quiet := max(l.table.config.TTL/3, time.Second)
	for firstRound := true; ; firstRound = false {
		if err := l.notifySelf(ctx, quiet); err != nil {
			return err
		}
		if err := l.relay(ctx, conn, quiet); err != nil {
			return err
		}
		if firstRound {
			l.client.SetListening(true)
		}

		err := l.relayUntilError(ctx, conn, quiet)
		if !pgconn.Timeout(err) {
			return err
		}
	}
}

func (l *Lock) notifySelf(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var b pgx.Batch
	b.Queue(`SELECT pg_notify($1, '')`, l.table.channel)
	return l.table.send(ctx, &b)
}

// relayUntilError passes notifications to the waiters, until the connection fails or is quiet for limit.
func (l *Lock) relayUntilError(ctx context.Context, conn *pgx.Conn, limit time.Duration) error {
	for {
		if err := l.relay(ctx, conn, limit); err != nil {
			return err
		}
	}
}

// relay waits up to limit for one notification, and passes it to the waiters.
func (l *Lock) relay(ctx context.Context, conn *pgx.Conn, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	note, err := conn.WaitForNotification(ctx)
	if err == nil {
		l.client.HandleNotice(note.Payload)
	}
	return err
}
