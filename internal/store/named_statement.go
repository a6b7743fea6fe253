package store

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"
)

// A namedStatement is SQL with named parameters, such as @skus, on the path of a sale. Its names are replaced with
// numbers only once. pgx.NamedArgs alone would parse the SQL on every call, while the batch holds its locks.
type namedStatement struct {
	numberedSQL string
	// names has the parameters' names in the order of their numbers.
	names []string
}

var namedParameter = regexp.MustCompile(`@\w+`)

// newNamedStatement takes every @name in sql as a parameter, even inside quotes.
func newNamedStatement(sql string) namedStatement {
	var names []string
	numberedSQL := namedParameter.ReplaceAllStringFunc(sql, func(parameter string) string {
		name := parameter[1:]
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		return fmt.Sprintf("$%d", slices.Index(names, name)+1)
	})
	return namedStatement{numberedSQL: numberedSQL, names: names}
}

// queue adds the statement to b. It panics if args lacks a parameter. Sending a null instead would be unsafe, because
// the fencing check skips a condition that is null.
func (s namedStatement) queue(b *pgx.Batch, args pgx.NamedArgs) *pgx.QueuedQuery {
	values := make([]any, len(s.names))
	for i, name := range s.names {
		value, found := args[name]
		if !found {
			panic("store: no argument for the parameter @" + name)
		}
		values[i] = value
	}
	return b.Queue(s.numberedSQL, values...)
}
