package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/stock"
)

// A LookAlikeGroup is the error for a new limit group whose name looks like another group's, such as "Runner" and
// "runner". If both groups existed, a customer could buy up to the limit in each. This file also calls such a value a
// pair. Existing is a stored name, or an earlier one of several new names.
type LookAlikeGroup struct{ New, Existing string }

func (e *LookAlikeGroup) Error() string {
	return fmt.Sprintf("%s would be a second group beside %s; spell them alike, or give them clearly different names. "+
		"To respell a group, first clear it on all its products", stock.QuoteName(e.New), stock.QuoteName(e.Existing))
}

const (
	findGroupsSQL         = `SELECT name FROM limit_groups WHERE name = ANY ($1::text[]) ORDER BY name`
	lockGroupsSQL         = findGroupsSQL + ` FOR UPDATE`
	groupsWithProductsSQL = `
		SELECT g.name
		FROM unnest($1::text[]) AS g (name), LATERAL (SELECT FROM products WHERE limit_group = g.name LIMIT 1) used`
	// lockGroupCreationSQL lets only one transaction at a time create groups. It uses the two-argument form of
	// pg_advisory_xact_lock, whose locks never collide with the one-argument locks of AdvisoryLock.
	lockGroupCreationSQL = `SELECT pg_advisory_xact_lock('limit_groups'::regclass::oid::int, 0)`
)

// StoredGroups returns the named limit groups that have a row. It waits for no lock.
func (s *Store) StoredGroups(ctx context.Context, names []string) (map[string]struct{}, error) {
	found, err := postgres.QueryAll(ctx, s.lookupPool, pgx.RowTo[string], findGroupsSQL, names)
	stored := make(map[string]struct{}, len(found))
	for _, name := range found {
		stored[name] = struct{}{}
	}
	return stored, err
}

// LockOrAddGroups locks the rows of the named groups, and creates the rows that are missing. The names must be sorted
// and distinct. conn must be in an open transaction, which must lock any products before this call.
//
// LockOrAddGroups fails with *LookAlikeGroup if a new name looks like another of the given names, or like a group that
// has products. If a new name looks like a group that has no products, that group is deleted. For this reason, a caller
// cannot rely on the row of an empty group after its transaction has ended.
func LockOrAddGroups(ctx context.Context, conn *postgres.Conn, names []string) error {
	missing, err := missingGroups(ctx, conn, lockGroupsSQL, names)
	if err != nil || len(missing) == 0 {
		return err
	}
	if err := postgres.Exec(ctx, conn, lockGroupCreationSQL); err != nil {
		return err
	}
	// The previous holder of the lock may have added some of the groups.
	missing, err = missingGroups(ctx, conn, lockGroupsSQL, missing)
	if err != nil {
		return err
	}
	pairs, err := lookAlikePairs(ctx, conn, missing)
	if err != nil {
		return err
	}
	for _, pair := range pairs {
		if containsSorted(names, pair.Existing) {
			return &pair
		}
	}

	if err := deleteEmptyGroups(ctx, conn, pairs); err != nil {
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
		b.Queue(disableNameTriggerSQL)
		b.Queue(`INSERT INTO limit_groups (name) SELECT unnest($1::text[])`, chunk)
		GroupIndex.queueHashes(&b, addHashesSQL, chunk)
		err := conn.Send(ctx, &b)
		if err != nil {
			return err
		}
	}
	return nil
}

// RaiseGroupVersions raises the version and revision of limit groups whose members an import has changed.
// A batch that read such a group earlier then fails the version check, and has to read again. The new revision tells
// package guard that the failure may be due to an import, and so does not show that the lock failed.
func RaiseGroupVersions(ctx context.Context, conn *postgres.Conn, names []string) error {
	_, err := queryNames(ctx, conn, `
		UPDATE limit_groups SET version = version + 1, revision = revision + 1 WHERE name = ANY ($1::text[])`, names)
	return err
}

// FindLookAlikeGroups returns a pair for each name that is not stored yet and looks like a group that has products. It
// takes no lock and changes nothing.
func FindLookAlikeGroups(ctx context.Context, conn *postgres.Conn, names []string) ([]LookAlikeGroup, error) {
	missing, err := missingGroups(ctx, conn, findGroupsSQL, names)
	if err != nil {
		return nil, err
	}
	pairs, err := lookAlikePairs(ctx, conn, missing)
	if err != nil {
		return nil, err
	}
	return pairsWithProducts(ctx, conn, pairs)
}

// deleteEmptyGroups deletes the existing group of each pair. If one of those groups has products, it deletes nothing
// and returns that pair as the error.
func deleteEmptyGroups(ctx context.Context, conn *postgres.Conn, pairs []LookAlikeGroup) error {
	names := existingNames(pairs)

	// Check before locking, so that a request that will be refused does not block the sales of a group.
	if err := requireEmptyGroups(ctx, conn, pairs); err != nil {
		return err
	}
	if _, err := queryNames(ctx, conn, lockGroupsSQL, names); err != nil {
		return err
	}

	// Check again under the lock. No product can join a group now, because joining needs the group's row lock.
	if err := requireEmptyGroups(ctx, conn, pairs); err != nil {
		return err
	}
	if _, err := queryNames(ctx, conn, `DELETE FROM limit_groups WHERE name = ANY ($1::text[])`, names); err != nil {
		return err
	}

	for chunk := range slices.Chunk(names, namesPerStatement) {
		var b pgx.Batch
		GroupIndex.queueHashes(&b, dropHashesSQL, chunk)
		err := conn.Send(ctx, &b)
		if err != nil {
			return err
		}
	}
	return nil
}

// requireEmptyGroups fails with the first pair whose existing group has products.
func requireEmptyGroups(ctx context.Context, conn *postgres.Conn, pairs []LookAlikeGroup) error {
	used, err := pairsWithProducts(ctx, conn, pairs)
	if err != nil {
		return err
	}
	if len(used) > 0 {
		return &used[0]
	}
	return nil
}

// lookAlikePairs returns the look-alikes among the new names, and between the new names and the stored ones.
func lookAlikePairs(ctx context.Context, conn *postgres.Conn, names []string) (pairs []LookAlikeGroup, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	var newNames stock.LookAlikes
	for _, name := range names {
		if earlier := newNames.Add(name); earlier != "" {
			pairs = append(pairs, LookAlikeGroup{New: name, Existing: earlier})
		}
	}
	storedLookAlikes, err := GroupIndex.FindLookAlikes(ctx, conn, &newNames)
	for _, stored := range storedLookAlikes {
		for _, name := range newNames.CopiesOf(stored) {
			pairs = append(pairs, LookAlikeGroup{New: name, Existing: stored})
		}
	}
	return pairs, err
}

// pairsWithProducts returns the pairs whose existing group has products.
func pairsWithProducts(ctx context.Context, conn *postgres.Conn, pairs []LookAlikeGroup) ([]LookAlikeGroup, error) {
	withProducts, err := queryNames(ctx, conn, groupsWithProductsSQL, existingNames(pairs))
	isEmpty := func(p LookAlikeGroup) bool { return !containsSorted(withProducts, p.Existing) }
	return slices.DeleteFunc(slices.Clone(pairs), isEmpty), err
}

func existingNames(pairs []LookAlikeGroup) (names []string) {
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
			if !containsSorted(found, name) {
				missing = append(missing, name)
			}
		}
	}
	return missing, nil
}

func containsSorted(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}
