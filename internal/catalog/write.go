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

// errPlanOutdated makes the import start again with a new plan. No fencing token is involved.
// store.ErrStaleToken is reused only because store.Classify counts that error as a conflict.
var errPlanOutdated = store.ErrStaleToken

// write carries out the plan.
// New products come first. Nobody is buying them yet, and the existing products' row locks are then held for less time.
// The idempotency key comes last, as in every write.
// If another request has stored that idempotency key meanwhile, the next attempt finds it.
func (p *plan) write(ctx context.Context, conn *postgres.Conn) error {
	creations := p.stepsWhere(func(s *step) bool { return s.isNew })
	for steps := range slices.Chunk(creations, chunkSize) {
		products := mapSlice(steps, func(s *step) stock.Product {
			return stock.NewProduct(s.SKU, *s.Stock, s.Apply(stock.DefaultTerms))
		})
		if err := writeChange(ctx, conn, order.Creation(products...)); err != nil {
			return err
		}
	}

	// A count is written even if it moves no units, since it raises the shelf version.
	revisions := p.stepsWhere(func(s *step) bool { return !s.isNew && (s.OnHand != nil || s.updates) })
	for steps := range slices.Chunk(revisions, chunkSize) {
		err := p.writeRevisions(ctx, conn, steps)
		if err != nil {
			return err
		}
	}
	p.dropFaultySteps()

	err := p.writeGroups(ctx, conn)
	if err != nil {
		return err
	}
	return writeChange(ctx, conn, p.job.idempotency.AddTo(&order.Change{}))
}

// writeRevisions takes the products' row locks, and writes the steps.
// It checks each step again, because the product may have changed since the plan was made.
func (p *plan) writeRevisions(ctx context.Context, conn *postgres.Conn, steps []*step) error {
	skus := mapSlice(steps, func(s *step) string { return s.SKU })
	stored, err := readProducts(ctx, conn, skus, withRowLocks)
	if err != nil {
		return err
	}

	change := &order.Change{Rows: map[stock.LockKey]order.RowChange{}}
	for _, s := range steps {
		product, exists := stored[s.SKU]
		if !exists { // The product has been deleted.
			return errPlanOutdated
		}
		terms, effect := p.revise(s, product)
		if !p.faults.hasRow(s.Number) {
			change.AddImportEdit(product, terms, effect)
		}
	}

	if err := p.refusal(); err != nil {
		return err
	}
	return writeChange(ctx, conn, change)
}

// writeGroups adds the groups that are new, and raises the version of every group that a product joins or leaves.
func (p *plan) writeGroups(ctx context.Context, conn *postgres.Conn) error {
	var groups []string
	for _, s := range p.stepsWhere((*step).changesGroup) {
		groups = append(groups, *s.after.group)
		if s.before.group != nil {
			groups = append(groups, *s.before.group)
		}
	}
	slices.Sort(groups)
	groups = slices.Compact(groups)

	err := store.AddGroups(ctx, conn, groups)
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

	for _, s := range p.steps {
		if s.changesGroup() && *s.after.group == pair.New {
			p.faults.Add(s.Number, "limit_group", pair.Error())
		}
	}
	if err := p.refusal(); err != nil {
		return err
	}
	return errPlanOutdated
}

// These are the values of readProducts' forUpdate.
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
