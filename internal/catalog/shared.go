package catalog

import (
	"strings"
	"time"
)

// maxShared bounds the values of each type that are remembered.
const maxShared = 1000

// sharedValues lets the rows of a file keep one copy of a value that they repeat, such as the start of a sale.
type sharedValues struct {
	numbers interner[int64]
	times   interner[time.Time]
	groups  interner[string]
	// termLists has each list of the terms that a row sets, under its joined names.
	termLists map[string][]string
}

func newSharedValues() *sharedValues {
	return &sharedValues{
		numbers:   interner[int64]{},
		times:     interner[time.Time]{},
		groups:    interner[string]{},
		termLists: map[string][]string{},
	}
}

// share replaces the row's values with pointers to equal values from earlier rows.
func (s *sharedValues) share(row *Row) {
	terms := &row.Values
	row.Stock = s.numbers.intern(row.Stock)
	terms.LimitPerCustomer = s.numbers.intern(terms.LimitPerCustomer)
	terms.OpensAt = s.times.intern(terms.OpensAt)
	terms.ClosesAt = s.times.intern(terms.ClosesAt)
	terms.LimitGroup = s.groups.intern(terms.LimitGroup)

	names := strings.Join(row.Fields, ",")
	if s.termLists[names] == nil {
		s.termLists[names] = row.Fields
	}
	row.Fields = s.termLists[names]
}

// An interner keeps one pointer for each distinct value. It starts afresh when it has maxShared values.
type interner[T comparable] map[T]*T

// intern returns an earlier pointer to an equal value if there is one, and otherwise its argument.
func (c interner[T]) intern(value *T) *T {
	if value == nil {
		return nil
	}
	if len(c) == maxShared {
		clear(c)
	}
	if c[*value] == nil {
		c[*value] = value
	}
	return c[*value]
}
