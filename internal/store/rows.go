package store

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/order"
	"shop/internal/stock"
)

// This file maps rows to values and back.

const (
	termColumns     = `name, max_per_customer, on_sale, opens_at, closes_at, limit_group`
	countColumns    = `stocked, available, reserved, confirmed, decremented, shipped, short, shelf_version`
	productColumns  = `sku, ` + termColumns + `, ` + countColumns
	rowStateColumns = `fencing_token, version, revision, clock_timestamp()`
	// shelfVersions is one more than stock.MaxShelfVersion.
	shelfVersions = `100000000000`
)

// productFields has the field for each of productColumns.
func productFields(p *stock.Product) []any {
	fields := []any{&p.SKU, &p.Name, &p.LimitPerCustomer, &p.OnSale, &p.OpensAt, &p.ClosesAt, &p.LimitGroup}
	return append(fields, countFields(&p.Counts)...)
}

// countFields has the field for each of countColumns.
func countFields(c *stock.Counts) []any { return append(ledgerFields(c), &c.Short, &c.ShelfVersion) }

// ledgerFields returns the part of countFields that an audit can recompute.
func ledgerFields(c *stock.Counts) []any {
	return []any{&c.Stocked, &c.Available, &c.Reserved, &c.Confirmed, &c.Decremented, &c.Shipped}
}

// productJSON is a product's sku, stocked and termColumns, as json_populate_record reads them.
func productJSON(p stock.Product) string {
	type row struct {
		SKU            string     `json:"sku"`
		Stocked        int64      `json:"stocked"`
		Name           string     `json:"name"`
		MaxPerCustomer *int64     `json:"max_per_customer"`
		OnSale         bool       `json:"on_sale"`
		OpensAt        *time.Time `json:"opens_at"`
		ClosesAt       *time.Time `json:"closes_at"`
		LimitGroup     *string    `json:"limit_group"`
	}
	values := row{p.SKU, p.Stocked, p.Name, p.LimitPerCustomer, p.OnSale, p.OpensAt, p.ClosesAt, p.LimitGroup}
	text, _ := json.Marshal(&values) // checked products always marshal
	return string(text)
}

func scanProduct(row pgx.CollectableRow) (p stock.Product, err error) {
	err = row.Scan(productFields(&p)...)
	return p, err
}

// orderColumns needs orders under the name o, joined to their lines. An order takes a row for each line.
const orderColumns = `o.id, o.customer_id, o.status::text, o.created_at, o.expires_at, coalesce(o.reference, ''),
	o.confirmed_at, o.shipped_at, o.cancelled_at, o.first_shipped_at, o.finished_at,
	sku, quantity, returned, shipped, statement_timestamp()`

// scanOrders returns the orders as they are stored, and the database's clock.
// further has a scan target for each column after orderColumns. The targets keep the last row's values.
func scanOrders(rows pgx.Rows, further ...any) (orders []order.Order, now time.Time, err error) {
	var o order.Order
	var item order.Item
	fields := []any{
		(*[16]byte)(&o.ID), &o.CustomerID, (*string)(&o.Status), &o.CreatedAt, &o.ExpiresAt, (*string)(&o.Reference),
		&o.ConfirmedAt, &o.ShippedAt, &o.CancelledAt, &o.FirstShippedAt, &o.FinishedAt,
		&item.SKU, &item.Quantity, &item.Returned, &item.Shipped, &now,
	}
	index := map[uuid.UUID]int{}
	err = forEachRow(rows, func() {
		i, seen := index[o.ID]
		if !seen {
			i = len(orders)
			index[o.ID] = i
			orders = append(orders, o)
		}
		orders[i].Items = append(orders[i].Items, item)
	}, append(fields, further...)...)
	for _, o := range orders {
		slices.SortFunc(o.Items, order.BySKU)
	}
	return orders, now, err
}

// forEachRow scans each row into the fields, and then calls use.
func forEachRow(rows pgx.Rows, use func(), fields ...any) error {
	_, err := pgx.ForEachRow(rows, fields, func() error {
		use()
		return nil
	})
	return err
}

// column collects one value of each row into an array for unnest. pgx encodes a FlatArray without reflection.
func column[Row, Value any](rows []Row, value func(Row) Value) pgtype.FlatArray[Value] {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}

func orNull(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: id != uuid.Nil} }

func timeOrNull(t *time.Time) pgtype.Timestamptz {
	if t == nil {
		return pgtype.Timestamptz{}
	}
	return pgtype.Timestamptz{Time: *t, Valid: true}
}

// byKind has a statement for each stock.LockKind.
type byKind [2]string
