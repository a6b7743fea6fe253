// This recipe reads and writes the stock under a lock of the library bsm/redislock.
//
// What breaks it: a slow query or a frozen process that outlasts the lease, or a failover of Redis. Another holder
// then sells, and the first holder's stale write puts those units back in stock.
//
// The repair: claim the row with a fencing token as you read it, as redsync_fenced.go does. If the stock is in one
// database, conditional_update.go needs no lock at all.

package recipes

import (
	"context"
	"time"

	"github.com/bsm/redislock"
)

func (s *Shop) underRedislock(ctx context.Context, sku, buyer int64) error {
	retry := &redislock.Options{RetryStrategy: redislock.LinearBackoff(50 * time.Millisecond)}
	lock, err := redislock.New(s.Redis).Obtain(ctx, lockKey(sku), Lease, retry)
	if err != nil {
		return ErrTryAgain
	}
	defer lock.Release(ctx) // if this fails, the lease expires

	var units int64
	err = s.DB.QueryRow(ctx, `SELECT units FROM goods WHERE sku = $1`, sku).Scan(&units)
	if err != nil {
		return err
	}
	if units == 0 {
		return ErrSoldOut
	}
	_, err = s.DB.Exec(ctx, `
		WITH sold AS (UPDATE goods SET units = $2 WHERE sku = $1)
		INSERT INTO orders VALUES ($1, $3)`, sku, units-1, buyer)
	return err
}
