package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/lock"
	"shop/internal/order"
	"shop/internal/stock"
)

// Fencing takes two statements, because a check at the write alone is not enough. Suppose that the holder of token 33
// reads, the holder of 34 reads, 33 writes and 34 writes. Both writes pass, and the second is stale.
// So a holder stores its token in the row as it reads. That step is called a claim.
// A holder may write only if no other claim or write has changed the row since.

// claimProductsSQL stores each lease's fencing token where the stored one is lower, and returns those rows.
const claimProductsSQL = `
	UPDATE products p SET fencing_token = claim.token, version = p.version + 1
	FROM unnest($1::text[], $2::bigint[], $3::boolean[]) AS claim (key, token, forced)
	WHERE p.sku = ANY (ARRAY[claim.key]) AND (p.fencing_token < claim.token OR claim.forced)
	RETURNING ` + productColumns + `, ` + rowStateColumns

// writeProductsSQL is the fencing check. Unless every row passes, require_all raises an error, which rolls back the
// whole transaction. So a cart is written whole or not at all, and later statements need no check of their own.
//
// $1 is Write.Relative. If it is true, the counts are differences.
// A null token, version or revision is not checked. Every write raises the version, which uses up the claim.
// A change of short raises the revision, because short, like the terms, decides whether the product is on sale.
const writeProductsSQL = `
	WITH written AS (
		UPDATE products p SET
			stocked     = w.stocked     + CASE WHEN $1::boolean THEN p.stocked ELSE 0 END,
			available   = w.available   + CASE WHEN $1 THEN p.available ELSE 0 END,
			reserved    = w.reserved    + CASE WHEN $1 THEN p.reserved ELSE 0 END,
			confirmed   = w.confirmed   + CASE WHEN $1 THEN p.confirmed ELSE 0 END,
			decremented = w.decremented + CASE WHEN $1 THEN p.decremented ELSE 0 END,
			shipped     = w.shipped     + CASE WHEN $1 THEN p.shipped ELSE 0 END,
			short       = w.short       + CASE WHEN $1 THEN p.short ELSE 0 END,
			shelf_version = (w.shelf_version + CASE WHEN $1 THEN p.shelf_version ELSE 0 END) % ` + shelfVersions + `,
			revision    = p.revision + (w.short <> CASE WHEN $1 THEN 0 ELSE p.short END)::int,
			version     = p.version + 1
		FROM unnest($2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[],
		            $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[])
		     AS w (sku, token, version, revision, stocked, available,
		           reserved, confirmed, decremented, shipped, short, shelf_version)
		WHERE p.sku = ANY (ARRAY[w.sku])
		  AND p.fencing_token = coalesce(w.token, p.fencing_token)
		  AND p.version = coalesce(w.version, p.version)
		  AND p.revision = coalesce(w.revision, p.revision)
		  AND (NOT $1 OR p.available + w.available >= 0)
		RETURNING p.sku, p.version, p.stocked, p.available, p.reserved, p.confirmed, p.decremented, p.shipped,
		          p.short, p.shelf_version
	)
	SELECT written.* FROM require_all((SELECT count(*) FROM written), cardinality($2::text[]))
	LEFT JOIN written ON true`

// A limit group has the same two statements, and no counts.
const (
	claimGroupsSQL = `
		UPDATE limit_groups g SET fencing_token = claim.token, version = g.version + 1
		FROM unnest($1::text[], $2::bigint[], $3::boolean[]) AS claim (key, token, forced)
		WHERE g.name = ANY (ARRAY[claim.key]) AND (g.fencing_token < claim.token OR claim.forced)
		RETURNING name, ` + rowStateColumns
	writeGroupsSQL = `
		WITH written AS (
			UPDATE limit_groups g SET version = g.version + 1
			FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS w (name, token, version)
			WHERE g.name = ANY (ARRAY[w.name])
			  AND g.fencing_token = coalesce(w.token, g.fencing_token)
			  AND g.version = coalesce(w.version, g.version)
			RETURNING 1
		)
		SELECT require_all(count(*), cardinality($1::text[])) FROM written`
)

// A RowState is the part of a row that the fencing check looks at.
type RowState struct {
	// Token is the fencing token of the last lease to claim the row.
	Token lock.Token
	// Version counts the row's claims and writes. It starts again if a product is deleted and created again.
	Version int64
	// Revision counts the changes of the terms and of short, and every other change by an import.
	// A product's revision starts at a random number. So a holder that read a product before it was deleted
	// and created again sees that the row is a different one.
	Revision int64
}

// A Claim asks to store a fencing token in a row.
type Claim struct {
	Token lock.Token
	// Forced skips the comparison with the stored token.
	Forced bool
}

