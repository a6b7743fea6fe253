// This is optimistic locking. It takes no lock, writes only where the version is still the one that it read, and
// otherwise tries again.
//
// What breaks it: nothing makes it oversell. But of all the buyers who read one version only one wins, so in a rush
// most of the work is thrown away.
//
// The repair: for a popular product, see conditional_update.go, which never has to try again.

package recipes

import "context"

func (s *Shop) versionCheck(ctx context.Context, sku, buyer int64) error {
	const maxTries = 100
	for range maxTries {
		var units, version int64
		err := s.DB.QueryRow(ctx, `SELECT units, version FROM goods WHERE sku = $1`, sku).Scan(&units, &version)
		if err != nil {
			return err
		}
		if units == 0 {
			return ErrSoldOut
		}
		stored, err := s.DB.Exec(ctx, `
			WITH sold AS (
				UPDATE goods SET units = $2, version = version + 1 WHERE sku = $1 AND version = $4 RETURNING sku)
			INSERT INTO orders SELECT sku, $3 FROM sold`, sku, units-1, buyer, version)
		if err != nil || stored.RowsAffected() > 0 {
			return err
		}
	}
	return ErrTryAgain
}
