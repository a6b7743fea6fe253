// This recipe is etcd_mutex.go with fencing. The fencing token is etcd's revision when the lock was granted. The
// holder claims the row: it stores its token there in the statement that reads the stock. Its write succeeds only if
// no other holder has claimed the row since.
//
// What breaks it: etcd restarting without its data. etcd's revisions then start again from 1, and every claim is
// refused until the stored tokens are reset. The recipe survives a slow query, a frozen process and a crash.
//
// The repair: none is needed against overselling. A refused buyer has bought nothing, and can retry.

package recipes

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"go.etcd.io/etcd/client/v3/concurrency"
)

func (s *Shop) fencedUnderEtcdMutex(ctx context.Context, sku, buyer int64) error {
	// Each order has its own session, because Mutexes that share a session do not exclude each other.
	session, err := concurrency.NewSession(s.Etcd, concurrency.WithTTL(int(Lease.Seconds())))
	if err != nil {
		return err
	}
	defer session.Close() // this also releases the lock
	mutex := concurrency.NewMutex(session, lockKey(sku))
	if err := mutex.Lock(ctx); err != nil {
		return ErrTryAgain
	}
	token := mutex.Header().Revision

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
