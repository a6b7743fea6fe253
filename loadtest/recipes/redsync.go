// This recipe reads and writes the stock under a lock of the library redsync, on one Redis.
//
// What breaks it: any delay between the read and the write that outlasts the lease, such as a slow query or a frozen
// process. A failover of Redis also breaks it, because the lock can be lost. Another holder then sells, and the first
// holder's stale write puts those units back in stock.
//
// The repair: claim the row with a fencing token as you read it, as redsync_fenced.go does. If the stock is in one
// database, conditional_update.go needs no lock at all.

package recipes

import (
	"context"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
)

func (s *Shop) underRedsync(ctx context.Context, sku, buyer int64) error {
	mutex := redsync.New(goredis.NewPool(s.Redis)).NewMutex(lockKey(sku), redsync.WithExpiry(Lease))
	err := mutex.LockContext(ctx)
	if err != nil {
		return ErrTryAgain
	}
	defer mutex.UnlockContext(ctx) // if this fails, the lease expires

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
