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
	termColumns    = `name, max_per_customer, on_sale, opens_at, closes_at, limit_group`
	countColumns   = `stocked, available, reserved, confirmed, decremented, shipped, short, shelf_version`
	productColumns = `sku, ` + termColumns + `, ` + countColumns
	// rowStateColumns selects a RowState, followed by the database's time for Snapshot.Now.
	rowStateColumns = `fencing_token, version, revision, clock_timestamp()`
	// shelfVersionModulus is stock.MaxShelfVersion + 1. A shelf version wraps around to 0 at this value.
	shelfVersionModulus = `100000000000`
)

// productFields returns a scan target for each of productColumns.
func productFields(p *stock.Product) []any {
	fields := []any{&p.SKU, &p.Name, &p.LimitPerCustomer, &p.OnSale, &p.OpensAt, &p.ClosesAt, &p.LimitGroup}
	return append(fields, countFields(&p.Counts)...)
}

// countFields returns a scan target for each of countColumns.
func countFields(c *stock.Counts) []any { return append(ledgerFields(c), &c.Short, &c.ShelfVersion) }

// ledgerFields returns the part of countFields that an audit can recompute.
func ledgerFields(c *stock.Counts) []any {
	return []any{&c.Stocked, &c.Available, &c.Reserved, &c.Confirmed, &c.Decremented, &c.Shipped}
}

// productJSON encodes a product's sku, stocked and termColumns as an argument for json_populate_record.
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
	values := row{
		SKU:            p.SKU,
		Stocked:        p.Stocked,
		Name:           p.Name,
		MaxPerCustomer: p.LimitPerCustomer,
		OnSale:         p.OnSale,
		OpensAt:        p.OpensAt,
		ClosesAt:       p.ClosesAt,
		LimitGroup:     p.LimitGroup,
	}
	text, _ := json.Marshal(&values) // Marshal cannot fail on a validated product.
	return string(text)
}

func scanProduct(row pgx.CollectableRow) (p stock.Product, err error) {
	err = row.Scan(productFields(&p)...)
	return p, err
}

// orderColumns is the select list for a query that joins orders, with the alias o, to order_items. The query returns
// one row for each order line.
const orderColumns = `o.id, o.customer_id, o.status::text, o.created_at, o.expires_at, coalesce(o.reference, ''),
	o.confirmed_at, o.shipped_at, o.cancelled_at, o.first_shipped_at, o.finished_at,
	sku, quantity, returned, shipped, statement_timestamp()`

// scanOrders returns the orders with their stored status, and the database's current time. extraFields has a scan
// target for each column after orderColumns. Those targets keep the last row's values.
func scanOrders(rows pgx.Rows, extraFields ...any) (orders []order.Order, now time.Time, err error) {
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
	}, append(fields, extraFields...)...)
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

func uuidOrNull(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: id != uuid.Nil} }

func timeOrNull(t *time.Time) pgtype.Timestamptz {
	if t == nil {
		return pgtype.Timestamptz{}
	}
	return pgtype.Timestamptz{Time: *t, Valid: true}
}

// A sqlByLockKind holds one statement for products and one for limit groups. It is indexed by stock.LockKind.
type sqlByLockKind [2]string
