package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/stock"
)

// Look-alikes are names that a person could mistake for each other, such as "Runner" and "runner". They are found
// through the hashes of stock.LookAlikeHashes, which the table look_alike_keys stores.
//
// Every stored SKU and limit group is either in look_alike_keys or in unindexed_names. When shop stores a name, it also
// adds the name's hashes. A trigger adds all other names, such as those inserted by plain SQL, to unindexed_names. Both
// tables may also contain names that have been deleted.

// A NameIndex finds look-alikes among the stored names of one kind.
type NameIndex struct {
	// kind is the value of the column "kind" in both tables.
	kind string
	// findSQL takes an array of names, and returns the names that are stored.
	findSQL string
}

// SKUIndex and GroupIndex are the indexes of the stored SKUs and of the stored limit groups.
var (
	SKUIndex   = NameIndex{"sku", `SELECT sku FROM products WHERE sku = ANY ($1::text[])`}
	GroupIndex = NameIndex{"group", findGroupsSQL}
)

const (
	// namesPerStatement keeps each statement short, and its memory small.
	namesPerStatement = 5000
	// maxIndexingTime is how long one request works on the unindexed names. Later requests do the rest.
	maxIndexingTime = 2 * time.Second
)

const (
	// disableNameTriggerSQL disables, for this transaction, the trigger that fills unindexed_names. The setting
	// shop.indexes_names tells the trigger that the transaction adds the hashes of its new names itself, which the
	// transaction must then do.
	disableNameTriggerSQL = `SELECT set_config('shop.indexes_names', 'on', true)`
	addHashesSQL          = `
		INSERT INTO look_alike_keys (kind, key, name) SELECT $1::text, unnest($2::bigint[]), unnest($3::text[])
		ON CONFLICT DO NOTHING`
	dropHashesSQL = `
		DELETE FROM look_alike_keys k USING unnest($2::bigint[], $3::text[]) AS dropped (key, name)
		WHERE k.key = ANY (ARRAY[dropped.key]) AND k.kind = $1::text AND k.name = ANY (ARRAY[dropped.name])`
	namesByHashSQL    = `SELECT name FROM look_alike_keys WHERE kind = $1::text AND key = ANY ($2::bigint[])`
	unindexedNamesSQL = `
		SELECT name FROM unindexed_names WHERE kind = $1::text AND name > $2::text ORDER BY name LIMIT $3::int`
	takeUnindexedSQL = `
		DELETE FROM unindexed_names WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM unindexed_names WHERE kind = $1::text AND name > $2::text
			ORDER BY name LIMIT $3::int FOR UPDATE SKIP LOCKED))
		RETURNING name`
)

// FindLookAlikes returns the stored names that look like any name in set, sorted. It locks and changes nothing.
func (n NameIndex) FindLookAlikes(ctx context.Context, conn *postgres.Conn, set *stock.LookAlikes) ([]string, error) {
	var found []string
	// collectMatches runs a query and returns all the names that it selects. It adds the look-alikes to found.
	collectMatches := func(sql string, args ...any) ([]string, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		names, err := postgres.QueryAll(ctx, conn, pgx.RowTo[string], sql, args...)
		for _, name := range names {
			if len(set.CopiesOf(name)) > 0 {
				found = append(found, name)
			}
		}
		return names, err
	}
	// The unindexed names are read first, so that a name that is indexed meanwhile is not missed.
	last := ""
	for {
		page, err := collectMatches(unindexedNamesSQL, n.kind, last, namesPerStatement)
		if err != nil {
			return nil, err
		}
		if len(page) < namesPerStatement {
			break
		}
		last = page[len(page)-1]
	}
	for hashes := range slices.Chunk(set.Hashes(), namesPerStatement) {
		_, err := collectMatches(namesByHashSQL, n.kind, hashes)
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(found)
	// The last query filters out the names that have been deleted.
	return queryNames(ctx, conn, n.findSQL, slices.Compact(found))
}

// IndexPendingNames moves names from unindexed_names into the index, for up to maxIndexingTime, so that later searches
// are fast. It must be called outside a transaction, so that its work is kept even if the request fails.
func (n NameIndex) IndexPendingNames(ctx context.Context, conn *postgres.Conn) error {
	deadline := time.Now().Add(maxIndexingTime)
	last := ""
	for ctx.Err() == nil && time.Now().Before(deadline) {
		page, err := n.indexPage(ctx, conn, last)
		if err != nil || len(page) < namesPerStatement {
			return err
		}
		last = slices.Max(page)
	}
	return ctx.Err()
}

func (n NameIndex) indexPage(ctx context.Context, conn *postgres.Conn, after string) (names []string, err error) {
	var take, add pgx.Batch
	take.Queue(`BEGIN`)
	// If the commit is lost, the names are merely unindexed again.
	take.Queue(`SELECT set_config('synchronous_commit', 'off', true)`)
	take.Queue(takeUnindexedSQL, n.kind, after, namesPerStatement).Query(func(rows pgx.Rows) (err error) {
		names, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	err = conn.Send(ctx, &take)
	if err != nil {
		return nil, err
	}
	n.queueHashes(&add, addHashesSQL, names)
	add.Queue(`COMMIT`)
	return names, conn.Send(ctx, &add)
}

// queueHashes queues sql, which is addHashesSQL or dropHashesSQL, for the hashes of names. Call it after queueing the
// statement that inserts or deletes the names. That statement's row locks then serialize a concurrent deletion and
// creation of the same name.
func (n NameIndex) queueHashes(b *pgx.Batch, sql string, names []string) {
	var hashes []int64
	var nameOfHash []string
	for _, name := range names {
		for _, hash := range stock.LookAlikeHashes(name) {
			hashes = append(hashes, hash)
			nameOfHash = append(nameOfHash, name)
		}
	}
	b.Queue(sql, n.kind, hashes, nameOfHash)
}

// queryNames runs sql on each chunk of names. It returns all the names that sql selects, sorted.
func queryNames(ctx context.Context, conn *postgres.Conn, sql string, names []string) (all []string, err error) {
	for chunk := range slices.Chunk(names, namesPerStatement) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		some, err := postgres.QueryAll(ctx, conn, pgx.RowTo[string], sql, chunk)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	slices.Sort(all)
	return all, nil
}
