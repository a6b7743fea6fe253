package catalog

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"shop/internal/postgres"
	"shop/internal/stock"
)

// A Row is one product of a file. A nil field was left empty.
type Row struct {
	// Number is the row's in the file.
	Number int
	SKU    string
	Stock  *int64

	Name, LimitGroup  *string
	LimitPerCustomer  *int64
	OnSale            *bool
	OpensAt, ClosesAt *time.Time
}

// defaults are the terms of a new product.
var defaults = stock.Terms{OnSale: true}

// over returns the terms with the row's fields in place of theirs.
func (r *Row) over(t stock.Terms) stock.Terms {
	return stock.Terms{
		Name: *cmp.Or(r.Name, &t.Name), OnSale: *cmp.Or(r.OnSale, &t.OnSale),
		LimitPerCustomer: cmp.Or(r.LimitPerCustomer, t.LimitPerCustomer), LimitGroup: cmp.Or(r.LimitGroup, t.LimitGroup),
		OpensAt: cmp.Or(r.OpensAt, t.OpensAt), ClosesAt: cmp.Or(r.ClosesAt, t.ClosesAt),
	}
}

// A Result counts a file's rows. The first three add up to them all.
type Result struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
	// StockIgnored counts the rows of existing products whose stock differs from the product's.
	StockIgnored int `json:"stock_ignored"`
}

// A plan is what a file would do to the products as they were read. Its lists are in SKU order.
type plan struct {
	Result
	create, update []*Row
	faults         Faults
}

// A stored product is as much of one as an import needs.
type stored struct {
	stocked int64
	terms   stock.Terms
}

const readSQL = `
	SELECT sku, stocked, name, max_per_customer, on_sale, opens_at, closes_at, limit_group
	FROM products WHERE sku = ANY (@skus::text[]) ORDER BY sku`

func read(ctx context.Context, conn *postgres.Conn, sql string, rows []*Row) (map[string]stored, error) {
	products := make(map[string]stored, len(rows))
	var b pgx.Batch
	b.Queue(sql, pgx.NamedArgs{"skus": skusOf(rows)}).Query(func(rows pgx.Rows) error {
		var sku string
		var p stored
		t := &p.terms
		_, err := pgx.ForEachRow(rows, []any{&sku, &p.stocked, &t.Name, &t.LimitPerCustomer, &t.OnSale, &t.OpensAt, &t.ClosesAt, &t.LimitGroup}, func() error {
			t.OpensAt, t.ClosesAt = inUTC(t.OpensAt), inUTC(t.ClosesAt)
			products[sku] = p
			return nil
		})
		return err
	})
	return products, send(ctx, conn, &b)
}

// inUTC makes equal times deeply equal.
func inUTC(t *time.Time) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.UTC())
}

// makePlan locks nothing, so the products that a file leaves as they are sell on throughout.
func makePlan(ctx context.Context, conn *postgres.Conn, rows []*Row) (p plan, err error) {
	for chunk := range slices.Chunk(rows, chunkSize) {
		products, err := read(ctx, conn, readSQL, chunk)
		if err != nil {
			return p, err
		}
		for _, row := range chunk {
			product, exists := products[row.SKU]
			if !exists {
				product.terms = defaults
			}
			terms := row.over(product.terms)
			p.checkWindow(row, terms)
			switch {
			case !exists && row.Stock == nil:
				p.faults.Add(row.Number, "stock", "is required, since no product has this sku yet")
			case !exists:
				p.create = append(p.create, row)
			case !reflect.DeepEqual(terms, product.terms):
				p.update = append(p.update, row)
			}
			if exists && row.Stock != nil && *row.Stock != product.stocked {
				p.StockIgnored++
			}
		}
	}
	p.Created, p.Updated, p.Unchanged = len(p.create), len(p.update), len(rows)-len(p.create)-len(p.update)
	return p, p.faults.Err()
}

func (p *plan) checkWindow(row *Row, t stock.Terms) {
	switch {
	case t.OpensAt == nil || t.ClosesAt == nil || t.OpensAt.Before(*t.ClosesAt):
	case row.ClosesAt == nil:
		p.faults.Add(row.Number, "opens_at", "must be before the product's closes_at, "+t.ClosesAt.Format(time.RFC3339))
	default:
		p.faults.Add(row.Number, "closes_at", "must be after opens_at, "+t.OpensAt.Format(time.RFC3339))
	}
}

func skusOf(rows []*Row) []string { return column(rows, func(r *Row) string { return r.SKU }) }

func column[Item, Value any](items []Item, value func(Item) Value) []Value {
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}
