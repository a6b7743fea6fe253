// This recipe reads the stock, writes back one unit less, and stores the order. It takes no lock.
//
// What breaks it: two concurrent buyers. Both read 5 and both write 4, so two orders have subtracted only one unit.
// Also, a crash between the last two statements subtracts a unit without storing an order.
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
