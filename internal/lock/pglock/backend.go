package pglock

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/jackc/pgx/v5"

	"shop/internal/clock"
	"shop/internal/lock"
	"shop/internal/lock/keylock"
	"shop/internal/postgres"
)

// Lock implements lock.Backend.
type Lock struct {
	table  *table
	client *keylock.Client

	stop    context.CancelFunc // stops the goroutines that listen for notices and remove expired rows
	running sync.WaitGroup     // counts those goroutines
}

// New returns a Lock that uses pool. Closing the Lock closes pool.
// Nothing else may use the pool, so that renewals continue while the service's own pool is exhausted.
func New(pool *postgres.Pool, config lock.Config) *Lock {
	// The prefix is hashed because it can be too long for a channel's name.
	channel := fmt.Sprintf("shop_locks_%08x", crc32.ChecksumIEEE([]byte(config.Prefix)))
	ctx, stop := context.WithCancel(context.Background())
	l := &Lock{
		table:  &table{pool: pool, config: config, channel: channel},
		client: keylock.NewClient(config.TTL, 0),
		stop:   stop,
	}

	l.client.SetListening(false)
	l.running.Go(func() { l.keepListening(ctx) })
	l.running.Go(func() {
		for clock.Sleep(ctx, config.TTL) {
			_ = l.table.removeExpired(ctx) // A failure is retried after the next TTL.
		}
	})
	return l
}

// NewAttempt implements lock.Backend.
func (l *Lock) NewAttempt(keys []string) lock.Attempt { return l.client.NewAttempt(l.table, keys) }

// Ping runs acquireSQL and unmarkSQL with no keys. They change nothing, but fail if the tables are not writable.
func (l *Lock) Ping(ctx context.Context) error {
	var b pgx.Batch
	b.Queue(acquireSQL, l.table.arguments(keylock.Request{}))
	b.Queue(unmarkSQL, l.table.arguments(keylock.Request{}))
	return l.table.send(ctx, &b)
}

// Close implements lock.Backend.
func (l *Lock) Close() error {
	l.stop()
	l.running.Wait()
	l.table.pool.Close()
	return nil
}
