// Package pglock keeps leases in a PostgreSQL table.
//
// Exclusion: a row whose primary key is the name, with a holder and an expiry
// by the database's clock. Waiters line up in the row, one for each process,
// and a release offers the lock to the first.
// Token: a sequence, which outlives the rows.
// Breaks when: the holder stalls past its lease, or the database's clock jumps.
package pglock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
	"shop/internal/postgres"
)

// offer is how long a released lock is kept for the next waiter, and so what a dead waiter costs.
const offer = 250 * time.Millisecond

// Lock is a lock.Backend.
type Lock struct {
	pool    *postgres.Pool
	config  lock.Config
	owners  *lock.Owners
	gate    lock.Gate
	waiters lock.Waiters

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New takes over pool. It must be the lock's own, so that renewals go on while the service's is full.
func New(pool *postgres.Pool, config lock.Config) *Lock {
	ctx, stop := context.WithCancel(context.Background())
	l := &Lock{pool: pool, config: config, owners: lock.NewOwners(), stop: stop}
	l.running.Go(func() {
		for ctx.Err() == nil {
			_ = l.listen(ctx) // waiters also poll, so a failure only slows them
			_ = lock.Sleep(ctx, 250*time.Millisecond, nil)
		}
	})
	l.running.Go(func() {
		for lock.Sleep(ctx, config.TTL, nil) == nil {
			l.removeExpired(ctx)
		}
	})
	return l
}

func (l *Lock) listen(ctx context.Context) error {
	conn, err := l.pool.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN shop_"+l.owners.Client); err != nil {
		return err
	}
	l.waiters.WakeAll()
	for {
		note, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		l.waiters.Wake(note.Payload)
	}
}

// removeExpired deletes the rows of dead holders that nobody came to take over.
func (l *Lock) removeExpired(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, l.config.TTL)
	defer cancel()
	_ = postgres.Exec(ctx, l.pool, `
		DELETE FROM leases WHERE name IN (
			SELECT name FROM leases WHERE expires_at < clock_timestamp() - $1::interval FOR UPDATE SKIP LOCKED)`, l.config.TTL)
}

// Ping implements lock.Backend.
func (l *Lock) Ping(ctx context.Context) error { return l.pool.Ping(ctx) }

// Close implements lock.Backend.
func (l *Lock) Close() error {
	l.stop()
	l.running.Wait()
	l.pool.Close()
	return nil
}

// Contender implements lock.Backend.
func (l *Lock) Contender(name string) lock.Contender {
	return &contender{lock: l, name: l.config.Prefix + "/" + name, owner: l.owners.Next()}
}

type contender struct {
	lock        *Lock
	name, owner string
	asked       bool
}

func (c *contender) Acquire(ctx context.Context, wait bool) (lock.Grant, error) {
	if wait {
		leave, err := c.lock.gate.Enter(ctx, c.name)
		if err != nil {
			return lock.Grant{}, err
		}
		defer leave()
	}
	wake, remove := c.lock.waiters.Add(c.owner)
	defer remove()
	c.asked = true
	ttl := c.lock.config.TTL
	for poll := offer / 2; ; poll = min(2*poll, ttl/3) {
		sent := time.Now()
		token, left, err := c.try(ctx, wait)
		switch {
		case err != nil:
			return lock.Grant{}, err
		case token != 0:
			return lock.Grant{Token: token, Sent: sent, TTL: ttl}, nil
		case !wait:
			return lock.Grant{}, lock.ErrHeld
		}
		if err := lock.Sleep(ctx, min(left, poll), wake); err != nil {
			return lock.Grant{}, err
		}
	}
}

// try takes the lease if it is free, expired or offered to us, and otherwise lines up.
// The advisory lock keeps a token from being drawn before an earlier holder's.
// Lining up need not survive a crash, so it does not wait for the disk.
func (c *contender) try(ctx context.Context, wait bool) (token lock.Token, left time.Duration, err error) {
	ctx, cancel := c.lock.config.Request(ctx)
	defer cancel()
	var b pgx.Batch
	b.Queue(`
		WITH turn AS MATERIALIZED (SELECT pg_advisory_xact_lock(hashtextextended($1, 'leases'::regclass::oid::bigint)))
		INSERT INTO leases AS l (name, holder, token, expires_at)
		SELECT $1, $2::text, nextval('lease_tokens'), clock_timestamp() + $3::interval FROM turn
		ON CONFLICT (name) DO UPDATE SET (holder, token, expires_at, waiting) = (
			SELECT CASE WHEN ours THEN $2 ELSE l.holder END,
			       CASE WHEN ours THEN excluded.token ELSE l.token END,
			       CASE WHEN ours THEN excluded.expires_at ELSE l.expires_at END,
			       CASE WHEN ours THEN array_remove(l.waiting, $2)
			            WHEN $4 AND $2 <> ALL (l.waiting) THEN l.waiting || $2
			            ELSE l.waiting END
			FROM (SELECT l.holder = $2 OR l.expires_at <= clock_timestamp() OFFSET 0) AS t (ours))
		RETURNING CASE WHEN holder = $2 THEN token ELSE 0 END, expires_at - clock_timestamp(),
		          CASE WHEN holder <> $2 THEN set_config('synchronous_commit', 'off', true) END`,
		c.name, c.owner, c.lock.config.TTL, wait).QueryRow(func(row pgx.Row) error { return row.Scan(&token, &left, nil) })
	err = c.lock.pool.Send(ctx, &b)
	return token, left, err
}

func (c *contender) Renew(ctx context.Context) error {
	_, err := postgres.One(ctx, c.lock.pool, pgx.RowTo[bool], `
		UPDATE leases SET expires_at = clock_timestamp() + $3::interval
		WHERE name = $1 AND holder = $2 AND expires_at > clock_timestamp() RETURNING true`,
		c.name, c.owner, c.lock.config.TTL)
	if errors.Is(err, pgx.ErrNoRows) {
		return lock.ErrLost
	}
	return err
}

// Leave does not wait for the disk either: a release lost in a crash only runs out instead.
func (c *contender) Leave(ctx context.Context) error {
	if !c.asked {
		return nil
	}
	return postgres.Exec(ctx, c.lock.pool, `
		WITH lease AS MATERIALIZED (
			SELECT holder = $2 AS ours, waiting[1] AS next FROM leases
			WHERE name = $1 AND (holder = $2 OR $2 = ANY (waiting)) FOR UPDATE
		), freed AS (
			DELETE FROM leases USING lease WHERE name = $1 AND ours AND next IS NULL
		), passed AS (
			UPDATE leases SET
				holder     = CASE WHEN ours THEN next ELSE holder END,
				expires_at = CASE WHEN ours THEN clock_timestamp() + $3::interval ELSE expires_at END,
				waiting    = array_remove(waiting, CASE WHEN ours THEN next ELSE $2 END)
			FROM lease WHERE name = $1 AND next IS NOT NULL
		)
		SELECT set_config('synchronous_commit', 'off', true),
		       CASE WHEN ours AND next IS NOT NULL THEN pg_notify('shop_' || split_part(next, '.', 1), next) END
		FROM lease`, c.name, c.owner, offer)
}
