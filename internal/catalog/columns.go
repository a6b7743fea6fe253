package catalog

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"shop/internal/stock"
)

// A field is something of a product that a column can set.
type field struct {
	name string
	// read checks a cell that is not empty, and puts it in its row.
	read func(row *Row, cell string) error
	// isTerm says that it is one of stock.Terms.
	isTerm bool
	// guardsCount says that it is from before a count, and means nothing in a row without one.
	guardsCount bool
	// synonyms are what other systems call the column, the likeliest first. They are only ever suggested.
	synonyms []string
	// nearMisses are attempts at the name that are too far from it to be typing errors.
	nearMisses []string
}

// Synonyms and near misses are written as headerKey returns them.
var fields = []field{
	{name: "sku", read: readSKU, synonyms: []string{
		"variantsku", "productsku", "itemsku", "sellersku", "skucode", "reference", "reference#", "productcode", "itemcode",
		"itemnumber", "itemno", "articlenumber", "articleno", "artikelnummer", "partnumber", "article", "code",
	}},
	{name: "stock", read: readStock, synonyms: []string{
		"variantinventoryqty", "inventoryquantity", "stockonhand", "stockquantity", "stockqty", "quantity", "qty", "inventory", "bestand",
	}},
	{name: "on_hand", read: readOnHand, synonyms: []string{"counted"}},
	{name: "shelf_version", read: readShelfVersion, guardsCount: true},
	{name: "expected_on_hand", read: readExpectedOnHand, guardsCount: true},
	{name: "name", read: readName, isTerm: true, synonyms: []string{"title", "productname", "itemname"}},
	{name: "limit_per_customer", read: readLimit, isTerm: true, nearMisses: []string{
		"limit", "limit/customer", "percustomer", "customerlimit", "maxpercustomer", "limitperuser", "limitperperson", "limitperbuyer", "purchaselimit",
	}},
	{name: "limit_group", read: readGroup, isTerm: true, nearMisses: []string{"grouplimit"}},
	{name: "on_sale", read: readOnSale, isTerm: true, nearMisses: []string{"forsale", "isonsale"}},
	{name: "opens_at", read: readOpensAt, isTerm: true, nearMisses: []string{"opens", "openson", "openingat"}},
	{name: "closes_at", read: readClosesAt, isTerm: true, nearMisses: []string{"closes", "closeson", "closingat"}},
}

func fieldNamed(name string) *field {
	return &fields[slices.IndexFunc(fields, func(f field) bool { return f.name == name })]
}

// headerKey is the same for "Limit per customer", limitPerCustomer and limit_per_customer.
func headerKey(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Dash, unicode.Cf) || strings.ContainsRune("_*.,:", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(header))
}

// Columns has the header under which each field is read. If it is nil, every field is read under its own name.
type Columns map[string]string

// ParseColumns reads a list such as "sku:Variant SKU,stock:Quantity,name". It fails with *stock.Invalid.
func ParseColumns(list string) (Columns, error) {
	refuse := func(why string) error {
		return &stock.Invalid{Field: "columns", Why: why + "; write it as in sku:Variant SKU,stock:Quantity"}
	}
	columns, taken := Columns{}, map[string]bool{}
	for item := range strings.SplitSeq(list, ",") {
		name, header, renamed := strings.Cut(item, ":")
		if !renamed {
			header = name
		}
		i := slices.IndexFunc(fields, func(f field) bool { return headerKey(f.name) == headerKey(name) })
		switch header = strings.TrimSpace(header); {
		case i < 0:
			return nil, refuse(quote(name) + " is none of " + strings.Join(column(fields, func(f field) string { return f.name }), ", "))
		case headerKey(header) == "":
			return nil, refuse(fields[i].name + " has no header")
		case columns[fields[i].name] != "" || taken[header]:
			return nil, refuse(quote(item) + " repeats a column")
		}
		columns[fields[i].name], taken[header] = header, true
	}
	if columns["sku"] == "" {
		return nil, refuse("must include sku")
	}
	return columns, nil
}

// misspeltAs reports whether a header, given by its key, was probably meant for the field.
func (f field) misspeltAs(key string) bool {
	name := headerKey(f.name)
	if key == name || key == prestaShopDiscount {
		return false
	}
	typos := 1
	if len(name) > len("onsale") {
		typos = 2
	}
	// A long name is meant also if more follows it, as in "Opens at UTC", or if its end is cut off.
	withUnit := f.name != "name" && strings.HasPrefix(key, name+"(")
	longer, shorter := typos == 2 && strings.HasPrefix(key, name), len(key) >= len("limitperc") && strings.HasPrefix(name, key)
	return withUnit || longer || shorter || slices.Contains(f.nearMisses, key) || withinTypos([]rune(key), []rune(name), typos)
}

// withinTypos reports whether a becomes b by at most n letters that are added, dropped, changed or swapped.
func withinTypos(a, b []rune, n int) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) == 0 || len(b) == 0 || n == 0 {
		return len(a)+len(b) <= n
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return withinTypos(a[1:], b, n-1) || withinTypos(a, b[1:], n-1) || withinTypos(a[1:], b[1:], n-1) ||
		swapped && withinTypos(a[2:], b[2:], n-1)
}
