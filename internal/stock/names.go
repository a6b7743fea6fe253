package stock

import (
	"sort"
	"strings"
)

// A hold guards names. A product's name is its SKU. A limit group's starts with a
// character that no SKU has and that sorts last, so sorted names are in the order of locking.
const groupMark = "\U0010FFFF"

// GroupName is the name under which a limit group is guarded.
func GroupName(group string) string { return groupMark + group }

// LockName is what a lock server calls the name.
func LockName(name string) string {
	if group, ok := strings.CutPrefix(name, groupMark); ok {
		return "group/" + group
	}
	return "product/" + name
}

// IsGroup reports whether the name is that of a limit group.
func IsGroup(name string) bool { return strings.HasPrefix(name, groupMark) }

// A table has a row with a fence for each of some names.
type table struct {
	name, key string
	// mark is what a key lacks of its name.
	mark string
	// columns are those of a Product, from the table under the name p.
	columns string
}

var (
	products = table{name: "products", key: "sku", columns: productColumns}
	groups   = table{
		name: "limit_groups", key: "name", mark: groupMark,
		columns: `p.name, '', 0::bigint, 0::bigint, NULL::bigint, true, NULL::timestamptz, NULL::timestamptz, NULL::text`,
	}
)

// A statement is the same SQL for both tables.
type statement map[string]string

// forBothTables fills in {table}, {key} and {row}, which is what scanRow reads.
func forBothTables(sql string) statement {
	s := statement{}
	for _, t := range []table{products, groups} {
		row := t.columns + `, p.fencing_token, p.version, p.revision, clock_timestamp()`
		s[t.name] = strings.NewReplacer("{table}", t.name, "{key}", t.key, "{row}", row).Replace(sql)
	}
	return s
}

// A part is the names that are in one table: names[from:to], under these keys.
type part struct {
	table
	keys     []string
	from, to int
}

// split divides sorted names by table, and leaves out a table that has none.
func split(names []string) (parts []part) {
	first := sort.Search(len(names), func(i int) bool { return IsGroup(names[i]) })
	if first > 0 {
		parts = append(parts, part{table: products, keys: names[:first], to: first})
	}
	if first < len(names) {
		p := part{table: groups, from: first, to: len(names)}
		for _, name := range names[first:] {
			p.keys = append(p.keys, name[len(groupMark):])
		}
		parts = append(parts, p)
	}
	return parts
}
