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

// Fencing takes two statements, because comparing fencing tokens only at the write is not enough. Suppose that the
// holder of token 33 reads, then the holder of 34 reads, then 33 writes, and then 34 writes. The tokens arrive in
// rising order, so both writes pass. But 34 computed its stock count before 33 wrote, and so overwrites 33's sale.
//
// Therefore a holder stores its token in the row as it reads. That step is called a claim. A holder may write only if
// no other claim or write has changed the row since its own claim.

// claimProductsSQL stores each lease's fencing token where the stored one is lower or the claim is forced, and returns
// those rows.
const claimProductsSQL = `
	UPDATE products p SET fencing_token = claim.token, version = p.version + 1
	FROM unnest($1::text[], $2::bigint[], $3::boolean[]) AS claim (key, token, forced)
	WHERE p.sku = ANY (ARRAY[claim.key]) AND (p.fencing_token < claim.token OR claim.forced)
	RETURNING ` + productColumns + `, ` + rowStateColumns

// writeProductsSQL performs the fencing check and writes the counts. Unless every row passes the check, require_all
// raises an error, which rolls back the whole transaction. So a cart is written completely or not at all, and later
// statements need no check of their own.
//
// If @relative is true, the given counts are added to the stored counts. Otherwise they replace them.
// The other parameters are arrays with one element for each product. A null token, version or revision is not checked.
//
// Every write increments the version, so a claim allows only one write. A write that changes the column "short" (units
// that a stocktake found missing) also increments the revision. The reason is that, like the product's terms,
// "short" decides whether the product is on sale.
const writeProductsSQL = `
	WITH written AS (
		UPDATE products p SET
			stocked     = w.stocked     + CASE WHEN @relative::boolean THEN p.stocked ELSE 0 END,
			available   = w.available   + CASE WHEN @relative THEN p.available ELSE 0 END,
			reserved    = w.reserved    + CASE WHEN @relative THEN p.reserved ELSE 0 END,
			confirmed   = w.confirmed   + CASE WHEN @relative THEN p.confirmed ELSE 0 END,
			decremented = w.decremented + CASE WHEN @relative THEN p.decremented ELSE 0 END,
			shipped     = w.shipped     + CASE WHEN @relative THEN p.shipped ELSE 0 END,
			short       = w.short       + CASE WHEN @relative THEN p.short ELSE 0 END,
			shelf_version = (w.shelf_version + CASE WHEN @relative THEN p.shelf_version ELSE 0 END)
			                % ` + shelfVersionModulus + `,
			revision    = p.revision + (w.short <> CASE WHEN @relative THEN 0 ELSE p.short END)::int,
			version     = p.version + 1
		FROM unnest(@skus::text[], @tokens::bigint[], @versions::bigint[], @revisions::bigint[],
		            @stocked::bigint[], @available::bigint[], @reserved::bigint[], @confirmed::bigint[],
		            @decremented::bigint[], @shipped::bigint[], @short::bigint[], @shelf_versions::bigint[])
		     AS w (sku, token, version, revision,
		           stocked, available, reserved, confirmed,
		           decremented, shipped, short, shelf_version)
		WHERE p.sku = ANY (ARRAY[w.sku])
		  AND p.fencing_token = coalesce(w.token, p.fencing_token)
		  AND p.version = coalesce(w.version, p.version)
		  AND p.revision = coalesce(w.revision, p.revision)
		  AND (NOT @relative OR p.available + w.available >= 0)
		RETURNING p.sku, p.version, p.stocked, p.available, p.reserved, p.confirmed, p.decremented, p.shipped,
		          p.short, p.shelf_version
	)
	SELECT written.* FROM require_all((SELECT count(*) FROM written), cardinality(@skus::text[]))
	LEFT JOIN written ON true`

