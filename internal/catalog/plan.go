package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"shop/internal/order"
	"shop/internal/postgres"
	"shop/internal/stock"
)

// A Result counts a file's rows. With the skipped rows, the first three add up to them all.
type Result struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
	// StockIgnored counts the rows of existing products whose stock differs from the product's.
	StockIgnored int `json:"stock_ignored"`
	// Counted, in a file with the column on_hand, is the rows that have a count.
	Counted *int `json:"counted,omitempty"`
	// IgnoredColumns are the headers of the columns that were not read.
	IgnoredColumns []string `json:"ignored_columns,omitempty"`
	// SkippedRows are the numbers of the rows that are no product.
	SkippedRows []int `json:"skipped_rows,omitempty"`
	// Replayed says that the import had committed before, under the same key.
	Replayed bool `json:"-"`
}

// A plan is what a file would do to the products as they were read. Its lists are in SKU order.
type plan struct {
	Result
	job            *job
	create, update []*Row
	faults         Faults
}

// emptyPlan changes nothing.
func (j *job) emptyPlan() *plan {
	p := &plan{job: j, Result: Result{Unchanged: len(j.rows), IgnoredColumns: j.header.ignored, SkippedRows: slices.Clone(j.skipped)}}
	if j.header.place("on_hand") >= 0 {
		p.Counted = new(len(slices.DeleteFunc(slices.Clone(j.rows), func(r *Row) bool { return r.OnHand == nil })))
	}
	return p
}

// makePlan locks nothing, so the products that a file leaves as they are sell on throughout.
func (j *job) makePlan(ctx context.Context, conn *postgres.Conn) (*plan, error) {
	p := j.emptyPlan()
	if repeats, err := j.once.Replays(ctx, conn); repeats || err != nil {
		p.Replayed = repeats
		return p, err
	}
	var missing []*Row
	for chunk := range slices.Chunk(j.rows, chunkSize) {
		products, err := readProducts(ctx, conn, chunk, false)
		if err != nil {
			return p, err
		}
		for _, row := range chunk {
			if product, exists := products[row.SKU]; exists {
				p.checkExisting(row, product)
			} else {
				missing = append(missing, row)
			}
		}
	}
	if err := p.checkSKUs(ctx, conn, missing); err != nil {
		return p, err
	}
	if err := p.checkGroups(ctx, conn); err != nil {
		return p, err
	}
	slices.SortFunc(p.create, bySKU)
	slices.Sort(p.SkippedRows)
	p.Created, p.Updated = len(p.create), len(p.update)
	p.Unchanged -= len(missing) + p.Updated
	if p.Created+p.Updated+p.Unchanged+p.faults.Count+j.faults.Count == 0 && len(p.SkippedRows) > 0 {
		p.faults.Add(p.SkippedRows[0], "", "no row has both a sku and its stock, so there is nothing to import")
	}
	return p, p.faults.Err()
}

func (p *plan) checkExisting(row *Row, product stock.Product) {
	if terms, found := p.revise(row, product); found.Available != 0 || !terms.Equal(product.Terms) {
		p.update = append(p.update, row)
	}
	switch {
	case p.job.header.unreadStock && !p.job.KeepStock:
		p.faults.Add(row.Number, "stock", fmt.Sprintf("%q exists, and an import does not change its stock, which the file seems to have under another header; restock it, count it with the columns on_hand and expected_on_hand, or send ?stock=keep to import the rest", row.SKU))
	case row.Stock == nil || *row.Stock == product.Stocked:
	case p.job.KeepStock:
		p.StockIgnored++
	default:
		p.faults.Add(row.Number, "stock", fmt.Sprintf("%q has %d stocked, not %d, and an import does not change that; restock it, count it with the columns on_hand and expected_on_hand, or send ?stock=keep to import the rest",
			row.SKU, product.Stocked, *row.Stock))
	}
}

// revise returns the product's terms as the row leaves them, and the units that its count adds.
func (p *plan) revise(row *Row, product stock.Product) (terms stock.Terms, found stock.Counts) {
	terms = row.Apply(product.Terms)
	if p.checkWindow(row, terms); row.OnHand == nil {
		return terms, found
	}
	count := order.Adjustment{SKU: row.SKU, Kind: order.Count, Units: *row.OnHand, ExpectedOnHand: row.ExpectedOnHand}
	found, err := count.Effect(product.Counts)
	if refusal, ok := errors.AsType[*order.Error](err); ok && refusal.Code == order.Stale {
		p.faults.Add(row.Number, "expected_on_hand", "is stale: "+refusal.Detail+"; count this product again")
	} else if err != nil {
		p.faults.Add(row.Number, "on_hand", err.Error())
	}
	return terms, found
}

func (p *plan) checkNew(row *Row) {
	switch {
	case p.job.EditOnly:
		p.faults.Add(row.Number, "sku", fmt.Sprintf("no product has the sku %q, and create is false", row.SKU))
	case row.ExpectedOnHand != nil:
		p.faults.Add(row.Number, "sku", fmt.Sprintf("no product has the sku %q, so it cannot be counted; correct the sku, or delete the row", row.SKU))
	case row.uncounted:
		p.SkippedRows = append(p.SkippedRows, row.Number)
	case row.Stock == nil:
		p.faults.Add(row.Number, "stock", "is required, since no product has this sku yet"+p.job.header.stockHint)
	default:
		p.checkWindow(row, row.Apply(stock.DefaultTerms))
		p.create = append(p.create, row)
	}
}

func (p *plan) checkWindow(row *Row, t stock.Terms) {
	switch {
	case t.OpensAt == nil || t.ClosesAt == nil || t.OpensAt.Before(*t.ClosesAt):
	case row.Values.ClosesAt == nil:
		p.faults.Add(row.Number, "opens_at", "must be before the product's closes_at, "+t.ClosesAt.Format(time.RFC3339))
	default:
		p.faults.Add(row.Number, "closes_at", "must be after opens_at, "+t.OpensAt.Format(time.RFC3339))
	}
}

func bySKU(a, b *Row) int { return cmp.Compare(a.SKU, b.SKU) }

func skusOf(rows []*Row) []string { return column(rows, func(r *Row) string { return r.SKU }) }

func column[Item, Value any](items []Item, value func(Item) Value) []Value {
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}
