package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
)

// A Result counts a file's rows. Every row is created, updated, unchanged or skipped.
type Result struct {
	Created int `json:"created"`
	Updated int `json:"updated"`
	// Unchanged and Counted are nil in the replay of an import that skips bad rows.
	Unchanged *int `json:"unchanged,omitempty"`
	// StockIgnored counts the rows of existing products whose stock differs from the product's.
	StockIgnored int `json:"stock_ignored"`
	// Counted is the number of rows that have a count. Counted is nil if the file has no column on_hand.
	Counted *int `json:"counted,omitempty"`
	// Short has the SKUs whose count is below the units of unshipped orders.
	Short []string `json:"short,omitempty"`
	// IgnoredColumns are the headers of the columns that were not read.
	IgnoredColumns []string `json:"ignored_columns,omitempty"`
	// SkippedRows are the numbers of the rows that describe no product, or have a fault.
	SkippedRows []int `json:"skipped_rows,omitempty"`
	// Errors are the first faults of the skipped rows.
	Errors []Fault `json:"errors,omitempty"`
	// Replayed says that the import had committed before, under the same idempotency key.
	Replayed bool `json:"-"`
}

// A step is what one row does. A plan may have 100,000 steps, so a step keeps only what later checks need.
type step struct {
	*Row
	before, after membership
	isNew         bool
	// updates says that the row changes something of an existing product besides its shelf version.
	updates bool
	// short says that, after the row's count, the product has fewer units than its unshipped orders need.
	short        bool
	stockIgnored bool
}

// A membership is a product's place in a limit group.
type membership struct {
	// group is nil if the product is in no group.
	group    *string
	hasLimit bool
}

func membershipOf(t stock.Terms) membership {
	return membership{group: t.LimitGroup, hasLimit: t.LimitPerCustomer != nil}
}

// changesGroup reports whether the product joins a limit group, or goes from one to another.
func (s *step) changesGroup() bool {
	return s.after.group != nil && (s.before.group == nil || *s.before.group != *s.after.group)
}

// A plan is what a file would do to the products as they were read.
type plan struct {
	job *job
	// steps are in SKU order.
	steps []*step
	// skipped and faults include the file's own skipped rows and faults.
	skipped  []int
	faults   Faults
	replayed bool
}

// makePlan checks the rows against the stored products.
// It takes no row locks, so the products that the file leaves unchanged keep selling throughout the import.
func (j *job) makePlan(ctx context.Context, conn *postgres.Conn) (*plan, error) {
	p := &plan{job: j, skipped: slices.Clone(j.skipped), faults: j.faults.clone()}
	var err error
	p.replayed, err = j.idempotency.Replays(ctx, conn)
	if p.replayed || err != nil {
		p.steps = mapSlice(j.rows, func(row *Row) *step { return &step{Row: row} })
		return p, err
	}

	// Each check sees only the rows that passed the earlier checks, so a skipped row causes no fault in another row.
	checks := []func(context.Context, *postgres.Conn) error{
		p.checkProducts,
		p.checkNewProducts,
		p.checkGroupNames,
		p.checkGroupLimits,
	}
	for _, check := range checks {
		err := check(ctx, conn)
		if err != nil {
			return p, err
		}
		p.dropFaultySteps()
	}

	allSkipped := len(p.steps) == 0 && p.faults.Count == 0 && len(p.skipped) > 0
	if allSkipped && !j.header.reads("on_hand") {
		p.faults.addFatal(slices.Min(p.skipped), "",
			"no row has both a sku and its stock, so there is nothing to import")
	}
	return p, p.refusal()
}

func (p *plan) dropFaultySteps() {
	p.steps = slices.DeleteFunc(p.steps, func(s *step) bool { return p.faults.hasRow(s.Number) })
}

// refusal returns the faults as an error, or nil if the import can go on.
func (p *plan) refusal() error {
	if p.faults.refusesFile(p.job.Options) {
		return &p.faults
	}
	return nil
}

// stepsWhere returns the steps that keep accepts, in SKU order.
func (p *plan) stepsWhere(keep func(*step) bool) []*step {
	return slices.DeleteFunc(slices.Clone(p.steps), func(s *step) bool { return !keep(s) })
}

func (p *plan) result() Result {
	r := Result{IgnoredColumns: p.job.header.ignored, Errors: p.faults.First, Replayed: p.replayed}
	r.SkippedRows = slices.AppendSeq(slices.Clone(p.skipped), maps.Keys(p.faults.rows))
	slices.Sort(r.SkippedRows)

	// A replay cannot count the rows, because the first import skipped rows according to the products at that time.
	if p.replayed && p.job.SkipBadRows {
		return r
	}

	r.Unchanged = new(0)
	if p.job.header.reads("on_hand") {
		r.Counted = new(0)
	}
	for _, s := range p.steps {
		switch {
		case s.isNew:
			r.Created++
		case s.updates:
			r.Updated++
		default:
			*r.Unchanged++
		}
		if s.stockIgnored {
			r.StockIgnored++
		}
		if s.OnHand == nil {
			continue
		}
		*r.Counted++
		if s.short {
			r.Short = append(r.Short, s.SKU)
		}
	}
	return r
}

