// This recipe reads and writes the stock under etcd's Mutex. The Mutex's session renews the lease in the background.
//
// What breaks it: a frozen process, which cannot renew its lease. etcd correctly grants the lock to another process,
// but cannot stop the frozen one from writing to PostgreSQL when it resumes.
//
// The repair: claim the row with a fencing token as you read it, as etcd_fenced.go does.

package recipes

import (
	"context"

	"go.etcd.io/etcd/client/v3/concurrency"
)

func (s *Shop) underEtcdMutex(ctx context.Context, sku, buyer int64) error {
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
