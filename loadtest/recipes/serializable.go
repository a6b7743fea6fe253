// This recipe reads and writes the stock in a SERIALIZABLE transaction. PostgreSQL aborts a transaction whose read has
// become stale, and the recipe retries it.
//
// What breaks it: nothing makes it oversell. But under contention most transactions are aborted, and a process that is
// frozen between its write and its commit keeps the others waiting.
//
// The repair: for a popular product, see conditional_update.go, which never has to retry.

package recipes

import (
	"context"
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func (s *Shop) serializable(ctx context.Context, sku, buyer int64) error {
	const maxTries = 100
	sell := func(tx pgx.Tx) (err error) {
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
	}
	for range maxTries {
		err := pgx.BeginTxFunc(ctx, s.DB, pgx.TxOptions{IsoLevel: pgx.Serializable}, sell)
		pgErr, isPgErr := errors.AsType[*pgconn.PgError](err)
		if !isPgErr || pgErr.Code != pgerrcode.SerializationFailure {
			return err
		}
	}
	return ErrTryAgain
}
