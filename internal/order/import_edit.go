package order

import "shop/internal/stock"

// AddImportEdit adds an import's change of one product. The caller must hold the product's row lock. countEffect is the
// result of Adjustment.Effect for the product's stocktake, or zero if the import has no stocktake for the product.
func (c *Change) AddImportEdit(p stock.Product, terms stock.Terms, countEffect stock.Counts) {
	if !terms.Equal(p.Terms) {
		c.addEvent(Event{Type: "product.updated"}, []Item{{SKU: p.SKU}}, noMovement)
	}
	if countEffect != (stock.Counts{}) {
		c.Rows[stock.ProductLockKey(p.SKU)] = RowChange{Delta: countEffect}
		c.recordAdjustment(p.SKU, countEffect.Available, Note{})
	}
	p.Terms = terms
	c.Edited = append(c.Edited, p)
}
