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

// keepListening wakes waiters by notification whenever it can. While it cannot, they poll more often.
func (l *Lock) keepListening(ctx context.Context) {
	for ctx.Err() == nil {
		pause := 250 * time.Millisecond
		if err := l.listen(ctx); errors.Is(err, errPooler) {
			pause = time.Minute
		}
		l.client.SetListening(false)
		clock.Sleep(ctx, pause)
	}
}

func (l *Lock) listen(ctx context.Context) error {
	setup, cancel := context.WithTimeout(ctx, max(l.table.config.TTL, time.Second))
	defer cancel()
	conn, err := l.table.pool.Connect(setup)
	if err != nil {
		return err
	}
	defer conn.Close(setup)
	if l.table.pool.Pooled() {
		return errPooler // LISTEN would stay behind in one of its sessions, and notify whoever has that next
	}
	if _, err := conn.Exec(setup, "LISTEN "+l.table.channel); err != nil {
		return err
	}
	// A server that is frozen, or no longer the primary, is as quiet as an idle one. So
	// after each quiet period we notify ourselves through the pool, and must hear that.
	quiet := max(l.table.config.TTL/3, time.Second)
	for proven := false; ; proven = true {
		if err := l.notifySelf(ctx, quiet); err != nil {
			return err
		}
		if err := l.relay(ctx, conn, quiet); err != nil {
			return err
		}
		if !proven {
			l.client.SetListening(true)
		}
		for err = nil; err == nil; {
			err = l.relay(ctx, conn, quiet)
		}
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

// relay passes on one notification.
func (l *Lock) relay(ctx context.Context, conn *pgx.Conn, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	note, err := conn.WaitForNotification(ctx)
	if err == nil {
		l.client.HandleNotice(note.Payload)
	}
	return err
}