// A limit group is claimed in the same way as a product. Its write checks the token and the version, but not the
// revision, and has no counts to store.
const (
	claimGroupsSQL = `
		UPDATE limit_groups g SET fencing_token = claim.token, version = g.version + 1
		FROM unnest($1::text[], $2::bigint[], $3::boolean[]) AS claim (key, token, forced)
		WHERE g.name = ANY (ARRAY[claim.key]) AND (g.fencing_token < claim.token OR claim.forced)
		RETURNING name, ` + rowStateColumns
	writeGroupsSQL = `
		WITH written AS (
			UPDATE limit_groups g SET version = g.version + 1
			FROM unnest(@names::text[], @tokens::bigint[], @versions::bigint[]) AS w (name, token, version)
			WHERE g.name = ANY (ARRAY[w.name])
			  AND g.fencing_token = coalesce(w.token, g.fencing_token)
			  AND g.version = coalesce(w.version, g.version)
			RETURNING 1
		)
		SELECT require_all(count(*), cardinality(@names::text[])) FROM written`
)

var claimSQL = sqlByLockKind{stock.ProductKind: claimProductsSQL, stock.GroupKind: claimGroupsSQL}

// A RowState is the part of a row that the fencing check looks at.
type RowState struct {
	// Token is the fencing token of the last lease to claim the row.
	Token lock.Token
	// Version is incremented by every claim and every write of the row. It starts again if a product is deleted and
	// created again.
	Version int64
	// Revision is incremented when a product's terms or its Short change, and by every change that an import makes.
	// A product's revision starts at a random number. So a holder that read a product before it was deleted and created
	// again sees that the row is a different one.
	Revision int64
}

// A Claim asks to store a fencing token in a row.
type Claim struct {
	Token lock.Token
	// Forced stores the token even if the stored token is not lower. It is used for a token reset and for a fallback.
	Forced bool
}

