package catalog

import (
	"strings"
	"time"
)

// maxInterned limits how many values of each type are remembered.
const maxInterned = 1000

// A rowInterner saves memory by letting rows share one copy of a repeated value, such as the start of a sale.
type rowInterner struct {
	numbers internTable[int64]
	times   internTable[time.Time]
	groups  internTable[string]
	// termLists interns Row.Fields. The map is indexed by the field names, joined with commas.
	termLists map[string][]string
}

func newRowInterner() *rowInterner {
	return &rowInterner{
		numbers:   internTable[int64]{},
		times:     internTable[time.Time]{},
		groups:    internTable[string]{},
		termLists: map[string][]string{},
	}
}

// internRow makes the row share its stock and most terms with earlier rows that have equal values.
func (in *rowInterner) internRow(row *Row) {
	terms := &row.Values
	row.Stock = in.numbers.intern(row.Stock)
	terms.LimitPerCustomer = in.numbers.intern(terms.LimitPerCustomer)
	terms.OpensAt = in.times.intern(terms.OpensAt)
	terms.ClosesAt = in.times.intern(terms.ClosesAt)
	terms.LimitGroup = in.groups.intern(terms.LimitGroup)

	names := strings.Join(row.Fields, ",")
	if in.termLists[names] == nil {
		in.termLists[names] = row.Fields
	}
	row.Fields = in.termLists[names]
}

// An internTable keeps one pointer for each distinct value. It is cleared when it reaches maxInterned values.
type internTable[T comparable] map[T]*T

// intern returns an earlier pointer to an equal value if there is one, and otherwise its argument.
func (table internTable[T]) intern(value *T) *T {
	if value == nil {
		return nil
	}
	if len(table) == maxInterned {
		clear(table)
	}
	if table[*value] == nil {
		table[*value] = value
	}
	return table[*value]
}
