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

// A Result is the outcome of an import. Each row of the file is counted in Created, Updated or Unchanged, or is listed
// in SkippedRows.
type Result struct {
	Created int `json:"created"`
	Updated int `json:"updated"`
	// Unchanged and Counted are nil in the replay of an import that skips bad rows.
	Unchanged *int `json:"unchanged,omitempty"`
	// StockIgnored is the number of rows whose stock differs from the existing product's, and was ignored.
	StockIgnored int `json:"stock_ignored"`
	// Counted is the number of rows that have a shelf count. Counted is nil if the file has no column on_hand.
	Counted *int `json:"counted,omitempty"`
	// Short has the SKUs whose shelf count found fewer units than their unshipped orders need.
	Short []string `json:"short,omitempty"`
	// IgnoredColumns are the headers of the columns that were not read.
	IgnoredColumns []string `json:"ignored_columns,omitempty"`
	// SkippedRows are the numbers of the rows that describe no product, or have an error.
	SkippedRows []int `json:"skipped_rows,omitempty"`
	// Errors are the first errors in the skipped rows.
	Errors []FileError `json:"errors,omitempty"`
	// Replayed says that the import had committed before, under the same idempotency key.
	Replayed bool `json:"-"`
}

// A plannedRow is a row with its planned effect on its product.
// A plan may have 100,000 of them, so each keeps only what later checks need, and not the product.
type plannedRow struct {
	*Row
	// before and after are the product's limit group before and after the import.
	before, after groupMembership
	// isNew says that the row creates its product.
	isNew bool
	// changesProduct says that the row changes an existing product in more than its shelf version.
	changesProduct bool
	// isShort says that, after the row's count, the product has fewer units than its unshipped orders need.
	isShort bool
	// isStockIgnored says that the row's stock differs from the product's, and is ignored under KeepStock.
	isStockIgnored bool
}

// A groupMembership is a product's limit group, and whether the product has a limit of its own.
type groupMembership struct {
	// group is nil if the product is in no group.
	group    *string
	hasLimit bool
}

func membershipOf(t stock.Terms) groupMembership {
	return groupMembership{group: t.LimitGroup, hasLimit: t.LimitPerCustomer != nil}
}

// joinsGroup reports whether the product enters a limit group, either from no group or from another.
func (row *plannedRow) joinsGroup() bool {
	return row.after.group != nil && (row.before.group == nil || *row.before.group != *row.after.group)
}

// A plan is what a file would do to the products as they were read.
type plan struct {
	job *importJob
	// rows are in SKU order.
	rows []*plannedRow
	// skipped and errs begin as copies of the parsed file's, and the plan's checks add to them.
	skipped []int
	errs    FileErrors
	// replayed says that the import has already committed under the same idempotency key.
	replayed bool
}

// makePlan checks the rows against the stored products.
// It takes no row locks, so the products that the file leaves unchanged keep selling throughout the import.
func (j *importJob) makePlan(ctx context.Context, conn *postgres.Conn) (*plan, error) {
	p := &plan{job: j, skipped: slices.Clone(j.skipped), errs: j.errs.clone()}
	var err error
	p.replayed, err = j.idempotency.IsReplay(ctx, conn)
	if p.replayed || err != nil {
		p.rows = mapSlice(j.rows, func(row *Row) *plannedRow { return &plannedRow{Row: row} })
		return p, err
	}

	// Each check sees only the rows that passed the earlier checks, so a skipped row causes no error in another row.
	// The exception is that checkGroupLimits also considers the limits that skipped rows set.
	checks := []func(context.Context, *postgres.Conn) error{
		p.checkExistingProducts,
		p.checkNewProducts,
		p.checkGroupNames,
		p.checkGroupLimits,
	}
	for _, check := range checks {
		err := check(ctx, conn)
		if err != nil {
			return p, err
		}
		p.dropRowsWithErrors()
	}

	allSkipped := len(p.rows) == 0 && p.errs.Count == 0 && len(p.skipped) > 0
	if allSkipped && !j.header.hasField("on_hand") {
		p.errs.addFatal(slices.Min(p.skipped), "",
			"no row has both a sku and its stock, so there is nothing to import")
	}
	return p, p.refusalError()
}

