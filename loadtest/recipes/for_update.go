// This recipe locks the product's row as it reads it. The row lock is held until the transaction that writes ends.
//
// What breaks it: nothing makes it oversell. But a frozen holder keeps every other buyer of the product waiting,
// for as long as it is frozen.
//
// The repair: set idle_in_transaction_session_timeout, so that PostgreSQL ends such a transaction.

package recipes

import (
	"context"

	"github.com/jackc/pgx/v5"
)

func (s *Shop) selectForUpdate(ctx context.Context, sku, buyer int64) error {
	return pgx.BeginFunc(ctx, s.DB, func(tx pgx.Tx) (err error) {
		var units int64
		err = tx.QueryRow(ctx, `SELECT units FROM goods WHERE sku = $1 FOR UPDATE`, sku).Scan(&units)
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
