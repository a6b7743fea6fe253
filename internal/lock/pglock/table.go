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

// A waiter's mark is one row of lock_marks, which lists all the waiter's keys. markSQL inserts or extends that row,
// unless the try has just acquired the keys. unmarkSQL deletes the row.
const (
	markSQL = `
		INSERT INTO lock_marks (prefix, waiter, names, since, ttl, expires_at)
		SELECT @prefix, @waiter, @keys::text[], coalesce(@since::timestamptz, now()),
		       @mark_ttl::interval, clock_timestamp() + @mark_ttl::interval
		WHERE NOT EXISTS (SELECT FROM locks WHERE prefix = @prefix AND name = (@keys::text[])[1] AND owner = @owner)
		ON CONFLICT (prefix, waiter) DO UPDATE SET expires_at = excluded.expires_at`
	unmarkSQL = `DELETE FROM lock_marks WHERE prefix = @prefix AND waiter = @waiter`
)

// notifySQL sends a notice, to which it appends the ids of up to 100 waiters that an earlier mark blocks.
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

// A table runs the lock's statements. It implements keylock.Server.
type table struct {
	pool    *postgres.Pool
	config  lock.Config
	channel string // the NOTIFY channel of the release notices
}

func (t *table) arguments(r keylock.Request) pgx.NamedArgs {
	return pgx.NamedArgs{
		"prefix":     t.config.Prefix,
		"keys":       r.Keys,
		"owner":      r.Owner,
		"ttl":        t.config.TTL,
		"waiter":     r.WaiterID,
		"will_retry": r.WillRetry,
		"mark_ttl":   keylock.MarkTTL(t.config.TTL),
		"since":      pgtype.Timestamptz{Time: r.WaitingSince, Valid: !r.WaitingSince.IsZero()},
	}
}

// send runs the statements in b. The last transaction among them commits without waiting for the disk or a standby.
func (t *table) send(ctx context.Context, b *pgx.Batch) error {
	b.Queue(asynchronousCommitSQL)
	return t.pool.Send(ctx, b)
}

// Acquire implements keylock.Server.
func (t *table) Acquire(ctx context.Context, r keylock.Request) (reply keylock.Reply, err error) {
	ctx, cancel := t.config.RequestContext(ctx)
	defer cancel()

	var b pgx.Batch
	args := t.arguments(r)
	b.Queue(acquireSQL, args).QueryRow(func(row pgx.Row) error {
		return row.Scan(
			&reply.Acquired, &reply.Token, &reply.WaitingSince, &reply.BlockerExpiresIn, &reply.BlockerOwner,
		)
	})
	if r.WillRetry {
		b.Queue(markSQL, args)
	} else if !r.WaitingSince.IsZero() {
		b.Queue(unmarkSQL, args)
	}
	if err := t.send(ctx, &b); err != nil {
		return keylock.Reply{}, err
	}
	slices.Sort(reply.Acquired)

	// Two callers can both find their keys free, and then each insert some of the rows.
	// A waiter must not hold keys while it waits, so it releases them.
	if r.WillRetry && len(reply.Acquired) > 0 && len(reply.Acquired) < len(r.Keys) {
		reply.Acquired = nil
		r.WaitingSince = reply.WaitingSince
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

// Release implements keylock.Server. It sends a notice even if no waiter has marked the keys, because a waiter's mark
// may not be committed yet.
//
// A failed NOTIFY would roll back its transaction, so the release commits first, in the same round trip.
// Waiters who get no notice find the keys free when they next poll.
func (t *table) Release(ctx context.Context, r keylock.Request) error {
	var b pgx.Batch
	args := t.arguments(r)
	b.Queue(`BEGIN`)
	b.Queue(releaseSQL, args)
	if r.WillRetry {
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

// removeExpired deletes the expired locks and marks of every prefix.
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
