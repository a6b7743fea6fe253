// This is etcd_mutex.go with fencing. The token is etcd's revision when the lock was granted. The holder claims the
// row with it as it reads, and writes only while that claim stands.
//
// What breaks it: etcd starting again empty. Its revisions then begin anew, and every claim is refused until the
// stored tokens are reset. The recipe survives a slow query, a freeze and a crash.
//
// The repair: none is needed. A refused buyer has bought nothing, and can try again.

package recipes

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"go.etcd.io/etcd/client/v3/concurrency"
)

func (s *Shop) fencedUnderEtcdMutex(ctx context.Context, sku, buyer int64) error {
	// Each order has a session of its own, since a Mutex lets a second Lock of the same session in at once.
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

	// The claim reads the stock, and voids every earlier holder's read. It commits on its own.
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

	// The write lands only while the claim stands, and the order is stored only with it.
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
