package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/stock"
)

// A LookAlikeGroup is a new limit group that looks like another. With both, a customer's limit would double.
type LookAlikeGroup struct{ New, Existing string }

func (e *LookAlikeGroup) Error() string {
	return fmt.Sprintf("%s would be a second group beside %s; spell them alike, or give them clearly different names. "+
		"To respell a group, first clear it on all its products", stock.QuoteName(e.New), stock.QuoteName(e.Existing))
}

const (
	findGroupsSQL = `SELECT name FROM limit_groups WHERE name = ANY ($1::text[]) ORDER BY name`
	lockGroupsSQL = findGroupsSQL + ` FOR UPDATE`
	usedGroupsSQL = `
		SELECT g.name
		FROM unnest($1::text[]) AS g (name), LATERAL (SELECT FROM products WHERE limit_group = g.name LIMIT 1) used`
	// newGroupsLockSQL lets one transaction at a time add groups.
	// It uses the function's form with two arguments, which cannot clash with the form that AdvisoryLock uses.
	newGroupsLockSQL = `SELECT pg_advisory_xact_lock('limit_groups'::regclass::oid::int, 0)`
)

// StoredGroups returns the named limit groups that have a row. It waits for no lock.
func (s *Store) StoredGroups(ctx context.Context, names []string) (map[string]struct{}, error) {
	found, err := postgres.Collect(ctx, s.lookups, pgx.RowTo[string], findGroupsSQL, names)
	stored := make(map[string]struct{}, len(found))
	for _, name := range found {
		stored[name] = struct{}{}
	}
	return stored, err
}

// AddGroups makes sure that the groups have rows, and locks those rows. The names must be sorted and distinct.
// It must run in an open transaction, after any products have been locked.
// It fails with *LookAlikeGroup if a new name looks like another of the given names, or like a group with products.
// It deletes a look-alike group that has no products.
//
// So once the transaction has ended, a group without products can lose its row again.
func AddGroups(ctx context.Context, conn *postgres.Conn, names []string) error {
	missing, err := missingGroups(ctx, conn, lockGroupsSQL, names)
	if err != nil || len(missing) == 0 {
		return err
	}
	if err := postgres.Exec(ctx, conn, newGroupsLockSQL); err != nil {
		return err
	}
	// The previous holder of the lock may have added some of the groups.
	missing, err = missingGroups(ctx, conn, lockGroupsSQL, missing)
	if err != nil {
		return err
	}
	pairs, err := lookAlikeGroups(ctx, conn, missing)
	if err != nil {
		return err
	}
	for _, pair := range pairs {
		if has(names, pair.Existing) {
			return &pair
		}
	}

	if err := deleteUnused(ctx, conn, pairs); err != nil {
		return err
	}
	return insertGroups(ctx, conn, missing)
}

func insertGroups(ctx context.Context, conn *postgres.Conn, names []string) error {
	for chunk := range slices.Chunk(names, namesPerStatement) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var b pgx.Batch
		b.Queue(indexesNamesSQL)
		b.Queue(`INSERT INTO limit_groups (name) SELECT unnest($1::text[])`, chunk)
		Groups.queueHashes(&b, addHashesSQL, chunk)
		err := conn.Send(ctx, &b)
		if err != nil {
			return err
		}
	}
	return nil
}

// RaiseGroupVersions raises the version and revision of limit groups whose members an import has changed.
// A batch that read such a group earlier then has to read again.
func RaiseGroupVersions(ctx context.Context, conn *postgres.Conn, names []string) error {
	_, err := queryNames(ctx, conn, `
		UPDATE limit_groups SET version = version + 1, revision = revision + 1 WHERE name = ANY ($1::text[])`, names)
	return err
}

// CheckGroups returns each of names that is new and looks like a group that has products.
// It locks and changes nothing.
func CheckGroups(ctx context.Context, conn *postgres.Conn, names []string) ([]LookAlikeGroup, error) {
	missing, err := missingGroups(ctx, conn, findGroupsSQL, names)
	if err != nil {
		return nil, err
	}
	pairs, err := lookAlikeGroups(ctx, conn, missing)
	if err != nil {
		return nil, err
	}
	return inUse(ctx, conn, pairs)
}

// deleteUnused deletes the existing group of each pair, or fails with a pair whose group has products.
func deleteUnused(ctx context.Context, conn *postgres.Conn, pairs []LookAlikeGroup) error {
	names := existingOf(pairs)

	// This first check keeps a refusal from locking the row of a group that is selling.
	if err := requireUnused(ctx, conn, pairs); err != nil {
		return err
	}
	if _, err := queryNames(ctx, conn, lockGroupsSQL, names); err != nil {
		return err
	}

	// This second check sees every product that joined meanwhile, because joining needs the group's row lock.
	if err := requireUnused(ctx, conn, pairs); err != nil {
		return err
	}
	if _, err := queryNames(ctx, conn, `DELETE FROM limit_groups WHERE name = ANY ($1::text[])`, names); err != nil {
		return err
	}

	for chunk := range slices.Chunk(names, namesPerStatement) {
		var b pgx.Batch
		Groups.queueHashes(&b, dropHashesSQL, chunk)
		err := conn.Send(ctx, &b)
		if err != nil {
			return err
		}
	}
	return nil
}

// requireUnused fails with the first pair whose existing group has products.
func requireUnused(ctx context.Context, conn *postgres.Conn, pairs []LookAlikeGroup) error {
	used, err := inUse(ctx, conn, pairs)
	if err != nil {
		return err
	}
	if len(used) > 0 {
		return &used[0]
	}
	return nil
}

// lookAlikeGroups compares new names with each other, and with the stored ones.
func lookAlikeGroups(ctx context.Context, conn *postgres.Conn, names []string) (pairs []LookAlikeGroup, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	var set stock.LookAlikes
	for _, name := range names {
		if earlier := set.Add(name); earlier != "" {
			pairs = append(pairs, LookAlikeGroup{New: name, Existing: earlier})
		}
	}
	resembling, err := Groups.Resembling(ctx, conn, &set)
	for _, stored := range resembling {
		for _, name := range set.Of(stored) {
			pairs = append(pairs, LookAlikeGroup{New: name, Existing: stored})
		}
	}
	return pairs, err
}

func inUse(ctx context.Context, conn *postgres.Conn, pairs []LookAlikeGroup) ([]LookAlikeGroup, error) {
	used, err := queryNames(ctx, conn, usedGroupsSQL, existingOf(pairs))
	return slices.DeleteFunc(slices.Clone(pairs), func(p LookAlikeGroup) bool { return !has(used, p.Existing) }), err
}

func existingOf(pairs []LookAlikeGroup) (names []string) {
	for _, p := range pairs {
		names = append(names, p.Existing)
	}
	return names
}

// missingGroups returns the names that sql does not find.
func missingGroups(ctx context.Context, conn *postgres.Conn, sql string, names []string) (missing []string, err error) {
	for chunk := range slices.Chunk(names, namesPerStatement) {
		found, err := queryNames(ctx, conn, sql, chunk)
		if err != nil {
			return nil, err
		}
		for _, name := range chunk {
			if !has(found, name) {
				missing = append(missing, name)
			}
		}
	}
	return missing, nil
}

func has(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}