// Claim stores the fencing tokens, and reads the rows whose claim succeeds.
func (s *Session) Claim(ctx context.Context, q Query, claims map[stock.LockKey]Claim) (ReadResult, error) {
	s.setLockTimeout(q.Timeout)
	// A claim need not wait for its commit to reach the disk. A crash that loses the claim also closes the connection,
	// and the write must use the same connection. Behind a pooler the connection would survive the crash, so there the
	// claim does wait.
	if !s.inTransaction && !s.WritePool.IsBehindPooler() {
		s.pending.Queue(`SELECT set_config('synchronous_commit', 'off', true)`)
	}
	return s.read(ctx, q, func(kind stock.LockKind, names []string) *pgx.QueuedQuery {
		tokens := make([]int64, len(names))
		forced := make([]bool, len(names))
		for i, name := range names {
			claim := claims[stock.LockKey{Kind: kind, Name: name}]
			tokens[i] = int64(claim.Token)
			forced[i] = claim.Forced
		}
		return s.pending.Queue(claimSQL[kind], names, tokens, forced)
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
	// Timeout limits each wait for a lock.
	Timeout time.Duration
}

// A RowWrite is the write of one product or limit group.
type RowWrite struct {
	LockKey stock.LockKey
	stock.Counts
	// Each condition that is not null must equal the row's value. IfRevision is ignored for a limit group.
	IfToken, IfVersion, IfRevision pgtype.Int8
}

// MustEqual returns a condition for a RowWrite, which requires the row to have the given value.
func MustEqual[T ~int64](value T) pgtype.Int8 { return pgtype.Int8{Int64: int64(value), Valid: true} }

// WrittenProduct is a product's row after a Write.
type WrittenProduct struct {
	SKU     string
	Version int64
	stock.Counts
}

// Write runs the fencing check, stores the change and commits, all in one round trip.
func (s *Session) Write(ctx context.Context, w Write) (written []WrittenProduct, err error) {
	s.setLockTimeout(w.Timeout)
	productWrites := queueProductWrites(&s.pending, w.Products, w.Relative)
	productWrites.Query(func(rows pgx.Rows) error {
		var row WrittenProduct
		fields := append([]any{&row.SKU, &row.Version}, countFields(&row.Counts)...)
		return forEachRow(rows, func() { written = append(written, row) }, fields...)
	})
	if len(w.Groups) > 0 {
		queueGroupWrites(&s.pending, w.Groups)
	}
	QueueChange(&s.pending, w.Change)
	if s.inTransaction {
		s.pending.Queue(`COMMIT`)
	}

	err = ClassifyCommit(s.send(ctx))
	if err != nil {
		return nil, s.recoverFromFailedWrite(ctx, w, err)
	}
	s.inTransaction = false
	return written, nil
}

// recoverFromFailedWrite returns the error that Write should report. After a conflict it rolls back, so that the
// session can be used again. After a lock timeout it also finds out which rows were locked.
func (s *Session) recoverFromFailedWrite(ctx context.Context, w Write, failure error) error {
	if !errors.Is(failure, ErrConflict) {
		return failure
	}
	if errors.Is(failure, ErrIdempotencyKeyInUse) {
		s.Metrics.Conflicts.Inc()
	}
	err := s.rollBack(ctx)
	if err != nil {
		return err
	}
	if errors.Is(failure, ErrLockTimeout) {
		orders := column(w.Updated, func(o order.Order) uuid.UUID { return o.ID })
		lockKeys := slices.Collect(maps.Keys(w.Rows))
		return s.diagnoseLockTimeout(ctx, lockKeys, orders)
	}
	return failure
}

var writeProductsStatement = newNamedStatement(writeProductsSQL)

func queueProductWrites(b *pgx.Batch, rows []RowWrite, relative bool) *pgx.QueuedQuery {
	return writeProductsStatement.queue(b, pgx.NamedArgs{
		"relative":       relative,
		"skus":           column(rows, func(r RowWrite) string { return r.LockKey.Name }),
		"tokens":         column(rows, func(r RowWrite) pgtype.Int8 { return r.IfToken }),
		"versions":       column(rows, func(r RowWrite) pgtype.Int8 { return r.IfVersion }),
		"revisions":      column(rows, func(r RowWrite) pgtype.Int8 { return r.IfRevision }),
		"stocked":        column(rows, func(r RowWrite) int64 { return r.Stocked }),
		"available":      column(rows, func(r RowWrite) int64 { return r.Available }),
		"reserved":       column(rows, func(r RowWrite) int64 { return r.Reserved }),
		"confirmed":      column(rows, func(r RowWrite) int64 { return r.Confirmed }),
		"decremented":    column(rows, func(r RowWrite) int64 { return r.Decremented }),
		"shipped":        column(rows, func(r RowWrite) int64 { return r.Shipped }),
		"short":          column(rows, func(r RowWrite) int64 { return r.Short }),
		"shelf_versions": column(rows, func(r RowWrite) int64 { return r.ShelfVersion }),
	})
}

var writeGroupsStatement = newNamedStatement(writeGroupsSQL)

func queueGroupWrites(b *pgx.Batch, rows []RowWrite) {
	writeGroupsStatement.queue(b, pgx.NamedArgs{
		"names":    column(rows, func(r RowWrite) string { return r.LockKey.Name }),
		"tokens":   column(rows, func(r RowWrite) pgtype.Int8 { return r.IfToken }),
		"versions": column(rows, func(r RowWrite) pgtype.Int8 { return r.IfVersion }),
	})
}

// QueueLockedChange is like QueueChange, but also writes the products' counts. The transaction must hold the products'
// row locks, and so needs no fencing check.
func QueueLockedChange(b *pgx.Batch, c *order.Change) {
	var rows []RowWrite
	for lockKey, row := range c.Rows {
		rows = append(rows, RowWrite{LockKey: lockKey, Counts: row.Delta})
	}
	if rows != nil {
		queueProductWrites(b, rows, true)
	}
	QueueChange(b, c)
}