func (p *plan) dropRowsWithErrors() {
	p.rows = slices.DeleteFunc(p.rows, func(row *plannedRow) bool { return p.errs.hasRow(row.Number) })
}

// refusalError returns the errors if they cause the whole file to be refused, and otherwise nil.
func (p *plan) refusalError() error {
	if p.errs.refusesFile(p.job.Options) {
		return &p.errs
	}
	return nil
}

// rowsWhere returns the rows for which keep returns true, in SKU order.
func (p *plan) rowsWhere(keep func(*plannedRow) bool) []*plannedRow {
	return slices.DeleteFunc(slices.Clone(p.rows), func(row *plannedRow) bool { return !keep(row) })
}

func (p *plan) result() Result {
	r := Result{IgnoredColumns: p.job.header.ignored, Errors: p.errs.Listed, Replayed: p.replayed}
	r.SkippedRows = slices.AppendSeq(slices.Clone(p.skipped), maps.Keys(p.errs.badRows))
	slices.Sort(r.SkippedRows)

	// With SkipBadRows, a replay cannot count the rows. Which rows the original import skipped depended on the products
	// at that time.
	if p.replayed && p.job.SkipBadRows {
		return r
	}

	r.Unchanged = new(0)
	if p.job.header.hasField("on_hand") {
		r.Counted = new(0)
	}
	for _, row := range p.rows {
		switch {
		case row.isNew:
			r.Created++
		case row.changesProduct:
			r.Updated++
		default:
			*r.Unchanged++
		}
		if row.isStockIgnored {
			r.StockIgnored++
		}
		if row.OnHand == nil {
			continue
		}
		*r.Counted++
		if row.isShort {
			r.Short = append(r.Short, row.SKU)
		}
	}
	return r
}

// checkExistingProducts reads the stored products, and adds every row that is not skipped to the plan.
// It checks the rows whose products exist.
func (p *plan) checkExistingProducts(ctx context.Context, conn *postgres.Conn) error {
	// With EditOnly every product must exist, so an unknown SKU is an error even in a row that lacks a quantity.
	// The uncounted rows of a count sheet are exempt.
	mustExist := p.job.EditOnly && !p.job.header.hasField("on_hand")

	for rows := range slices.Chunk(p.job.rows, chunkSize) {
		skus := mapSlice(rows, func(row *Row) string { return row.SKU })
		products, err := readProducts(ctx, conn, skus, withoutRowLocks)
		if err != nil {
			return err
		}

		for _, row := range rows {
			product, exists := products[row.SKU]
			if !exists && row.lacksQuantity && !mustExist {
				p.skipped = append(p.skipped, row.Number)
				continue
			}
			planned := &plannedRow{Row: row, isNew: !exists}
			if exists {
				p.checkExistingProduct(planned, product)
			}
			p.rows = append(p.rows, planned)
		}
	}
	return nil
}

func (p *plan) checkExistingProduct(row *plannedRow, product stock.Product) {
	if fileErr := row.errIfProductExists; fileErr != nil {
		p.errs.addError(*fileErr)
		return
	}
	p.planUpdate(row, product)

	const remedy = "; restock it, count it with the columns on_hand and shelf_version, " +
		"or send ?stock=keep to import the rest"
	// An invalid stock cell is treated as differing. Only a row under KeepStock can still have such a cell.
	stockDiffers := row.stockErrIfNew != nil || (row.Stock != nil && *row.Stock != product.Stocked)
	switch {
	case p.job.KeepStock:
		row.isStockIgnored = stockDiffers
	case row.hasUnreadStock:
		why := fmt.Sprintf("%q exists, and an import does not change its stock, "+
			"which the file seems to have under another header", row.SKU)
		p.errs.add(row.Number, "stock", why+remedy)
	case stockDiffers:
		why := fmt.Sprintf("%q has %d stocked, not %d, and an import does not change that",
			row.SKU, product.Stocked, *row.Stock)
		p.errs.add(row.Number, "stock", why+remedy)
	}
}

