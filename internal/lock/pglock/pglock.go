// Package pglock keeps a line of attempts (see package line) in a PostgreSQL table.
//
// Exclusion: each attempt writes one row that lists its names, with an expiry by
// the database's clock, and holds a name when no earlier live row lists it.
// Token: the row's position, from a sequence that outlives the rows.
// Breaks when: the holder stalls past its lease, the database's clock jumps, or
// the database crashes or fails over, which empties the table.
//
// Nothing here waits for the disk or a standby. The fence keeps the books right
// without the rows. It stores its tokens in this same database, and the log is
// written in order, so a stored token never outlives the sequence's step to it.
package pglock

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
	"shop/internal/lock/line"
	"shop/internal/postgres"
)

// Lock is a lock.Backend.
type Lock struct {
	pool   *postgres.Pool
	config lock.Config
	owners *lock.Owners
	slots  line.Slots[string]

	waiters   lock.Waiters
	listening atomic.Bool // notifications are known to arrive
	poller    *poller

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New takes over pool. It must be the lock's own, so that renewals go on while the service's is full.
func New(pool *postgres.Pool, config lock.Config) *Lock {
	ctx, stop := context.WithCancel(context.Background())
	l := &Lock{pool: pool, config: config, owners: lock.NewOwners(), poller: newPoller(), stop: stop}
	l.running.Go(func() { l.keepListening(ctx) })
	l.running.Go(func() { l.keepPolling(ctx) })
	l.running.Go(func() {
		for lock.Sleep(ctx, config.TTL, nil) == nil {
			_ = l.removeExpired(ctx) // the next round tries again
		}
	})
	return l
}

// removeExpired deletes the rows of dead owners, and those that have lain idle.
func (l *Lock) removeExpired(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.config.TTL)
	defer cancel()
	var b pgx.Batch
	b.Queue(`
		WITH expired AS MATERIALIZED (
			SELECT prefix, slot FROM lease_line WHERE expires_at < clock_timestamp() - $1::bigint * interval '1 ms' FOR UPDATE SKIP LOCKED
		), deleted AS (
			DELETE FROM lease_line l USING expired e WHERE (l.prefix, l.slot) = (e.prefix, e.slot)
		)
		SELECT `+noFlush, l.config.TTL.Milliseconds())
	return l.pool.Send(ctx, &b)
}

// noFlush lets the transaction commit without waiting for the disk or a standby.
const noFlush = `set_config('synchronous_commit', 'off', true)`

// Contender implements lock.Backend.
func (l *Lock) Contender(names []string) lock.Contender {
	return line.Contender(&place{lock: l}, names)
}

// Ping joins the line with a row that has already expired, and so is in nobody's way.
func (l *Lock) Ping(ctx context.Context) error {
	var b pgx.Batch
	l.queueJoin(&b, l.owners.Client, "", 0)
	return l.pool.Send(ctx, &b)
}

// Close implements lock.Backend.
func (l *Lock) Close() error {
	l.stop()
	l.running.Wait()
	l.pool.Close()
	return nil
}
