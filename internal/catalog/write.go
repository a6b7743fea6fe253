package catalog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
	"shop/internal/store"
)

// write carries out the plan. New products come first: nobody is buying them yet, so the others are locked for less long.
// The idempotency key comes last, as in every write. If another has stored it meanwhile, the next attempt finds that row.
func (p *plan) write(ctx context.Context, conn *postgres.Conn) error {
	for steps := range slices.Chunk(p.stepsWhere(func(s *step) bool { return s.isNew }), chunkSize) {
		products := column(steps, func(s *step) stock.Product {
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
	return writeChange(ctx, conn, p.job.once.AddTo(&order.Change{}))
}

// writeRevisions locks the products and checks their rows again, since they may have changed since the plan was made.
func (p *plan) writeRevisions(ctx context.Context, conn *postgres.Conn, steps []*step) error {
	stored, err := readProducts(ctx, conn, column(steps, func(s *step) string { return s.SKU }), true)
	if err != nil {
		return err
	}
	change := &order.Change{Rows: map[stock.LockKey]order.RowChange{}}
	for _, s := range steps {
		product, exists := stored[s.SKU]
		if !exists { // it has been deleted, and the next attempt's plan will say what that means
			return store.ErrStaleToken
		}
		terms, effect := p.revise(s, product)
		if !p.faults.rows[s.Number] {
			change.AddImportEdit(product, terms, effect)
		}
	}
	err = p.refusal()
	if err != nil {
		return err
	}
	return writeChange(ctx, conn, change)
}

// writeGroups adds and fences the groups that a product joins or leaves.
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
	pair, isLookAlike := errors.AsType[*store.LookAlikeGroup](err) // it was added since the plan was made
	switch {
	case isLookAlike && p.job.SkipBadRows: // its rows have been written, and the next attempt's plan will skip them
		return store.ErrStaleToken
	case isLookAlike:
		for _, s := range p.steps {
			if s.changesGroup() && *s.after.group == pair.New {
				p.faults.Add(s.Number, "limit_group", pair.Error())
			}
		}
		return cmp.Or(p.refusal(), store.ErrStaleToken)
	case err != nil:
		return err
	}
	return store.RaiseGroupVersions(ctx, conn, groups)
}

// These two look at the deadline between statements. Cancelling one would destroy the connection.

func readProducts(
	ctx context.Context, conn *postgres.Conn, skus []string, forUpdate bool,
) (map[string]stock.Product, error) {
	if ctx.Err() != nil {
		return nil, ErrBusy
	}
	return store.ReadProducts(ctx, conn, skus, forUpdate)
}

func writeChange(ctx context.Context, conn *postgres.Conn, change *order.Change) error {
	if ctx.Err() != nil {
		return ErrBusy
	}
	var b pgx.Batch
	store.QueueLockedChange(&b, change)
	return conn.Send(ctx, &b)
}
