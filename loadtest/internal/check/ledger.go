package check

import (
	"context"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"

	"shop/loadtest/internal/traffic"
	"shop/loadtest/stack"
)

// Ledgers maps each SKU of a sale to its ledger.
type Ledgers map[string]*Ledger

// A Ledger is a snapshot of one product's stock and orders.
type Ledger struct {
	Stocked, Available, Decremented int64
	// Added is the net change of Stocked by restocks and adjustments. Removed is the sum of the downward adjustments,
	// as a positive number.
	Added, Removed int64
	// MovementSum is the sum of the product's movements, which should equal Available.
	MovementSum int64 `json:"Movement"`
	// Shipped, Short and ShelfVersion are the product's columns of those names. Short is the number of units that
	// unshipped orders need and that the last count did not find. Only ReadLedgersWithParcels fills in these three
	// fields, and the Shipped and HasShippedAt of each line.
	Shipped, Short, ShelfVersion int64
	Orders                       []OrderLine
}

// An OrderLine is one order's line for a product.
type OrderLine struct {
	ID, Customer string
	// Units is the line's current quantity, which excludes the Returned units.
	Units, Returned int64
	// Shipped is the part of Units that has been shipped. HasShippedAt says that the order has a shipped_at time.
	Shipped      int64
	HasShippedAt bool
	// Live says that the order is reserved or confirmed.
	Live bool
	// ClosedEarly says that the order expired early or was cancelled. The buyers of a load test never cancel.
	ClosedEarly bool
}

// Sold returns the units in live orders and decrements. It sums the order lines, because the product's own counter
// cannot reveal an oversell: after a lost update, Available is too high and never goes negative.
func (l *Ledger) Sold() int64 {
	sold := l.Decremented
	for _, o := range l.Orders {
		if o.Live {
			sold += o.Units
		}
	}
	return sold
}

// CheckShipped checks that a product's shipped units agree with its orders. It assumes that no order has been pruned.
func (c *Checklist) CheckShipped(sku string, l *Ledger) {
	var shipped int64
	for _, o := range l.Orders {
		shipped += o.Shipped
		switch {
		case o.Shipped < 0 || o.Shipped > o.Units:
			c.Violate(LedgerAddsUp, "order %s has shipped %d of its %d of %s", o.ID, o.Shipped, o.Units, sku)
		case o.Shipped > 0 && !o.Live:
			c.Violate(LedgerAddsUp, "order %s is closed, though units of %s were shipped", o.ID, sku)
		case o.HasShippedAt && o.Shipped < o.Units:
			c.Violate(LedgerAddsUp, "order %s has a shipped_at, though units of %s are unshipped", o.ID, sku)
		}
	}
	if shipped != l.Shipped {
		c.Violate(LedgerAddsUp, "the ledger counts %d of %s as shipped, but its orders have shipped %d",
			l.Shipped, sku, shipped)
	}
}

// InsertProducts creates products with their stock in a scratch schema. It needs one statement, whereas the API would
// need a request for each product.
func InsertProducts(ctx context.Context, schema *stack.Schema, skus []string, stock int64) error {
	conn, err := stack.Connect(ctx, schema.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `
		WITH created AS (
			INSERT INTO products (sku, name, stocked, available)
			SELECT unnest(@skus::text[]), '', @stock, @stock
			RETURNING sku, stocked)
		INSERT INTO movements (sku, kind, change)
		SELECT sku, 'stock', stocked FROM created`,
		pgx.NamedArgs{"skus": skus, "stock": stock})
	return err
}

// ReadLedgers reads the products' ledgers from PostgreSQL. It uses its own SQL, so that a bug in the service's code
// cannot hide itself. That SQL works with the schema of every release.
func ReadLedgers(ctx context.Context, databaseURL string, skus ...string) (Ledgers, error) {
	return readLedgers(ctx, databaseURL, skus, Ledgers.readCounters, Ledgers.readOrders)
}

// ReadLedgersWithParcels is like ReadLedgers, but also reads what has been shipped, and each product's Short and
// ShelfVersion. It needs the current schema.
func ReadLedgersWithParcels(ctx context.Context, databaseURL string, skus ...string) (Ledgers, error) {
	return readLedgers(ctx, databaseURL, skus,
		Ledgers.readCounters, Ledgers.readOrders, Ledgers.readShelfCounters, Ledgers.readParcels)
}

// A ledgerQuery fills in a part of the ledgers.
type ledgerQuery func(all Ledgers, ctx context.Context, tx pgx.Tx, skus []string) error

