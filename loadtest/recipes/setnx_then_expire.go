// This recipe acquires a lock with SETNX, and sets its TTL with a second command.
//
// What breaks it: a crash between the two commands, which leaves a lock that never expires. Nobody can buy the product
// again. Whatever breaks redsync.go also breaks this recipe, and the recipe's DEL can release the next holder's lock.
//
// The repair: acquire the lock with one command, SET <lock key> <owner> NX PX <ttl>, and delete the lock key only if
// it still holds that owner. Lock libraries do both. Then add fencing, as redsync_fenced.go does.

package recipes

import (
	"context"
	"time"
)

func (s *Shop) setNXThenExpire(ctx context.Context, sku, buyer int64) error {
	deadline := time.Now().Add(time.Second)
	for {
		acquired, err := s.Redis.Do(ctx, "SETNX", lockKey(sku), 1).Bool()
		if err != nil {
			return ErrTryAgain
		}
		if acquired {
			break
		}
		if time.Now().After(deadline) {
			return ErrTryAgain
		}
		time.Sleep(10 * time.Millisecond)
	}
	defer s.Redis.Del(ctx, lockKey(sku))
	err := s.Redis.Expire(ctx, lockKey(sku), Lease).Err()
	if err != nil {
		return err
	}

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
