package catalog

import (
	"crypto/sha256"
	"fmt"

	"shop/internal/order"
)

// requestHash hashes the options EditOnly, KeepStock and SkipBadRows, and the parsed rows, which must be sorted by SKU.
// The file's encoding, its separator and the order of its rows therefore do not matter.
// Hashes are stored with idempotency keys, so what is hashed must never change.
func requestHash(rows []*Row, options Options) order.RequestHash {
	sum := sha256.New()
	fmt.Fprintf(sum, "import\x00%t %t\n", options.EditOnly, options.KeepStock)
	if options.SkipBadRows {
		fmt.Fprintln(sum, "bad_rows=skip")
	}

	for _, row := range rows {
		fmt.Fprintf(sum, "%q %s", row.SKU, row.Patch)
		if row.Stock != nil {
			fmt.Fprint(sum, " ", *row.Stock)
		}
		if row.OnHand != nil {
			fmt.Fprint(sum, " count ", *row.OnHand, " version ", *row.ShelfVersion)
		}
		if row.ExpectedOnHand != nil {
			fmt.Fprint(sum, " expected ", *row.ExpectedOnHand)
		}
		fmt.Fprintln(sum)
	}
	return order.RequestHash(sum.Sum(nil))
}