// checkProducts makes a step for each row that is not skipped, and checks the steps of existing products.
func (p *plan) checkProducts(ctx context.Context, conn *postgres.Conn) error {
	// EditOnly says that every product exists, so an unknown SKU is a fault even in a row without units.
	// The rows that a count sheet left blank are exempt.
	mustExist := p.job.EditOnly && !p.job.header.reads("on_hand")

	for rows := range slices.Chunk(p.job.rows, chunkSize) {
		skus := mapSlice(rows, func(row *Row) string { return row.SKU })
		products, err := readProducts(ctx, conn, skus, withoutRowLocks)
		if err != nil {
			return err
		}

		for _, row := range rows {
			product, exists := products[row.SKU]
			if !exists && row.withoutUnits && !mustExist {
				p.skipped = append(p.skipped, row.Number)
				continue
			}
			s := &step{Row: row, isNew: !exists}
			if exists {
				p.checkExisting(s, product)
			}
			p.steps = append(p.steps, s)
		}
	}
	return nil
}

func (p *plan) checkExisting(s *step, product stock.Product) {
	if fault := s.faultIfExists; fault != nil {
		p.faults.Add(fault.Row, fault.Column, fault.Detail)
		return
	}
	p.revise(s, product)

	const remedy = "; restock it, count it with the columns on_hand and shelf_version, " +
		"or send ?stock=keep to import the rest"
	differs := s.stockFault != nil || (s.Stock != nil && *s.Stock != product.Stocked)
	switch {
	case p.job.KeepStock:
		s.stockIgnored = differs
	case s.unreadStock:
		p.faults.Add(s.Number, "stock", fmt.Sprintf("%q exists, and an import does not change its stock, "+
			"which the file seems to have under another header%s", s.SKU, remedy))
	case differs:
		p.faults.Add(s.Number, "stock", fmt.Sprintf("%q has %d stocked, not %d, and an import does not change that%s",
			s.SKU, product.Stocked, *s.Stock, remedy))
	}
}

// revise returns what the row does to a product as it is now: its new terms, and the change in its counts.
// It also updates the step, and adds any fault to the plan.
func (p *plan) revise(s *step, product stock.Product) (terms stock.Terms, effect stock.Counts) {
	terms = s.Apply(product.Terms)
	p.checkSaleWindow(s.Row, terms)
	if s.OnHand != nil {
		effect = p.checkCount(s, product)
	}

	unitChanges := effect
	unitChanges.ShelfVersion = 0
	movesUnits := unitChanges != stock.Counts{}

	s.before = membershipOf(product.Terms)
	s.after = membershipOf(terms)
	s.updates = movesUnits || !terms.Equal(product.Terms)
	s.short = product.Short+effect.Short > 0
	return terms, effect
}

// checkCount returns the effect of a row's count on the product, and adds a fault if the count is refused.
func (p *plan) checkCount(s *step, product stock.Product) stock.Counts {
	count := order.Adjustment{
		SKU:            s.SKU,
		Kind:           order.Count,
		Units:          *s.OnHand,
		ShelfVersion:   s.ShelfVersion,
		ExpectedOnHand: s.ExpectedOnHand,
	}
	effect, err := count.Effect(product.Counts)

	refusal, isRefusal := errors.AsType[*order.Error](err)
	switch {
	case isRefusal && refusal.Code == order.Stale:
		staleField := "shelf_version"
		if *s.ShelfVersion == product.ShelfVersion {
			staleField = "expected_on_hand"
		}
		p.faults.Add(s.Number, staleField, "is stale: "+refusal.Detail+"; count this product again")
	case err != nil:
		p.faults.Add(s.Number, "on_hand", err.Error())
	}
	return effect
}

func (p *plan) checkNewProducts(ctx context.Context, conn *postgres.Conn) error {
	steps := p.stepsWhere(func(s *step) bool { return s.isNew })
	err := p.checkSKUs(ctx, conn, steps)
	if err != nil {
		return err
	}
	for _, s := range steps {
		if !p.faults.hasRow(s.Number) {
			p.checkNew(s)
		}
	}
	return nil
}

func (p *plan) checkNew(s *step) {
	h := p.job.header
	switch {
	case p.job.EditOnly:
		p.faults.Add(s.Number, "sku", fmt.Sprintf("no product has the sku %q, and create is false", s.SKU))
	case s.OnHand != nil:
		p.faults.Add(s.Number, "sku",
			fmt.Sprintf("no product has the sku %q, so it cannot be counted; correct the sku, or delete the row",
				s.SKU))
	case s.stockFault != nil:
		p.faults.Add(s.Number, "stock", s.stockFault.Detail)
	case s.Stock == nil && h.reads("stock"):
		p.faults.Add(s.Number, "stock", "is required, since no product has this sku yet")
	case s.Stock == nil:
		p.faults.Add(s.Number, "stock",
			"is required, since no product has this sku yet; add that column"+h.adviceForNewProducts())
	default:
		terms := s.Apply(stock.DefaultTerms)
		s.after = membershipOf(terms)
		p.checkSaleWindow(s.Row, terms)
	}
}

// checkSaleWindow refuses terms under which the sale would not open before it closes.
// The fault names closes_at if the row sets it, and otherwise opens_at.
func (p *plan) checkSaleWindow(row *Row, terms stock.Terms) {
	opens, closes := terms.OpensAt, terms.ClosesAt
	if opens == nil || closes == nil || opens.Before(*closes) {
		return
	}
	if row.Values.ClosesAt == nil {
		p.faults.Add(row.Number, "opens_at", "must be before the product's closes_at, "+closes.Format(time.RFC3339))
		return
	}
	p.faults.Add(row.Number, "closes_at", "must be after opens_at, "+opens.Format(time.RFC3339))
}

func bySKU(a, b *Row) int { return cmp.Compare(a.SKU, b.SKU) }

func byNumber(a, b *step) int { return cmp.Compare(a.Number, b.Number) }

func mapSlice[Item, Value any](items []Item, value func(Item) Value) []Value {
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}
