package catalog

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A field is a value that an import can read from a column, such as sku, stock or name.
type field struct {
	name string
	// read checks a cell that is not empty, and stores its value in the row.
	read func(row *Row, cell string) error
	// isTerm says that the field is one of stock.Terms, the editable properties of a product.
	isTerm bool
	// isPrecondition says that the field is a precondition of a shelf count: a value that the product must still have.
	// The field is ignored in a row that has no on_hand.
	isPrecondition bool
	// synonyms are the column's names in other systems, the most likely first.
	// Error messages suggest a column with such a name, but it is read only if the request names it in ?columns=.
	synonyms []string
	// misspellings are wrong names that are treated as typos, although they differ too much for withinEditDistance.
	misspellings []string
}

// fields lists every field that an import can read.
// Synonyms and misspellings are written in the form that normalizeHeader returns.
var fields = []field{
	{
		name: "sku",
		read: readSKU,
		synonyms: []string{
			"variantsku", "productsku", "itemsku", "sellersku", "skucode", "reference", "reference#", "productcode",
			"itemcode", "itemnumber", "itemno", "articlenumber", "articleno", "artikelnummer", "partnumber",
			"article", "code",
		},
	},
	{
		name: "stock",
		read: readStock,
		synonyms: []string{
			"variantinventoryqty", "inventoryquantity", "stockonhand", "stockquantity", "stockqty",
			"quantity", "qty", "inventory", "bestand",
		},
	},
	{name: "on_hand", read: readOnHand, synonyms: []string{"counted"}},
	{name: "shelf_version", read: readShelfVersion, isPrecondition: true},
	{name: "expected_on_hand", read: readExpectedOnHand, isPrecondition: true},
	{name: "name", read: readName, isTerm: true, synonyms: []string{"title", "productname", "itemname"}},
	{
		name:   "limit_per_customer",
		read:   readLimit,
		isTerm: true,
		misspellings: []string{
			"limit", "limit/customer", "percustomer", "customerlimit", "maxpercustomer",
			"limitperuser", "limitperperson", "limitperbuyer", "purchaselimit",
		},
	},
	{name: "limit_group", read: readGroup, isTerm: true, misspellings: []string{"grouplimit"}},
	{name: "on_sale", read: readOnSale, isTerm: true, misspellings: []string{"forsale", "isonsale"}},
	{name: "opens_at", read: readOpensAt, isTerm: true, misspellings: []string{"opens", "openson", "openingat"}},
	{name: "closes_at", read: readClosesAt, isTerm: true, misspellings: []string{"closes", "closeson", "closingat"}},
}

// fieldNamed returns the field with the given name, ignoring case and punctuation, or nil if there is none.
func fieldNamed(name string) *field {
	wanted := normalizeHeader(name)
	for i := range fields {
		if normalizeHeader(fields[i].name) == wanted {
			return &fields[i]
		}
	}
	return nil
}

// normalizeHeader returns the same text for "Limit per customer", limitPerCustomer and limit_per_customer.
func normalizeHeader(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Dash, unicode.Cf) || strings.ContainsRune("_*.,:", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(header))
}

// Columns maps a field's name to the header of its column. With nil Columns, every field is read under its own name.
type Columns map[string]string

// ParseColumns reads a list such as "sku:Variant SKU,stock:Quantity,name". It fails with *stock.FieldError.
func ParseColumns(list string) (Columns, error) {
	refuse := func(why string) error {
		return invalid("columns", why+"; write it as in sku:Variant SKU,stock:Quantity")
	}

	columns := Columns{}
	usedHeaders := map[string]bool{}
	for item := range strings.SplitSeq(list, ",") {
		name, header, hasHeader := strings.Cut(item, ":")
		if !hasHeader {
			header = name
		}
		header = strings.TrimSpace(header)

		target := fieldNamed(name)
		switch {
		case target == nil:
			names := mapSlice(fields, func(f field) string { return f.name })
			return nil, refuse(quote(name) + " is none of " + strings.Join(names, ", "))
		case normalizeHeader(header) == "":
			return nil, refuse(target.name + " has no header")
		case columns[target.name] != "" || usedHeaders[header]:
			return nil, refuse(quote(item) + " repeats a column")
		}
		columns[target.name] = header
		usedHeaders[header] = true
	}

	if columns["sku"] == "" {
		return nil, refuse("must include sku")
	}
	return columns, nil
}

// isMisspeltAs reports whether a normalized header differs from the field's name, but was probably meant for the field.
func (f field) isMisspeltAs(header string) bool {
	name := normalizeHeader(f.name)
	if header == name || header == prestaShopDiscountHeader {
		return false
	}

	const (
		maxShortName    = 6 // This is the length of "onsale". Longer names are distinctive, so they match more loosely.
		minAbbreviation = 9 // This is the length of "limitperc". A shorter prefix could be meant for another column.
	)
	isLongName := len(name) > maxShortName
	allowedTypos := 1
	if isLongName {
		allowedTypos = 2
	}

	// The field "name" is exempt from hasRemark, so a column such as "Name (German)" is ignored and not refused.
	hasRemark := f.name != "name" && strings.HasPrefix(header, name+"(")                // as in "Stock (units)"
	hasSuffix := isLongName && strings.HasPrefix(header, name)                          // as in "Opens at UTC"
	isAbbreviation := len(header) >= minAbbreviation && strings.HasPrefix(name, header) // as in "Limit per cust"
	if hasRemark || hasSuffix || isAbbreviation || slices.Contains(f.misspellings, header) {
		return true
	}
	return withinEditDistance([]rune(header), []rune(name), allowedTypos)
}

// withinEditDistance reports whether at most n edits turn a into b.
// An edit inserts, deletes or replaces a letter, or swaps two adjacent letters.
func withinEditDistance(a, b []rune, n int) bool {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if len(a) == 0 || len(b) == 0 || n == 0 {
		return len(a)+len(b) <= n
	}

	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return withinEditDistance(a[1:], b, n-1) || // deletion
		withinEditDistance(a, b[1:], n-1) || // insertion
		withinEditDistance(a[1:], b[1:], n-1) || // replacement
		(swapped && withinEditDistance(a[2:], b[2:], n-1))
}
