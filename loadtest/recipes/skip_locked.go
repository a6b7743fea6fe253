// This recipe keeps a row for each unit. A buyer deletes any row that no other buyer has locked, so buyers of one
// product do not wait for each other.
//
// What breaks it: nothing makes it oversell. But a buyer can be told "sold out" while the last unit is only locked
// by a transaction that then fails.
//
// The repair: none is needed. The recipe costs a row for each unit, so it suits seats and tickets better than bulk
// goods.

package recipes

import "context"

func (s *Shop) skipLocked(ctx context.Context, sku, buyer int64) error {
	stored, err := s.DB.Exec(ctx, `
		WITH sold AS (
			DELETE FROM units
			WHERE sku = $1 AND number = (SELECT number FROM units WHERE sku = $1 LIMIT 1 FOR UPDATE SKIP LOCKED)
			RETURNING sku)
		INSERT INTO orders SELECT sku, $2 FROM sold`, sku, buyer)
	if err == nil && stored.RowsAffected() == 0 {
		return ErrSoldOut
	}
	return err
}

func (s *Shop) restockRows(ctx context.Context, sku, units int64) error {
	_, err := s.DB.Exec(ctx, `
		WITH surplus AS (DELETE FROM units WHERE sku = $1 AND number > $2::bigint)
		INSERT INTO units SELECT $1, generate_series(1, $2) ON CONFLICT DO NOTHING`, sku, units)
	return err
}
