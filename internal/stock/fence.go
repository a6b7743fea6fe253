package stock

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/lock"
	"shop/internal/postgres"
)

// The fence is two statements. Checking the token only at the write is not
// enough: 33 reads, 34 reads, 33 writes, 34 writes, and both pass. So a holder
// claims the row as it reads, and may write only while its claim stands.
//
// Both join with "= ANY (ARRAY[x])" and not "= x". That leaves the planner one
// plan, whatever it believes of the table: look the rows up one by one, in the order given.

// claimSQL stores each lease's token where the stored one is lower, and returns those rows.
var claimSQL = forBothTables(`
	UPDATE {table} p SET fencing_token = claim.token, version = p.version + 1
	FROM unnest(@keys::text[], @tokens::bigint[], @forced::boolean[]) AS claim (key, token, forced)
	WHERE p.{key} = ANY (ARRAY[claim.key]) AND (p.fencing_token < claim.token OR claim.forced)
	RETURNING {row}`)

// writeSQL changes all its products or none. The rows are locked and checked first,
// because an UPDATE alone would commit half a cart. A null condition is not checked.
// Every write raises the version, which uses up the claim.
const writeSQL = `
	WITH matched AS MATERIALIZED (
		SELECT w.*
		FROM unnest(@skus::text[], @tokens::bigint[], @versions::bigint[], @revisions::bigint[], @stocked::bigint[], @available::bigint[])
		     AS w (sku, token, version, revision, stocked, available),
		     LATERAL (
		         SELECT FROM products p WHERE p.sku = w.sku
		            AND p.fencing_token = coalesce(w.token, p.fencing_token)
		            AND p.version = coalesce(w.version, p.version)
		            AND p.revision = coalesce(w.revision, p.revision)
		            AND (NOT @relative OR p.available + w.available >= 0)
		         FOR UPDATE) locked
	), written AS (
		UPDATE products p SET
			stocked   = m.stocked + CASE WHEN @relative THEN p.stocked ELSE 0 END,
			available = m.available + CASE WHEN @relative THEN p.available ELSE 0 END,
			version   = p.version + 1 {terms}
		FROM matched m
		WHERE p.sku = ANY (ARRAY[m.sku]) AND (SELECT count(*) FROM matched) = cardinality(@skus::text[]) {groups}
		RETURNING p.sku, p.stocked, p.available, p.version
	)`

// A Claim is a lease's wish to own a row.
type Claim struct {
	Token lock.Token
	// Forced skips the comparison with the stored token.
	Forced bool
}

// Claim reads the rows whose claim succeeds. claims has one for each of the query's names.
func (s *Session) Claim(ctx context.Context, q Query, claims []Claim) (Reading, error) {
	s.waitAtMost(q.Patience)
	// A crash that loses a claim also ends its connection, the only one that its write may use.
	// So it need not wait for the disk, unless a pooler keeps our connection alive.
	if !s.inTransaction && !s.Store.Writes.Pooled() {
		s.next.Queue(`SELECT set_config('synchronous_commit', 'off', true)`)
	}
	return s.read(ctx, q, claimSQL, func(p part) pgx.NamedArgs {
		tokens, forced := make([]int64, len(p.keys)), make([]bool, len(p.keys))
		for i, claim := range claims[p.from:p.to] {
			tokens[i], forced[i] = int64(claim.Token), claim.Forced
		}
		return pgx.NamedArgs{"keys": p.keys, "tokens": tokens, "forced": forced}
	})
}

// A Write changes some rows, all or none.
type Write struct {
	// Updates are sorted by name, and at least one is of a product.
	Updates []Update
	// Relative makes each update's numbers differences, which must leave at least 0 available.
	Relative bool
	Records  Records
	Patience time.Duration
}

// An Update is the change of one row.
type Update struct {
	Name               string
	Stocked, Available int64
	// Terms, if set, replace the product's.
	Terms *Terms
	// Those of these that are valid must equal the row's.
	IfToken, IfVersion, IfRevision pgtype.Int8
}

// Is makes a condition of an Update.
func Is[T ~int64](value T) pgtype.Int8 { return pgtype.Int8{Int64: int64(value), Valid: true} }

// Records are rows that commit with a Write, in the same statement.
type Records struct {
	// SQL continues a WITH list. Each part must act only WHERE EXISTS (SELECT FROM written).
	SQL  string
	Args pgx.NamedArgs
}

// Add appends one part.
func (r *Records) Add(sql string, args pgx.NamedArgs) {
	if r.Args == nil {
		r.Args = pgx.NamedArgs{}
	}
	r.SQL += sql
	maps.Copy(r.Args, args)
}

// Written is a product's row after a Write.
type Written struct {
	SKU                         string
	Stocked, Available, Version int64
}

// Write commits. It returns no rows if a condition failed. After any error but ErrUnknown, nothing was written.
func (s *Session) Write(ctx context.Context, w Write) (written []Written, err error) {
	s.waitAtMost(w.Patience)
	sql, args := w.statement()
	s.next.Queue(sql, args).Query(func(rows pgx.Rows) (err error) {
		var row Written
		_, err = pgx.ForEachRow(rows, []any{&row.SKU, &row.Stocked, &row.Available, &row.Version}, func() error {
			written = append(written, row)
			return nil
		})
		return err
	})
	if s.inTransaction {
		s.next.Queue(`COMMIT`)
	}
	switch err := s.flush(ctx); {
	case err == nil:
		s.inTransaction = false
		return written, nil
	case postgres.RolledBack(err):
		return nil, s.explain(ctx, err, w.names())
	default:
		return nil, errors.Join(ErrUnknown, err)
	}
}
