// This recipe uses a count in Redis only as a gate, which refuses buyers without a database query once the product is
// sold out. A conditional UPDATE in PostgreSQL makes the sale.
//
// What breaks it: nothing makes it oversell. But a crash between the two steps takes a unit from the gate and not
// from the stock, so that unit stays unsold.
//
// The repair: set the gate's count from the database periodically, or start the count higher than the stock.

package recipes

import "context"

func (s *Shop) gateThenUpdate(ctx context.Context, sku, buyer int64) error {
	unitsLeft, err := s.Redis.Decr(ctx, stockKey(sku)).Result()
	if err != nil {
		return err
	}
	if unitsLeft < 0 {
		return ErrSoldOut
	}
	stored, err := s.DB.Exec(ctx, `
		WITH sold AS (UPDATE goods SET units = units - 1 WHERE sku = $1 AND units > 0 RETURNING sku)
		INSERT INTO orders SELECT sku, $2 FROM sold`, sku, buyer)
	if err == nil && stored.RowsAffected() == 0 {
		return ErrSoldOut
	}
	return err
}
