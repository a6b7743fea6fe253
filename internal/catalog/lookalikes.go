package catalog

import (
	"context"
	"fmt"
	"slices"

	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

// checkSKUs refuses a new SKU that looks like another new SKU, or like a stored SKU.
// Such a row was probably meant for the other product, which would go on selling beside its duplicate.
func (p *plan) checkSKUs(ctx context.Context, conn *postgres.Conn, steps []*step) error {
	if len(steps) == 0 {
		return nil
	}
	const remedy = "; spell them alike, or create this one with POST /v1/products"

	var newSKUs stock.LookAlikes
	rowOf := map[string]int{}
	for _, s := range slices.SortedFunc(slices.Values(steps), byNumber) {
		rowOf[s.SKU] = s.Number
		earlier := newSKUs.Add(s.SKU)
		if earlier != "" {
			p.faults.Add(s.Number, "sku", fmt.Sprintf("%s looks like %s in row %d%s",
				stock.QuoteName(s.SKU), stock.QuoteName(earlier), rowOf[earlier], remedy))
		}
	}

	resembling, err := store.SKUs.Resembling(ctx, conn, &newSKUs)
	if err != nil {
		return err
	}
	for _, stored := range resembling {
		for _, sku := range newSKUs.Of(stored) {
			if !p.faults.hasRow(rowOf[sku]) {
				p.faults.Add(rowOf[sku], "sku", fmt.Sprintf("%s is new, but looks like the product %s%s",
					stock.QuoteName(sku), stock.QuoteName(stored), remedy))
			}
		}
	}
	return nil
}

// indexNames prepares the search for look-alikes among the stored SKUs and group names, if the file could add any.
func (j *job) indexNames(ctx context.Context, conn *postgres.Conn) error {
	if j.header.reads("stock") && !j.EditOnly {
		err := store.SKUs.Index(ctx, conn)
		if err != nil {
			return err
		}
	}
	if j.header.reads("limit_group") {
		return store.Groups.Index(ctx, conn)
	}
	return nil
}
