// This reads the stock, writes one less, and stores the order. Nothing keeps two buyers apart.
//
// What breaks it: two buyers at once. Both read 5, both write 4, and two orders have taken one unit. A crash
// between the last two statements also takes a unit for no order.
//
// The repair: let one statement check the stock, lower it and store the order, as conditional_update.go does.

package recipes

import "context"

func (s *Shop) readThenWrite(ctx context.Context, sku, buyer int64) error {
	var units int64
	err := s.DB.QueryRow(ctx, `SELECT units FROM goods WHERE sku = $1`, sku).Scan(&units)
	if err != nil {
		return err
	}
	if units == 0 {
		return ErrSoldOut
	}
	_, err = s.DB.Exec(ctx, `UPDATE goods SET units = $2 WHERE sku = $1`, sku, units-1)
	if err != nil {
		return err
	}
	_, err = s.DB.Exec(ctx, `INSERT INTO orders VALUES ($1, $2)`, sku, buyer)
	return err
}
