// This takes a lock with SETNX, and gives it a lifetime with a second command.
//
// What breaks it: a crash between the two, which leaves a lock that never expires. Nobody can buy the product
// again. It has the faults of redsync.go as well, and its DEL can end the lock of the next holder.
//
// The repair: use one command, SET key owner NX PX, and delete the key only for its owner. Libraries do both. Then
// see redsync_fenced.go.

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
