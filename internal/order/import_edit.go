package order

import "shop/internal/stock"

// AddImportEdit adds an import's change of one product. The caller must hold the product's row lock.
// The argument count is the Adjustment.Effect of the product's count, or zero if the product was not counted.
func (c *Change) AddImportEdit(p stock.Product, terms stock.Terms, count stock.Counts) {
	if !terms.Equal(p.Terms) {
		c.addEvent(Event{Type: "product.updated"}, []Item{{SKU: p.SKU}}, unmoved)
	}
	if count != (stock.Counts{}) {
		c.Rows[stock.ProductLockKey(p.SKU)] = RowChange{Delta: count}
		c.recordAdjustment(p.SKU, count.Available, Note{})
	}
	p.Terms = terms
	c.Edited = append(c.Edited, p)
}
