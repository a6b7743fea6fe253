package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/stock"
)

// Every stored SKU and limit group is in look_alike_keys or in unindexed_names. shop adds the hashes of the names
// that it stores, and a trigger lists all other names as unindexed. Either table may also have deleted names.

// A NameIndex finds look-alikes among the stored names of one kind.
type NameIndex struct {
	kind string
	// findSQL takes an array of names, and returns the names that are stored.
	findSQL string
}

// The names that new ones are compared with.
var (
	SKUs   = NameIndex{"sku", `SELECT sku FROM products WHERE sku = ANY ($1::text[])`}
	Groups = NameIndex{"group", findGroupsSQL}
)

const (
	// namesPerStatement keeps each statement short, and its memory small.
	namesPerStatement = 5000
	// indexingTime is how long one request works on the unindexed names. Later requests do the rest.
	indexingTime = 2 * time.Second
)

const (
	// indexesNamesSQL turns the trigger off for the transaction, which must then add the hashes of its new names.
	indexesNamesSQL = `SELECT set_config('shop.indexes_names', 'on', true)`
	addHashesSQL    = `
		INSERT INTO look_alike_keys (kind, key, name) SELECT $1::text, unnest($2::bigint[]), unnest($3::text[])
		ON CONFLICT DO NOTHING`
	dropHashesSQL = `
		DELETE FROM look_alike_keys k USING unnest($2::bigint[], $3::text[]) AS dropped (key, name)
		WHERE k.key = ANY (ARRAY[dropped.key]) AND k.kind = $1::text AND k.name = ANY (ARRAY[dropped.name])`
	indexedSQL   = `SELECT name FROM look_alike_keys WHERE kind = $1::text AND key = ANY ($2::bigint[])`
	unindexedSQL = `
		SELECT name FROM unindexed_names WHERE kind = $1::text AND name > $2::text ORDER BY name LIMIT $3::int`
	takeUnindexedSQL = `
		DELETE FROM unindexed_names WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM unindexed_names WHERE kind = $1::text AND name > $2::text
			ORDER BY name LIMIT $3::int FOR UPDATE SKIP LOCKED))
		RETURNING name`
)

// Resembling returns the stored names that look like any name in set, sorted. It locks and changes nothing.
func (n NameIndex) Resembling(ctx context.Context, conn *postgres.Conn, set *stock.LookAlikes) ([]string, error) {
	var found []string
	compare := func(sql string, args ...any) ([]string, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		names, err := postgres.Collect(ctx, conn, pgx.RowTo[string], sql, args...)
		for _, name := range names {
			if len(set.Of(name)) > 0 {
				found = append(found, name)
			}
		}
		return names, err
	}
	// The unindexed names are read first, so that a name that is indexed meanwhile is not missed.
	for last := ""; ; {
		page, err := compare(unindexedSQL, n.kind, last, namesPerStatement)
		if err != nil {
			return nil, err
		}
		if len(page) < namesPerStatement {
			break
		}
		last = page[len(page)-1]
	}
	for hashes := range slices.Chunk(set.Hashes(), namesPerStatement) {
		_, err := compare(indexedSQL, n.kind, hashes)
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(found)
	return queryNames(ctx, conn, n.findSQL, slices.Compact(found))
}

// Index adds the hashes of names that an earlier release or plain SQL has stored, so later comparisons are quick.
// It must be called outside a transaction, so that its work is kept whatever becomes of the request.
func (n NameIndex) Index(ctx context.Context, conn *postgres.Conn) error {
	deadline := time.Now().Add(indexingTime)
	for last := ""; ctx.Err() == nil && time.Now().Before(deadline); {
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

// queueHashes queues addHashesSQL or dropHashesSQL. It must follow the statement that stores or deletes the names,
// whose row locks keep a deletion and a new creation of one name in order.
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
		some, err := postgres.Collect(ctx, conn, pgx.RowTo[string], sql, chunk)
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	slices.Sort(all)
	return all, nil
}
