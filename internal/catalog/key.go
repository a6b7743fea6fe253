package catalog

import (
	"crypto/sha256"
	"fmt"

	"shop/internal/order"
)

// fingerprint stands for a request as it was read, so that the file's encoding, its separator and the order of its rows
// do not matter. The rows must be sorted. Fingerprints are stored, so what goes into them must never change.
func fingerprint(rows []*Row, o Options) order.RequestHash {
	sum := sha256.New()
	fmt.Fprintf(sum, "import\x00%t %t\n", o.EditOnly, o.KeepStock)
	if o.SkipBadRows {
		fmt.Fprintln(sum, "bad_rows=skip")
	}
	for _, r := range rows {
		fmt.Fprintf(sum, "%q %s", r.SKU, r.Patch)
		if r.Stock != nil {
			fmt.Fprint(sum, " ", *r.Stock)
		}
		if r.OnHand != nil {
			fmt.Fprint(sum, " count ", *r.OnHand, " version ", *r.ShelfVersion)
		}
		if r.ExpectedOnHand != nil {
			fmt.Fprint(sum, " expected ", *r.ExpectedOnHand)
		}
		fmt.Fprintln(sum)
	}
	return order.RequestHash(sum.Sum(nil))
}
