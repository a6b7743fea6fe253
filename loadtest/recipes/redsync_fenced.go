// This recipe is redsync.go with fencing. The holder takes a fencing token and claims the row: it stores the token
// there in the statement that reads the stock. Its write succeeds only if no other holder has claimed the row since. So
// the database refuses a holder whose read has become stale.
//
// What breaks it: other code that writes the row without incrementing its version. The recipe survives a slow query, a
// frozen process, a crash and a failover of Redis.
//
// The repair: none is needed if every write increments the version. A refused buyer has bought nothing, and can retry.

package recipes

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// nextToken returns the previous token plus 1, or Redis's clock in microseconds if that is higher. So tokens still
// increase after Redis has lost its data or been restored from a snapshot.
var nextToken = redis.NewScript(`
	local now = redis.call('TIME')
	local token = math.max(now[1] * 1000000 + now[2], (redis.call('GET', KEYS[1]) or 0) + 1)
	redis.call('SET', KEYS[1], token)
	return token`)

func (s *Shop) fencedUnderRedsync(ctx context.Context, sku, buyer int64) error {
	mutex := redsync.New(goredis.NewPool(s.Redis)).NewMutex(lockKey(sku), redsync.WithExpiry(Lease))
	err := mutex.LockContext(ctx)
	if err != nil {
		return ErrTryAgain
	}
	defer mutex.UnlockContext(ctx) // if this fails, the lease expires
	token, err := nextToken.Run(ctx, s.Redis, []string{fmt.Sprint("token:", sku)}).Int64()
	if err != nil {
		return err
	}

	// The claim reads the stock and stores the token, so that any earlier holder's write will be refused. It commits
	// immediately, outside a transaction.
	var units, version int64
	err = s.DB.QueryRow(ctx, `
		UPDATE goods SET token = $2, version = version + 1 WHERE sku = $1 AND token < $2
		RETURNING units, version`, sku, token).Scan(&units, &version)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return ErrTryAgain
	case err != nil:
		return err
	case units == 0:
		return ErrSoldOut
	}

	// The update matches only if the row is unchanged since the claim. The order is stored only if the update matches.
	stored, err := s.DB.Exec(ctx, `
		WITH sold AS (
			UPDATE goods SET units = $2, version = version + 1 WHERE sku = $1 AND token = $4 AND version = $5
			RETURNING sku)
		INSERT INTO orders SELECT sku, $3 FROM sold`, sku, units-1, buyer, token, version)
	if err == nil && stored.RowsAffected() == 0 {
		return ErrTryAgain
	}
	return err
}
