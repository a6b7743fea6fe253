// Package migrations holds the schema. A released file is never edited; add the next number.
//
// A file named NNNN_name.up.sql is one transaction. A file named
// NNNN_name.concurrently.sql is for statements that PostgreSQL runs only outside
// one, such as CREATE INDEX CONCURRENTLY. After a crash it runs again from its
// top, so it must be safe to repeat, and a semicolon at the end of a line ends a statement.
//
// Instances of earlier releases are selling while a file runs. It must leave
// their SQL valid, and may block them only briefly: keep slow work out of a transaction that alters a table.
//
// A file after which an earlier release may still start says so, naming the last version that such a release must know:
//
//	INSERT INTO shop_compatibility (version, oldest) VALUES (9, 8) ON CONFLICT DO NOTHING;
package migrations

import (
	"embed"
	"fmt"
	"strconv"
	"strings"
)

//go:embed *.sql
var files embed.FS

// A Migration takes the schema to one version.
type Migration struct {
	Version uint
	Name    string
	SQL     string
	// Concurrent says that it runs outside a transaction.
	Concurrent bool
}

// All returns the migrations in order.
func All() ([]Migration, error) {
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	var all []Migration
	for _, entry := range entries {
		name := entry.Name()
		number, _, _ := strings.Cut(name, "_")
		version, err := strconv.ParseUint(number, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("the migration %s has no number: %w", name, err)
		}
		sql, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		all = append(all, Migration{Version: uint(version), Name: name, SQL: string(sql), Concurrent: strings.HasSuffix(name, ".concurrently.sql")})
	}
	return all, nil
}
