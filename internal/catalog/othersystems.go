package catalog

import (
	"regexp"
	"slices"
	"strings"
)

// This file handles the peculiarities of CSV files that other shop systems export.

// prestaShopDiscountHeader is the header "On sale (0/1)", normalized. In PrestaShop it means that the price is reduced,
// so it must not be taken for a misspelling of on_sale.
const prestaShopDiscountHeader = "onsale(0/1)"

// productTypes has the values of WooCommerce's column "Type", and of Magento's "product_type".
var productTypes = map[string][]string{
	"type":        {"simple", "variable", "variation", "grouped", "external"},
	"producttype": {"simple", "virtual", "downloadable", "configurable", "grouped", "bundle"},
}

// cellUnder returns a row's cell under a normalized header, or "" if there is no such column.
func (h *header) cellUnder(r record, normalized string) string {
	if i, ok := h.columnOfName[normalized]; ok && i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// hasProductType reports whether the row comes from WooCommerce or Magento. Both systems export some rows
// without stock: the parent of a product's variants, and a product whose stock is not tracked.
func (h *header) hasProductType(r record) bool {
	for typeHeader, types := range productTypes {
		firstType, _, _ := strings.Cut(h.cellUnder(r, typeHeader), ",")
		if slices.Contains(types, firstType) {
			return true
		}
	}
	return false
}

// isTranslation reports whether the row is one in which Magento repeats a product for another store view.
func (h *header) isTranslation(r record) bool { return h.cellUnder(r, "storeviewcode") != "" }

var apostropheNumber = regexp.MustCompile(`^'\d+$`)

// cleanCell returns the cell of a column that is read, without any notation that the exporting system added.
func (h *header) cleanCell(r record, column int) string {
	cell := r.cells[column]

	// Shopify puts an apostrophe before a numeric SKU, so that spreadsheets do not round it.
	if apostropheNumber.MatchString(cell) && cell == h.cellUnder(r, "variantsku") {
		return cell[1:]
	}
	// WooCommerce writes "parent" for a variation whose units are counted in its parent's row.
	if cell == "parent" && h.fields[column].name == "stock" && h.hasProductType(r) {
		return ""
	}
	return cell
}
