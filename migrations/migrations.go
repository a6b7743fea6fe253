// Package migrations holds the schema, as files for golang-migrate.
//
// To change the schema, add NNNN_name.up.sql with the next number. Never change what a released file does.
//
// Each file is one transaction, under shop and under golang-migrate's CLI alike. So it has no BEGIN, COMMIT
// or CREATE INDEX CONCURRENTLY, and an enum value that it adds can be used only by a later file.
//
// An older instance may have been left running. If that instance would write something wrong on the new schema, make
// its writes fail. For example, 0007 renames columns that those writes name.
package migrations

import "embed"

// Files are the migrations. There are no down migrations. To undo a migration, restore a backup.
//
//go:embed *.sql
var Files embed.FS
