package order

import "shop/internal/stock"

// AddImportEdit adds an import's change of one product. p is the product as stored, and terms are its new terms. The
// caller must hold the product's row lock. stocktakeEffect is the result of Adjustment.Effect for the product's
// stocktake, or zero if the import has no stocktake for the product.
func (c *Change) AddImportEdit(p stock.Product, terms stock.Terms, stocktakeEffect stock.Counts) {
	if !terms.Equal(p.Terms) {
		c.addEvent(Event{Type: "product.updated"}, []Item{{SKU: p.SKU}}, noMovement)
	}
	if stocktakeEffect != (stock.Counts{}) {
		c.Rows[stock.ProductLockKey(p.SKU)] = RowChange{Delta: stocktakeEffect}
		c.recordAdjustment(p.SKU, stocktakeEffect.Available, Note{})
	}
	p.Terms = terms
	c.Edited = append(c.Edited, p)
}
