package main

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A shopDB is a database with shop's schema. A baseline that keeps a ledger writes the same rows as shop, in one
// statement. Unlike shop, a baseline does not look up an idempotency key before inserting it.
type shopDB struct{ pool *pgxpool.Pool }

// insertOrder is the common ending of the statements below. Each of them begins with a WITH query named "taken", which
// has a row for each order line that was sold. The parameters are numbered, because pgx would rewrite named ones for
// each order, which would slow the baseline down:
//
//	$1 order ID      $3 created at    $5 idempotency key
//	$2 customer ID   $4 expires at    $6 request hash
const insertOrder = `,
	moved AS (
		INSERT INTO movements (sku, kind, change, order_id)
		SELECT sku, 'reserve', -quantity, $1 FROM taken
	),
	lines AS (
		INSERT INTO order_items (order_id, sku, quantity)
		SELECT $1, sku, quantity FROM taken
	),
	keyed AS (
		INSERT INTO idempotency_keys (key, request_hash, order_id)
		SELECT $5, $6, $1 FROM taken LIMIT 1
	)
	INSERT INTO orders (id, customer_id, status, created_at, expires_at)
	SELECT $1, $2, 'reserved', $3, $4 FROM taken LIMIT 1`

// subtractOneProduct sells the quantity $8 of the SKU $7, if that much is available.
const subtractOneProduct = `
	WITH taken AS (
		UPDATE products SET available = available - $8
		WHERE sku = $7 AND available >= $8
		RETURNING sku, $8::bigint AS quantity
	)` + insertOrder

// subtractCart sells the quantities $8 of the SKUs $7 if all are available, and otherwise sells nothing. It locks the
// rows in SKU order to avoid deadlock.
const subtractCart = `
	WITH enough AS MATERIALIZED (
		SELECT FROM products
		WHERE sku = ANY ($7::text[]) AND available >= ($8::bigint[])[array_position($7, sku)]
		ORDER BY sku FOR UPDATE
	), taken AS (
		UPDATE products SET available = available - $8[array_position($7, sku)]
		WHERE sku = ANY ($7) AND (SELECT count(*) FROM enough) = cardinality($7)
		RETURNING sku, $8[array_position($7, sku)] AS quantity
	)` + insertOrder

// overwriteOneProduct sells the quantity $8 of the SKU $7 without a check, and sets the available units to $9.
const overwriteOneProduct = `
	WITH taken AS (
		UPDATE products SET available = $9
		WHERE sku = $7
		RETURNING sku, $8::bigint AS quantity
	)` + insertOrder

const selectAvailable = `SELECT available FROM products WHERE sku = $1`

// sqlArgs returns the six parameters of insertOrder, followed by more.
func (o *order) sqlArgs(more ...any) []any {
	requestHash := sha256.Sum256(fmt.Append(nil, o.CustomerID, o.Items))
	common := []any{[16]byte(o.ID), o.CustomerID, o.CreatedAt, o.ExpiresAt, o.idempotencyKey, requestHash[:]}
	return append(common, more...)
}

func (db shopDB) conditionalUpdate(ctx context.Context, o *order) error {
	sql, args := subtractOneProduct, o.sqlArgs(o.Items[0].SKU, o.Items[0].Quantity)
	if len(o.Items) > 1 {
		skus, quantities := make([]string, len(o.Items)), make([]int64, len(o.Items))
		for i, line := range o.Items {
			skus[i], quantities[i] = line.SKU, line.Quantity
		}
		sql, args = subtractCart, o.sqlArgs(skus, quantities)
	}
	tag, err := db.pool.Exec(ctx, sql, args...)
	if err == nil && tag.RowsAffected() == 0 {
		return errSoldOut
	}
	return err
}

// selectForUpdate takes two round trips: BEGIN with the read, and the write with COMMIT.
func (db shopDB) selectForUpdate(ctx context.Context, o *order) error {
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // closes a connection that an error left in its transaction
	line := o.Items[0]
	var available int64
	var readBatch, writeBatch pgx.Batch
	readBatch.Queue(`BEGIN`)
	scanAvailable := func(row pgx.Row) error { return row.Scan(&available) }
	readBatch.Queue(selectAvailable+` FOR UPDATE`, line.SKU).QueryRow(scanAvailable)
	if err := conn.SendBatch(ctx, &readBatch).Close(); err != nil {
		return err
	}

	inStock := available >= line.Quantity
	if inStock {
		writeBatch.Queue(overwriteOneProduct, o.sqlArgs(line.SKU, line.Quantity, available-line.Quantity)...)
	}
	writeBatch.Queue(`COMMIT`)
	if err := conn.SendBatch(ctx, &writeBatch).Close(); err != nil {
		return err
	}
	if !inStock {
		return errSoldOut
	}
	return nil
}

// readThenWrite is the critical section of the baselines that use a lock library. It has no fencing check.
func (db shopDB) readThenWrite(ctx context.Context, o *order) error {
	line := o.Items[0]
	var available int64
	if err := db.pool.QueryRow(ctx, selectAvailable, line.SKU).Scan(&available); err != nil {
		return err
	}
	if available < line.Quantity {
		return errSoldOut
	}
	_, err := db.pool.Exec(ctx, overwriteOneProduct, o.sqlArgs(line.SKU, line.Quantity, available-line.Quantity)...)
	return err
}

// confirm confirms a reservation. Like shop's confirmation, it is idempotent.
func (db shopDB) confirm(ctx context.Context, id uuid.UUID) (order, error) {
	o := order{ID: id, Status: "confirmed"}
	err := db.pool.QueryRow(ctx, `
		UPDATE orders SET status = 'confirmed'
		WHERE id = $1 AND (status = 'confirmed' OR status = 'reserved' AND expires_at > now())
		RETURNING customer_id, created_at, expires_at, reference,
			ARRAY(SELECT (sku, quantity, returned) FROM order_items WHERE order_id = $1)`,
		[16]byte(id)).Scan(&o.CustomerID, &o.CreatedAt, &o.ExpiresAt, &o.Reference, &o.Items)
	return o, err
}

func (db shopDB) product(ctx context.Context, sku string) (product, error) {
	const query = `
		SELECT name, stocked, available, max_per_customer, on_sale, opens_at, closes_at, limit_group
		FROM products WHERE sku = $1`
	p := product{SKU: sku}
	row := db.pool.QueryRow(ctx, query, sku)
	err := row.Scan(
		&p.Name, &p.Stocked, &p.Available, &p.LimitPerCustomer, &p.OnSale, &p.OpensAt, &p.ClosesAt, &p.LimitGroup,
	)
	return p, err
}
