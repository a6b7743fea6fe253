package catalog

import (
	"context"
	"fmt"
	"slices"

	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

// checkLookAlikeSKUs refuses a new SKU that looks like another new SKU, or like a stored SKU.
// Such a row was probably meant for the other product, and would create a duplicate of it.
func (p *plan) checkLookAlikeSKUs(ctx context.Context, conn *postgres.Conn, rows []*plannedRow) error {
	if len(rows) == 0 {
		return nil
	}
	const remedy = "; spell them alike, or create this one with POST /v1/products"

	var newSKUs stock.LookAlikes
	rowOf := map[string]int{}
	for _, row := range slices.SortedFunc(slices.Values(rows), byRowNumber) {
		rowOf[row.SKU] = row.Number
		earlier := newSKUs.Add(row.SKU)
		if earlier != "" {
			p.errs.add(row.Number, "sku", fmt.Sprintf("%s looks like %s in row %d%s",
				stock.QuoteName(row.SKU), stock.QuoteName(earlier), rowOf[earlier], remedy))
		}
	}

	resembling, err := store.SKUIndex.FindLookAlikes(ctx, conn, &newSKUs)
	if err != nil {
		return err
	}
	for _, stored := range resembling {
		for _, sku := range newSKUs.CopiesOf(stored) {
			if !p.errs.hasRow(rowOf[sku]) {
				p.errs.add(rowOf[sku], "sku", fmt.Sprintf("%s is new, but looks like the product %s%s",
					stock.QuoteName(sku), stock.QuoteName(stored), remedy))
			}
		}
	}
	return nil
}

// updateLookAlikeIndex brings the index of look-alike SKUs and group names up to date, if the file could add any.
func (j *importJob) updateLookAlikeIndex(ctx context.Context, conn *postgres.Conn) error {
	if j.header.hasField("stock") && !j.EditOnly {
		err := store.SKUIndex.IndexPendingNames(ctx, conn)
		if err != nil {
			return err
		}
	}
	if j.header.hasField("limit_group") {
		return store.GroupIndex.IndexPendingNames(ctx, conn)
	}
	return nil
}