// Claim stores the fencing tokens, and reads the rows whose claim succeeds.
func (s *Session) Claim(ctx context.Context, q Query, claims map[stock.LockKey]Claim) (Reading, error) {
	s.setLockTimeout(q.Timeout)
	// A crash that loses a claim also ends the connection, and the write may use no other connection.
	// So the claim need not wait for the disk, unless a pooler keeps the connection alive.
	if !s.inTransaction && !s.Writes.Pooled() {
		s.next.Queue(`SELECT set_config('synchronous_commit', 'off', true)`)
	}
	return s.read(ctx, q, func(kind stock.LockKind, names []string) *pgx.QueuedQuery {
		tokens := make([]int64, len(names))
		forced := make([]bool, len(names))
		for i, name := range names {
			claim := claims[stock.LockKey{Kind: kind, Name: name}]
			tokens[i] = int64(claim.Token)
			forced[i] = claim.Forced
		}
		return s.next.Queue(byKind{claimProductsSQL, claimGroupsSQL}[kind], names, tokens, forced)
	})
}

// A Write is a change, and the conditions that the fencing check requires of the change's rows.
type Write struct {
	*order.Change
	// Products and Groups are sorted by name. There is at least one product.
	Products, Groups []RowWrite
	// Relative says that the counts are differences to add to the stored counts.
	// The write then fails if it would leave fewer than 0 units available.
	Relative bool
	Timeout  time.Duration
}

// A RowWrite is the write of one product or limit group.
type RowWrite struct {
	LockKey stock.LockKey
	stock.Counts
	// Each condition that is not null must equal the row's value.
	IfToken, IfVersion, IfRevision pgtype.Int8
}

// Equals makes a condition of a RowWrite.
func Equals[T ~int64](value T) pgtype.Int8 { return pgtype.Int8{Int64: int64(value), Valid: true} }

// WrittenProduct is a product's row after a Write.
type WrittenProduct struct {
	SKU     string
	Version int64
	stock.Counts
}

// Write runs the fencing check, stores the change and commits, all in one round trip.
func (s *Session) Write(ctx context.Context, w Write) (written []WrittenProduct, err error) {
	s.setLockTimeout(w.Timeout)
	queueProducts(&s.next, w.Products, w.Relative).Query(func(rows pgx.Rows) error {
		var row WrittenProduct
		fields := append([]any{&row.SKU, &row.Version}, countFields(&row.Counts)...)
		return forEachRow(rows, func() { written = append(written, row) }, fields...)
	})
	if len(w.Groups) > 0 {
		s.next.Queue(writeGroupsSQL, conditionArguments(w.Groups)...)
	}
	QueueChange(&s.next, w.Change)
	if s.inTransaction {
		s.next.Queue(`COMMIT`)
	}

	err = ClassifyCommit(s.send(ctx))
	if err != nil {
		return nil, s.afterFailure(ctx, w, err)
	}
	s.inTransaction = false
	return written, nil
}

// afterFailure leaves the session usable after a conflict.
func (s *Session) afterFailure(ctx context.Context, w Write, failure error) error {
	if !errors.Is(failure, ErrConflict) {
		return failure
	}
	if errors.Is(failure, ErrIdempotencyClash) {
		s.Metrics.Conflicts.Inc()
	}
	err := s.rollBack(ctx)
	if err != nil {
		return err
	}
	if errors.Is(failure, ErrLockTimeout) {
		orders := column(w.Updated, func(o order.Order) uuid.UUID { return o.ID })
		return s.explainTimeout(ctx, slices.Collect(maps.Keys(w.Rows)), orders)
	}
	return failure
}

// conditionArguments returns the arrays of names, expected tokens and expected versions.
func conditionArguments(rows []RowWrite) []any {
	return []any{
		column(rows, func(r RowWrite) string { return r.LockKey.Name }),
		column(rows, func(r RowWrite) pgtype.Int8 { return r.IfToken }),
		column(rows, func(r RowWrite) pgtype.Int8 { return r.IfVersion }),
	}
}

func queueProducts(b *pgx.Batch, rows []RowWrite, relative bool) *pgx.QueuedQuery {
	return b.Queue(writeProductsSQL, slices.Concat([]any{relative}, conditionArguments(rows), []any{
		column(rows, func(r RowWrite) pgtype.Int8 { return r.IfRevision }),
		column(rows, func(r RowWrite) int64 { return r.Stocked }),
		column(rows, func(r RowWrite) int64 { return r.Available }),
		column(rows, func(r RowWrite) int64 { return r.Reserved }),
		column(rows, func(r RowWrite) int64 { return r.Confirmed }),
		column(rows, func(r RowWrite) int64 { return r.Decremented }),
		column(rows, func(r RowWrite) int64 { return r.Shipped }),
		column(rows, func(r RowWrite) int64 { return r.Short }),
		column(rows, func(r RowWrite) int64 { return r.ShelfVersion }),
	})...)
}

// QueueLockedChange is QueueChange that also writes the products' counts.
// The transaction must hold the products' row locks, and so needs no fencing check.
func QueueLockedChange(b *pgx.Batch, c *order.Change) {
	var rows []RowWrite
	for lockKey, row := range c.Rows {
		rows = append(rows, RowWrite{LockKey: lockKey, Counts: row.Delta})
	}
	if rows != nil {
		queueProducts(b, rows, true)
	}
	QueueChange(b, c)
}
