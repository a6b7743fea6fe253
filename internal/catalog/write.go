package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

// errPlanOutdated makes the import start again with a new plan. It is store.ErrRowsChanged because
// store.Classify counts that error as a conflict, after which runWithRetries retries.
var errPlanOutdated = store.ErrRowsChanged

// write executes the plan.
//
// New products are written first. Nobody is buying them yet, and writing them first shortens the time for which the
// existing products' row locks are held.
//
// The idempotency key is written last, as in every write. If another request has stored the same idempotency key in the
// meantime, the next attempt finds it.
func (p *plan) write(ctx context.Context, conn *postgres.Conn) error {
	creations := p.rowsWhere(func(row *plannedRow) bool { return row.isNew })
	for chunk := range slices.Chunk(creations, chunkSize) {
		products := mapSlice(chunk, func(row *plannedRow) stock.Product {
			return stock.NewProduct(row.SKU, *row.Stock, row.Apply(stock.DefaultTerms))
		})
		if err := writeChange(ctx, conn, order.NewProductsChange(products...)); err != nil {
			return err
		}
	}

	// A shelf count is written even if it moves no units, since it raises the shelf version.
	needsUpdate := func(row *plannedRow) bool { return !row.isNew && (row.OnHand != nil || row.changesProduct) }
	updates := p.rowsWhere(needsUpdate)
	for chunk := range slices.Chunk(updates, chunkSize) {
		err := p.writeUpdates(ctx, conn, chunk)
		if err != nil {
			return err
		}
	}
	p.dropRowsWithErrors()

	err := p.writeGroups(ctx, conn)
	if err != nil {
		return err
	}
	return writeChange(ctx, conn, p.job.idempotency.AddTo(&order.Change{}))
}

// writeUpdates takes the row locks of existing products, and writes their changes.
// It checks each row again, because the product may have changed since the plan was made.
func (p *plan) writeUpdates(ctx context.Context, conn *postgres.Conn, rows []*plannedRow) error {
	skus := mapSlice(rows, func(row *plannedRow) string { return row.SKU })
	stored, err := readProducts(ctx, conn, skus, withRowLocks)
	if err != nil {
		return err
	}

	change := &order.Change{Rows: map[stock.LockKey]order.RowChange{}}
	for _, row := range rows {
		product, exists := stored[row.SKU]
		if !exists { // The product has been deleted.
			return errPlanOutdated
		}
		terms, effect := p.planUpdate(row, product)
		if !p.errs.hasRow(row.Number) {
			change.AddImportEdit(product, terms, effect)
		}
	}

	if err := p.refusalError(); err != nil {
		return err
	}
	return writeChange(ctx, conn, change)
}

// writeGroups adds the new limit groups, and increments the version of every group that a product joins or leaves.
func (p *plan) writeGroups(ctx context.Context, conn *postgres.Conn) error {
	var groups []string
	for _, row := range p.rowsWhere((*plannedRow).joinsGroup) {
		groups = append(groups, *row.after.group)
		if row.before.group != nil {
			groups = append(groups, *row.before.group)
		}
	}
	slices.Sort(groups)
	groups = slices.Compact(groups)

	err := store.LockOrAddGroups(ctx, conn, groups)
	if pair, ok := errors.AsType[*store.LookAlikeGroup](err); ok {
		return p.refuseLookAlikeGroup(pair)
	}
	if err != nil {
		return err
	}
	return store.RaiseGroupVersions(ctx, conn, groups)
}

// refuseLookAlikeGroup returns the error for a new group that looks like a group stored since the plan was made.
func (p *plan) refuseLookAlikeGroup(pair *store.LookAlikeGroup) error {
	if p.job.SkipBadRows {
		// The new group's products are written already, so only another attempt can skip their rows.
		return errPlanOutdated
	}

	for _, row := range p.rows {
		if row.joinsGroup() && *row.after.group == pair.New {
			p.errs.add(row.Number, "limit_group", pair.Error())
		}
	}
	if err := p.refusalError(); err != nil {
		return err
	}
	return errPlanOutdated
}

// These are the values of the parameter forUpdate of readProducts.
const (
	withRowLocks    = true
	withoutRowLocks = false
)

// readProducts reads the products with the given SKUs.
// The deadline is checked before the statement, since cancelling a statement would destroy the connection.
func readProducts(
	ctx context.Context, conn *postgres.Conn, skus []string, forUpdate bool,
) (map[string]stock.Product, error) {
	if ctx.Err() != nil {
		return nil, ErrBusy
	}
	return store.ReadProducts(ctx, conn, skus, forUpdate)
}

// writeChange writes a change. Like readProducts, writeChange checks the deadline before its statements.
func writeChange(ctx context.Context, conn *postgres.Conn, change *order.Change) error {
	if ctx.Err() != nil {
		return ErrBusy
	}
	var batch pgx.Batch
	store.QueueLockedChange(&batch, change)
	return conn.Send(ctx, &batch)
}
