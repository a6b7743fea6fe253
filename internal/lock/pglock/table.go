package pglock

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/lock"
	"shop/internal/lock/keylock"
	"shop/internal/postgres"
)

// One row of lock_marks marks all of a waiter's keys. markSQL writes that row unless the try has just taken the keys.
const (
	markSQL = `
		INSERT INTO lock_marks (prefix, waiter, names, since, ttl, expires_at)
		SELECT @prefix, @waiter, @names::text[], coalesce(@since::timestamptz, now()),
		       @mark_ttl::interval, clock_timestamp() + @mark_ttl::interval
		WHERE NOT EXISTS (SELECT FROM locks WHERE prefix = @prefix AND name = (@names::text[])[1] AND owner = @owner)
		ON CONFLICT (prefix, waiter) DO UPDATE SET expires_at = excluded.expires_at`
	unmarkSQL = `DELETE FROM lock_marks WHERE prefix = @prefix AND waiter = @waiter`
)

// notifySQL sends a notice, to which it appends up to 100 waiters who are behind an earlier mark.
// A NOTIFY payload must be shorter than 8,000 bytes, so a longer notice is replaced by keylock.WakeAll.
const notifySQL = `
	WITH notice AS MATERIALIZED (
		SELECT @notice::text || ';' || array_to_string(ARRAY(
			SELECT DISTINCT waiter FROM (
				SELECT waiter, since > min(since) OVER (PARTITION BY name) AS behind
				FROM lock_marks, unnest(names) AS name WHERE prefix = @prefix AND is_live(expires_at, ttl)) marks
			WHERE behind LIMIT 100), ' ') AS payload)
	SELECT pg_notify(@channel, CASE WHEN octet_length(payload) < 8000 THEN payload ELSE @wake_all::text END)
	FROM notice`

const asynchronousCommitSQL = `SELECT set_config('synchronous_commit', 'off', true)`

// A table runs the lock's statements. It is a keylock.Server.
type table struct {
	pool    *postgres.Pool
	config  lock.Config
	channel string
}

func (t *table) arguments(r keylock.Request) pgx.NamedArgs {
	return pgx.NamedArgs{
		"prefix":   t.config.Prefix,
		"names":    r.Keys,
		"owner":    r.Owner,
		"ttl":      t.config.TTL,
		"waiter":   r.Waiter,
		"waiting":  r.Waiting,
		"mark_ttl": keylock.MarkTTL(t.config.TTL),
		"since":    pgtype.Timestamptz{Time: r.Since, Valid: !r.Since.IsZero()},
	}
}

// send runs the batch b. The batch's last transaction commits without waiting for the disk or a standby.
func (t *table) send(ctx context.Context, b *pgx.Batch) error {
	b.Queue(asynchronousCommitSQL)
	return t.pool.Send(ctx, b)
}

// Acquire implements keylock.Server.
func (t *table) Acquire(ctx context.Context, r keylock.Request) (reply keylock.Reply, err error) {
	ctx, cancel := t.config.Request(ctx)
	defer cancel()

	var b pgx.Batch
	args := t.arguments(r)
	b.Queue(acquireSQL, args).QueryRow(func(row pgx.Row) error {
		return row.Scan(&reply.Won, &reply.Token, &reply.Since, &reply.Expiry, &reply.Holder)
	})
	if r.Waiting {
		b.Queue(markSQL, args)
	} else if !r.Since.IsZero() {
		b.Queue(unmarkSQL, args)
	}
	if err := t.send(ctx, &b); err != nil {
		return keylock.Reply{}, err
	}
	slices.Sort(reply.Won)

	// Two callers can both find their keys free, and then each win some of them in the unique index.
	// A waiter must not hold keys while it waits, so it gives them back.
	if r.Waiting && len(reply.Won) > 0 && len(reply.Won) < len(r.Keys) {
		reply.Won = nil
		r.Since = reply.Since
		return reply, t.Release(ctx, r)
	}
	return reply, nil
}

// Renew implements keylock.Server.
func (t *table) Renew(ctx context.Context, r keylock.Request) error {
	var b pgx.Batch
	var renewed int64
	b.Queue(renewSQL, t.arguments(r)).Exec(func(tag pgconn.CommandTag) error {
		renewed = tag.RowsAffected()
		return nil
	})
	if err := t.send(ctx, &b); err != nil {
		return err
	}
	if renewed != int64(len(r.Keys)) {
		return lock.ErrLost
	}
	return nil
}

// Release implements keylock.Server. It notifies even if it sees no mark, since a mark may be about to commit.
//
// A failed NOTIFY undoes its transaction, so the release commits first, in the same round trip.
// Waiters who get no notice find the keys free when they next poll.
func (t *table) Release(ctx context.Context, r keylock.Request) error {
	var b pgx.Batch
	args := t.arguments(r)
	b.Queue(`BEGIN`)
	b.Queue(releaseSQL, args)
	if r.Waiting {
		b.Queue(markSQL, args)
	} else {
		b.Queue(unmarkSQL, args)
	}
	b.Queue(asynchronousCommitSQL)
	released := false
	b.Queue(`COMMIT`).Exec(func(pgconn.CommandTag) error {
		released = true
		return nil
	})

	b.Queue(notifySQL, pgx.NamedArgs{
		"channel":  t.channel,
		"notice":   r.Notice(),
		"wake_all": keylock.WakeAll,
		"prefix":   t.config.Prefix,
	})
	err := t.send(ctx, &b)
	if released {
		return nil
	}
	return err
}

// removeExpired deletes what dead owners and waiters have left, under any prefix.
func (t *table) removeExpired(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.config.TTL)
	defer cancel()
	var b pgx.Batch
	b.Queue(`DELETE FROM locks WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM locks WHERE NOT is_live(expires_at, ttl) FOR UPDATE SKIP LOCKED))`)
	b.Queue(`DELETE FROM lock_marks WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM lock_marks WHERE NOT is_live(expires_at, ttl) FOR UPDATE SKIP LOCKED))`)
	return t.send(ctx, &b)
}
