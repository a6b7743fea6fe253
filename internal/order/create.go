package order

import "shop/internal/stock"

// Creation returns the change that adds products. It needs no decision and no lock, since nobody can buy a product before it exists.
func Creation(products ...stock.Product) *Change {
	c := &Change{Created: products}
	for _, p := range products {
		c.Movements = append(c.Movements, Movement{SKU: p.SKU, Kind: "stock", Change: p.Stocked})
		c.addEvent(Event{Type: "product.created"}, []Item{{SKU: p.SKU, Quantity: p.Stocked}}, givenBack)
	}
	return c
}

// CreateRequestHash is that of the request which creates a product.
func CreateRequestHash(p stock.Product) RequestHash {
	return fingerprintOf("create", "", []Item{{SKU: p.SKU, Quantity: p.Stocked}}, stock.Patch{Values: p.Terms}.String())
}