// readLedgers runs the queries on one snapshot.
func readLedgers(ctx context.Context, databaseURL string, skus []string, queries ...ledgerQuery) (Ledgers, error) {
	conn, err := stack.Connect(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	ledgers := Ledgers{}
	snapshot := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	err = pgx.BeginTxFunc(ctx, conn, snapshot, func(tx pgx.Tx) error {
		// A fresh schema has no statistics, and a nested loop chosen without them is quadratic.
		_, err := tx.Exec(ctx, `SET LOCAL enable_nestloop = off; SET LOCAL jit = off`)
		if err != nil {
			return err
		}
		for _, query := range queries {
			err := query(ledgers, ctx, tx, skus)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ledgers, nil
}

// readCounters creates the ledgers, so it must be the first query. It compares some kinds of movement as text, because
// the enum of an older schema lacks those values.
func (all Ledgers) readCounters(ctx context.Context, tx pgx.Tx, skus []string) error {
	rows, _ := tx.Query(ctx, `
		SELECT sku, stocked, available,
		       coalesce(-sum(change) FILTER (WHERE kind = 'decrement'), 0),
		       coalesce(sum(change) FILTER (WHERE kind::text IN ('restock', 'adjust')), 0),
		       coalesce(-sum(change) FILTER (WHERE kind::text = 'adjust' AND change < 0), 0),
		       coalesce(sum(change), 0)
		FROM products LEFT JOIN movements USING (sku) WHERE sku = ANY ($1) GROUP BY sku, stocked, available`, skus)
	var sku string
	var l Ledger
	columns := []any{&sku, &l.Stocked, &l.Available, &l.Decremented, &l.Added, &l.Removed, &l.MovementSum}
	_, err := pgx.ForEachRow(rows, columns, func() error {
		all[sku] = new(l)
		return nil
	})
	for _, sku := range skus {
		if err == nil && all[sku] == nil {
			return fmt.Errorf("the database has no product %q; is it the one that the instances use?", sku)
		}
	}
	return err
}

func (all Ledgers) readOrders(ctx context.Context, tx pgx.Tx, skus []string) error {
	rows, _ := tx.Query(ctx, `
		SELECT sku, id::text, customer_id, quantity, coalesce(units_returned, 0), status IN ('reserved', 'confirmed'),
		       status = 'cancelled' OR status = 'expired' AND expires_at > clock_timestamp()
		FROM order_items JOIN orders ON id = order_id
		LEFT JOIN (
			SELECT order_id, sku, sum(change) AS units_returned
			FROM movements
			WHERE kind::text = 'return'
			GROUP BY order_id, sku) returns
			USING (order_id, sku)
		WHERE sku = ANY ($1)`, skus)
	var sku string
	var o OrderLine
	columns := []any{&sku, &o.ID, &o.Customer, &o.Units, &o.Returned, &o.Live, &o.ClosedEarly}
	_, err := pgx.ForEachRow(rows, columns, func() error {
		all[sku].Orders = append(all[sku].Orders, o)
		return nil
	})
	return err
}

func (all Ledgers) readShelfCounters(ctx context.Context, tx pgx.Tx, skus []string) error {
	rows, _ := tx.Query(ctx, `SELECT sku, shipped, short, shelf_version FROM products WHERE sku = ANY ($1)`, skus)
	var sku string
	var shipped, short, version int64
	_, err := pgx.ForEachRow(rows, []any{&sku, &shipped, &short, &version}, func() error {
		all[sku].Shipped, all[sku].Short, all[sku].ShelfVersion = shipped, short, version
		return nil
	})
	return err
}

func (all Ledgers) readParcels(ctx context.Context, tx pgx.Tx, skus []string) error {
	type lineID struct{ sku, id string }
	lines := map[lineID]*OrderLine{}
	for sku, l := range all {
		for i, o := range l.Orders {
			lines[lineID{sku, o.ID}] = &l.Orders[i]
		}
	}
	rows, _ := tx.Query(ctx, `
		SELECT sku, id::text, shipped, shipped_at IS NOT NULL
		FROM order_items JOIN orders ON id = order_id WHERE sku = ANY ($1)`, skus)
	var line lineID
	var o OrderLine
	_, err := pgx.ForEachRow(rows, []any{&line.sku, &line.id, &o.Shipped, &o.HasShippedAt}, func() error {
		lines[line].Shipped, lines[line].HasShippedAt = o.Shipped, o.HasShippedAt
		return nil
	})
	return err
}

// FetchLedgers reads the ledgers through the API of the instance whose URL is base. Call it after the buyers have
// finished. The API does not show movements, so FetchLedgers assumes that nobody else has restocked or decremented the
// products.
func FetchLedgers(ctx context.Context, client *traffic.Client, base string, skus ...string) (Ledgers, error) {
	ledgers := Ledgers{}
	var mu sync.Mutex
	err := traffic.ForEachSKU(ctx, skus, func(ctx context.Context, sku string) error {
		ledger, err := fetchLedger(ctx, client, base, sku)
		mu.Lock()
		defer mu.Unlock()
		ledgers[sku] = ledger
		return err
	})
	if err != nil {
		return nil, err
	}
	return ledgers, nil
}

func fetchLedger(ctx context.Context, client *traffic.Client, base, sku string) (*Ledger, error) {
	before, err := client.Product(ctx, base, sku)
	if err != nil {
		return nil, err
	}
	orders, err := client.Orders(ctx, base, sku)
	if err != nil {
		return nil, err
	}
	after, err := client.Product(ctx, base, sku)
	l := &Ledger{Stocked: after.Stocked}
	for _, o := range orders {
		for _, item := range o.Items {
			if item.SKU == sku {
				l.Orders = append(l.Orders, OrderLine{
					ID: o.ID, Customer: o.Customer, Units: item.Quantity, Returned: item.Returned,
					Live: o.Status == "reserved" || o.Status == "confirmed", ClosedEarly: o.Status == "cancelled",
				})
			}
		}
	}
	// Orders may expire while they are being listed, which changes Available. So any value between the two readings is
	// accepted, and the ledger gets the one that is closest to what the listed orders imply.
	low, high := min(before.Available, after.Available), max(before.Available, after.Available)
	l.Available = min(max(l.Stocked-l.Sold(), low), high)
	l.MovementSum = l.Available
	return l, err
}
