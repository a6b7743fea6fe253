// This recipe is redsync.go with a watchdog, which renews the lease for as long as the work takes. Redisson does the
// same when it is given no lease time.
//
// What breaks it: a frozen process, whose watchdog is frozen too, or a failover of Redis. Unlike redsync.go, this
// recipe survives a slow query.
//
// The repair: claim the row with a fencing token as you read it, as redsync_fenced.go does. If the stock is in one
// database, conditional_update.go needs no lock at all.

package recipes

import (
	"context"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
)

func (s *Shop) underRedsyncWithWatchdog(ctx context.Context, sku, buyer int64) error {
	mutex := redsync.New(goredis.NewPool(s.Redis)).NewMutex(lockKey(sku), redsync.WithExpiry(Lease))
	err := mutex.LockContext(ctx)
	if err != nil {
		return ErrTryAgain
	}
	defer mutex.UnlockContext(ctx) // if this fails, the lease expires
	stopRenewing := s.renewUntilStopped(ctx, mutex)
	defer stopRenewing()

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

// renewUntilStopped is the watchdog. It makes a second Mutex for the lock, since a Mutex is not goroutine-safe.
func (s *Shop) renewUntilStopped(ctx context.Context, held *redsync.Mutex) (stop func()) {
	mutex := redsync.New(goredis.NewPool(s.Redis)).NewMutex(held.Name(),
		redsync.WithExpiry(Lease), redsync.WithValue(held.Value()))
	ctx, stop = context.WithCancel(ctx)
	go func() {
		tick := time.Tick(Lease / 4)
		for {
			select {
			case <-tick:
				_, _ = mutex.ExtendContext(ctx) // the next tick tries again
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}
