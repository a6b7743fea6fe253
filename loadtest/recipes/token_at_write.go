// This recipe takes a fencing token with its lock, but stores the token only when it writes. The write is refused if a
// holder with a higher token has already written.
//
// What breaks it: a frozen holder that resumes before the next holder has written. Suppose that their tokens are 33
// and 34. Both read the stock, then 33 writes, and then 34 writes from a read that is now stale. Both writes pass the
// fencing check.
//
// The repair: store the token when reading, as redsync_fenced.go does. Once 34 has read, the write of 33 is refused.

package recipes

import (
	"context"
	"fmt"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
)

func (s *Shop) tokenAtWrite(ctx context.Context, sku, buyer int64) error {
	mutex := redsync.New(goredis.NewPool(s.Redis)).NewMutex(lockKey(sku), redsync.WithExpiry(Lease))
	err := mutex.LockContext(ctx)
	if err != nil {
		return ErrTryAgain
	}
	defer mutex.UnlockContext(ctx) // if this fails, the lease expires
	token, err := s.Redis.Incr(ctx, fmt.Sprint("token:", sku)).Result()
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
	stored, err := s.DB.Exec(ctx, `
		WITH sold AS (UPDATE goods SET units = $2, token = $4 WHERE sku = $1 AND token < $4 RETURNING sku)
		INSERT INTO orders SELECT sku, $3 FROM sold`, sku, units-1, buyer, token)
	if err == nil && stored.RowsAffected() == 0 {
		return ErrTryAgain
	}
	return err
}