// planUpdate works out what the row does to an existing product, and returns the new terms and the change in the
// product's ledger. It records the outcome in row, and adds any error to the plan.
func (p *plan) planUpdate(row *plannedRow, product stock.Product) (terms stock.Terms, effect stock.Counts) {
	terms = row.Apply(product.Terms)
	p.checkSaleWindow(row.Row, terms)
	if row.OnHand != nil {
		effect = p.checkShelfCount(row, product)
	}

	// Every shelf count changes the shelf version, so a new shelf version alone is not reported as an update.
	unitChanges := effect
	unitChanges.ShelfVersion = 0
	movesUnits := unitChanges != stock.Counts{}

	row.before = membershipOf(product.Terms)
	row.after = membershipOf(terms)
	row.changesProduct = movesUnits || !terms.Equal(product.Terms)
	row.isShort = product.Short+effect.Short > 0
	return terms, effect
}

// checkShelfCount returns the effect of a row's count on the product, and adds an error if the count is refused.
func (p *plan) checkShelfCount(row *plannedRow, product stock.Product) stock.Counts {
	count := order.Adjustment{
		SKU:            row.SKU,
		Kind:           order.SetOnHand,
		Units:          *row.OnHand,
		ShelfVersion:   row.ShelfVersion,
		ExpectedOnHand: row.ExpectedOnHand,
	}
	effect, err := count.Effect(product.Counts)

	orderErr, isOrderErr := errors.AsType[*order.Error](err)
	switch {
	case isOrderErr && orderErr.Code == order.Stale:
		staleField := "shelf_version"
		if *row.ShelfVersion == product.ShelfVersion {
			staleField = "expected_on_hand"
		}
		p.errs.add(row.Number, staleField, "is stale: "+orderErr.Detail+"; count this product again")
	case err != nil:
		p.errs.add(row.Number, "on_hand", err.Error())
	}
	return effect
}

func (p *plan) checkNewProducts(ctx context.Context, conn *postgres.Conn) error {
	rows := p.rowsWhere(func(row *plannedRow) bool { return row.isNew })
	err := p.checkLookAlikeSKUs(ctx, conn, rows)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if !p.errs.hasRow(row.Number) {
			p.checkNewProduct(row)
		}
	}
	return nil
}

func (p *plan) checkNewProduct(row *plannedRow) {
	h := p.job.header
	switch {
	case p.job.EditOnly:
		p.errs.add(row.Number, "sku", fmt.Sprintf("no product has the sku %q, and create is false", row.SKU))
	case row.OnHand != nil:
		p.errs.add(row.Number, "sku",
			fmt.Sprintf("no product has the sku %q, so it cannot be counted; correct the sku, or delete the row",
				row.SKU))
	case row.stockErrIfNew != nil:
		p.errs.add(row.Number, "stock", row.stockErrIfNew.Detail)
	case row.Stock == nil && h.hasField("stock"):
		p.errs.add(row.Number, "stock", "is required, since no product has this sku yet")
	case row.Stock == nil:
		p.errs.add(row.Number, "stock",
			"is required, since no product has this sku yet; add that column"+h.adviceForNewProducts())
	default:
		terms := row.Apply(stock.DefaultTerms)
		row.after = membershipOf(terms)
		p.checkSaleWindow(row.Row, terms)
	}
}

// checkSaleWindow refuses terms under which the sale would not open before it closes.
// The error names closes_at if the row sets it, and otherwise opens_at.
func (p *plan) checkSaleWindow(row *Row, terms stock.Terms) {
	opens, closes := terms.OpensAt, terms.ClosesAt
	if opens == nil || closes == nil || opens.Before(*closes) {
		return
	}
	if row.Values.ClosesAt == nil {
		p.errs.add(row.Number, "opens_at", "must be before the product's closes_at, "+closes.Format(time.RFC3339))
		return
	}
	p.errs.add(row.Number, "closes_at", "must be after opens_at, "+opens.Format(time.RFC3339))
}

func bySKU(a, b *Row) int { return cmp.Compare(a.SKU, b.SKU) }

func byRowNumber(a, b *plannedRow) int { return cmp.Compare(a.Number, b.Number) }
