// This recipe reads the stock, writes back one unit less and stores the order, all in one transaction.
//
// What breaks it: two concurrent buyers. A plain SELECT locks nothing at PostgreSQL's default isolation level, READ
// COMMITTED, or at MySQL's default level. The second UPDATE waits for the first, and then stores a number that was
// computed from a stale read.
//
// The repair: read with FOR UPDATE, as for_update.go does, or see conditional_update.go.

package recipes

import (
	"context"

	"github.com/jackc/pgx/v5"
)

func (s *Shop) readThenWriteInTransaction(ctx context.Context, sku, buyer int64) error {
	return pgx.BeginFunc(ctx, s.DB, func(tx pgx.Tx) error {
		var units int64
		err := tx.QueryRow(ctx, `SELECT units FROM goods WHERE sku = $1`, sku).Scan(&units)
		if err != nil {
			return err
		}
		if units == 0 {
			return ErrSoldOut
		}
		_, err = tx.Exec(ctx, `UPDATE goods SET units = $2 WHERE sku = $1`, sku, units-1)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO orders VALUES ($1, $2)`, sku, buyer)
		return err
	})
}
