// This recipe takes no explicit lock. If any stock is left, one statement decrements it and stores the order.
//
// What breaks it: nothing short of PostgreSQL losing committed data. A frozen process holds no lock.
//
// The repair: none is needed. If your rule does not fit in a WHERE clause, see for_update.go.

package recipes

import "context"

func (s *Shop) conditionalUpdate(ctx context.Context, sku, buyer int64) error {
	stored, err := s.DB.Exec(ctx, `
		WITH sold AS (UPDATE goods SET units = units - 1 WHERE sku = $1 AND units > 0 RETURNING sku)
		INSERT INTO orders SELECT sku, $2 FROM sold`, sku, buyer)
	if err == nil && stored.RowsAffected() == 0 {
		return ErrSoldOut
	}
	return err
}
