package order

import (
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"shop/internal/stock"
)

// A key is unique across products, so no product's lock covers it. A clash must
// abort the whole write: ON CONFLICT DO NOTHING would take two units for one order.
// Keys go in sorted, so that clashing batches do not deadlock.
const recordsSQL = `,
	moved AS (
		INSERT INTO movements (sku, kind, change, order_id)
		SELECT unnest($8::text[]), unnest($9::text[])::movement_kind, unnest($10::bigint[]), unnest($11::uuid[])
		WHERE EXISTS (SELECT FROM written)
		RETURNING sku, kind, change, order_id
	), lines AS (
		INSERT INTO order_items (order_id, sku, quantity)
		SELECT order_id, sku, -change FROM moved WHERE kind = 'reserve'
	), placed AS (
		INSERT INTO orders (id, customer_id, status, created_at, expires_at)
		SELECT unnest($12::uuid[]), unnest($13::text[]), 'reserved', $14, $15
		WHERE EXISTS (SELECT FROM written)
	), keyed AS (
		INSERT INTO idempotency_keys (key, fingerprint, order_id)
		SELECT unnest($16::text[]), unnest($17::bytea[]), unnest($18::uuid[])
		WHERE EXISTS (SELECT FROM written)
	)`

// Looking each id up keeps this an index scan, whatever the planner believes of the table.
const statusSQL = `,
	advanced AS (
		UPDATE orders SET status = CASE
			WHEN id = ANY ($20::uuid[]) THEN 'confirmed'
			WHEN id = ANY ($21::uuid[]) THEN 'cancelled'
			ELSE 'expired' END::order_status
		WHERE id = ANY ($19::uuid[]) AND EXISTS (SELECT FROM written)
	)`

// records turns the plan's rows into columns, for one set-based statement.
func (p *plan) records() stock.Records {
	n := len(p.movements)
	skus, kinds, changes, movedFor := make([]string, n), make([]string, n), make([]int64, n), make([]pgtype.UUID, n)
	for i, m := range p.movements {
		skus[i], kinds[i], changes[i], movedFor[i] = m.sku, m.kind, m.change, orNull(m.order)
	}

	ids, customers := make([]pgtype.UUID, len(p.placed)), make([]string, len(p.placed))
	var created, expires time.Time // the same for the whole batch
	for i, o := range p.placed {
		ids[i], customers[i], created, expires = orNull(o.ID), o.CustomerID, o.CreatedAt, o.ExpiresAt
	}

	keys := slices.Sorted(maps.Keys(p.keys))
	sums, keyedFor := make([][]byte, len(keys)), make([]pgtype.UUID, len(keys))
	for i, key := range keys {
		use := p.keys[key]
		sums[i], keyedFor[i] = use.fingerprint[:], orNull(use.order)
	}

	records := stock.Records{
		SQL:  recordsSQL,
		Args: []any{skus, kinds, changes, movedFor, ids, customers, created, expires, keys, sums, keyedFor},
	}
	if len(p.changed) > 0 {
		var all []pgtype.UUID
		byStatus := map[Status][]pgtype.UUID{}
		for id, o := range p.changed {
			all, byStatus[o.Status] = append(all, orNull(id)), append(byStatus[o.Status], orNull(id))
		}
		records.SQL += statusSQL
		records.Args = append(records.Args, all, byStatus[Confirmed], byStatus[Cancelled])
	}
	return records
}

func orNull(id uuid.UUID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: id != uuid.Nil} }
