package catalog

import (
	"strings"
	"time"
)

// maxShared bounds the values of each type that are remembered.
const maxShared = 1000

// sharedValues lets the rows of a file keep one copy of a value that they repeat, such as the start of a sale.
type sharedValues struct {
	numbers copies[int64]
	times   copies[time.Time]
	groups  copies[string]
	// termLists has each list of the terms that a row sets, under its joined names.
	termLists map[string][]string
}

func newSharedValues() *sharedValues {
	return &sharedValues{
		numbers: copies[int64]{}, times: copies[time.Time]{}, groups: copies[string]{},
		termLists: map[string][]string{},
	}
}

// share replaces the row's values with equal ones of earlier rows.
func (s *sharedValues) share(row *Row) {
	terms := &row.Values
	row.Stock, terms.LimitPerCustomer = s.numbers.of(row.Stock), s.numbers.of(terms.LimitPerCustomer)
	terms.OpensAt, terms.ClosesAt = s.times.of(terms.OpensAt), s.times.of(terms.ClosesAt)
	terms.LimitGroup = s.groups.of(terms.LimitGroup)

	names := strings.Join(row.Fields, ",")
	if s.termLists[names] == nil {
		s.termLists[names] = row.Fields
	}
	row.Fields = s.termLists[names]
}

type copies[T comparable] map[T]*T

// of returns the first pointer that it was given to an equal value.
func (c copies[T]) of(value *T) *T {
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
