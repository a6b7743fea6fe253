// This recipe takes and releases a lock inside a transaction, so the lock is free before the commit. A method with
// Spring's @Transactional does the same if it locks and unlocks in its own body.
//
// What breaks it: two concurrent buyers. The next holder reads the stock before the previous one has committed.
// Whatever breaks redsync_watchdog.go also breaks this recipe.
//
// The repair: take the lock outside the transaction, and release it after the commit. Then see redsync_fenced.go.

package recipes

import (
	"context"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/jackc/pgx/v5"
)

func (s *Shop) unlockBeforeCommit(ctx context.Context, sku, buyer int64) error {
	return pgx.BeginFunc(ctx, s.DB, func(tx pgx.Tx) (err error) {
		mutex := redsync.New(goredis.NewPool(s.Redis)).NewMutex(lockKey(sku),
			redsync.WithExpiry(Lease), redsync.WithRetryDelay(2*time.Millisecond), redsync.WithTries(200))
		if err := mutex.LockContext(ctx); err != nil {
			return ErrTryAgain
		}
		stopRenewing := s.renewUntilStopped(ctx, mutex)
		defer stopRenewing()
		defer mutex.UnlockContext(ctx) // this runs before BeginFunc commits

		var units int64
		err = tx.QueryRow(ctx, `SELECT units FROM goods WHERE sku = $1`, sku).Scan(&units)
		if err != nil {
			return err
		}
		if units == 0 {
			return ErrSoldOut
		}
		_, err = tx.Exec(ctx, `
			WITH sold AS (UPDATE goods SET units = $2 WHERE sku = $1)
			INSERT INTO orders VALUES ($1, $3)`, sku, units-1, buyer)
		return err
	})
}
