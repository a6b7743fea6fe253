package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"shop/internal/stack"
)

// Books are one product's rows at one moment.
type Books struct {
	Stocked, Available, Decremented int64
	// Movement is the sum of the rows that explain Available.
	Movement int64
	Orders   []Order
}

// An Order is one order's line for the product.
type Order struct {
	ID, Customer string
	Units        int64
	// Live orders are reserved or confirmed.
	Live bool
	// ClosedEarly orders were cancelled, which no buyer here asks for, or expired before their time.
	ClosedEarly bool
}

// ReadBooks uses SQL of its own, and none of the service's code.
func ReadBooks(ctx context.Context, databaseURL, sku string) (*Books, error) {
	conn, err := stack.Connect(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	var b Books
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, `
			SELECT stocked, available, decremented, movement FROM products, (
				SELECT coalesce(-sum(change) FILTER (WHERE kind = 'decrement'), 0) AS decremented, coalesce(sum(change), 0) AS movement
				FROM movements WHERE sku = $1) m
			WHERE sku = $1`, sku).Scan(&b.Stocked, &b.Available, &b.Decremented, &b.Movement)
		if err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, `
			SELECT id::text, customer_id, quantity, status IN ('reserved', 'confirmed'),
			       status = 'cancelled' OR status = 'expired' AND expires_at > clock_timestamp()
			FROM order_items JOIN orders ON id = order_id WHERE sku = $1`, sku)
		b.Orders, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Order])
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, fmt.Errorf("the database has no product %q; is it the one that the instances use?", sku)
	}
	return &b, err
}
