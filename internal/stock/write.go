package stock

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"shop/internal/lock"
	"shop/internal/postgres"
)

// A Change is what a batch does to the products that it read.
type Change struct {
	Effects map[string]Effect
	// Exact says that the decision relied on more than there being enough
	// units: a limit, a status, a refusal. It stands only if nothing has changed since the read.
	Exact bool
}

// An Effect counts units of one product.
type Effect struct {
	Taken, Returned, Restocked int64
}

// Records are rows that commit with a Change, in the same statement.
type Records struct {
	// SQL continues a WITH list. Each part must act only WHERE EXISTS (SELECT FROM written).
	// Its parameters start at $8.
	SQL  string
	Args []any
}

// Write commits the change and returns the products as they then stand. It goes
// ahead even if the lease is lost: only the database can know whether it is safe.
// After any error but ErrUnknown, nothing was written.
func (h *Hold) Write(ctx context.Context, change Change, records Records) (map[string]Product, error) {
	var b pgx.Batch
	var written []row
	sql := writeSQL
	if len(h.rows) == 1 {
		sql = writeOneSQL
	}
	b.Queue(sql+records.SQL+` SELECT * FROM written`, append(h.writeArgs(change), records.Args...)...).Query(func(rows pgx.Rows) (err error) {
		written, err = pgx.CollectRows(rows, func(rows pgx.CollectableRow) (r row, err error) {
			err = rows.Scan(&r.SKU, &r.Stocked, &r.Available, &r.version)
			return r, err
		})
		return err
	})
	if h.begun {
		b.Queue(`COMMIT`)
	}
	if err := h.conn.Send(ctx, &b); err != nil {
		if !postgres.RolledBack(err) {
			return nil, errors.Join(ErrUnknown, fmt.Errorf("PostgreSQL: %w", err))
		}
		return nil, h.retryable(err)
	}
	if len(written) == 0 {
		h.refuse(change)
		return nil, ErrAgain
	}

	h.refusedWrites = 0
	products := make(map[string]Product, len(h.rows))
	for _, r := range h.rows {
		products[r.SKU] = r.Product
	}
	for _, r := range written {
		p := products[r.SKU]
		p.Stocked, p.Available = r.Stocked, r.Available
		products[r.SKU] = p
		h.store.Trace.Record(h.step("write", r))
	}
	return products, nil
}

// writeArgs is where the strategies' writes differ.
func (h *Hold) writeArgs(change Change) []any {
	n, relative := len(h.rows), h.is(conditional)
	skus, needed, stocked, available := make([]string, n), make([]int64, n), make([]int64, n), make([]int64, n)
	var tokens []lock.Token
	var versions []int64
	for i, r := range h.rows {
		e := change.Effects[r.SKU]
		skus[i], stocked[i], available[i] = r.SKU, e.Restocked, e.Net()
		if relative {
			needed[i] = e.Taken
		} else {
			stocked[i] += r.Stocked
			available[i] += r.Available
		}
		if h.is(fencedLease) {
			tokens = append(tokens, r.token)
		}
		if h.is(fencedLease) || h.is(advisoryLock) || relative && change.Exact {
			versions = append(versions, r.version)
		}
	}
	return []any{skus, tokens, versions, needed, stocked, available, relative}
}

// Net is the change in units available.
func (e Effect) Net() int64 { return e.Returned + e.Restocked - e.Taken }

func (h *Hold) refuse(change Change) {
	h.refusedWrites++
	if h.is(conditional) { // losing a race is how atomic works, not a fault
		h.store.Metrics.Conflicts.Inc()
	} else {
		h.store.Metrics.RefusedWrites.Inc()
		h.store.Log.Warn("the fence refused a write", "sku", h.rows[0].SKU, "token", h.token(h.rows[0].SKU))
	}
	for _, r := range h.rows {
		step := h.step("refusal", r)
		step.Refused, step.Stock = "write", r.Available+change.Effects[r.SKU].Net()
		h.store.Trace.Record(step)
	}
}
