package order

import "shop/internal/stock"

// NewProductsChange returns the Change that creates the products. It needs no decision and no lock, since nobody can
// buy a product before the product exists.
func NewProductsChange(products ...stock.Product) *Change {
	c := &Change{Created: products}
	for _, p := range products {
		c.Movements = append(c.Movements, Movement{SKU: p.SKU, Kind: "stock", Change: p.Stocked})
		c.addEvent(Event{Type: "product.created"}, []Item{{SKU: p.SKU, Quantity: p.Stocked}}, toAvailable)
	}
	return c
}

// CreateRequestHash returns the hash of the request that creates a product.
func CreateRequestHash(p stock.Product) RequestHash {
	items := []Item{{SKU: p.SKU, Quantity: p.Stocked}}
	terms := stock.Patch{Values: p.Terms}.String()
	return hashRequest("create", "", items, terms)
}
