// This recipe uses optimistic locking. It takes no lock, writes only if the version is still the one that it read, and
// otherwise retries.
//
// What breaks it: nothing makes it oversell. But only one of the buyers who read the same version succeeds, so under
// contention most of the work is wasted.
//
// The repair: for a popular product, see conditional_update.go, which never has to retry.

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
